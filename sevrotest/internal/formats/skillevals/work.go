package skillevals

import (
	"cmp"
	"fmt"
	"path"
	"slices"
	"strings"

	"github.com/sevro-go/sevro/engine"
	"github.com/sevro-go/sevro/engine/text"
	"github.com/sevro-go/sevro/graders"
)

// installed are the folders that tools fill, which would bury the agent's own files.
var installed = []string{"node_modules", ".venv", "venv", "__pycache__", ".pytest_cache"}

func written(e *engine.Evidence) []string {
	return slices.DeleteFunc(e.Written(), func(name string) bool {
		return slices.ContainsFunc(strings.Split(name, "/"), func(part string) bool { return slices.Contains(installed, part) })
	})
}

// How much of one file, and of all, the judge is shown.
const (
	shownOfEach = 200 << 10
	shownOfAll  = 600 << 10
)

var documents = strings.Fields(".pdf .doc .docx .odt .xls .xlsx .ods .ppt .pptx .odp .epub .png .jpg .jpeg .gif .webp .mp3 .wav .mp4 .zip")

// files returns what the agent wrote as the judge sees it, and which of those that may matter it does not see whole.
func files(e *engine.Evidence) (shown string, unseen []string) {
	var b strings.Builder
	for _, name := range written(e) {
		before, after := e.Versions(name)
		content, room := after.Text, max(min(shownOfEach, shownOfAll-b.Len()), 0)
		switch {
		case !after.Exists:
			content = "(removed)"
		case strings.Contains(content, "\x00"):
			if content = "(binary, so not shown)"; slices.Contains(documents, strings.ToLower(path.Ext(name))) {
				unseen = append(unseen, name)
			}
		case after.TooLarge || len(content) > room:
			content, unseen = text.Head(content, room)+"\n(the rest is not shown)", append(unseen, name)
		}
		if fmt.Fprintf(&b, "\n%s, as the agent left it:%s", name, text.Quote(content)); before.Exists && len(before.Text) <= room/2 && !strings.Contains(before.Text, "\x00") {
			fmt.Fprintf(&b, "\n%s, as the agent found it:%s", name, text.Quote(before.Text))
		}
	}
	return b.String(), unseen
}

// judged asks the judge about the agent's work. Many assertions are about what it
// did, so its tool calls are there, but not their results, which would hold the skill.
func judged(proposition string) engine.Check {
	const subject = "the agent's answer, the files that it wrote, and its tool calls"
	c := graders.Judge(proposition)
	c.Grade = func(e *engine.Evidence) engine.Result {
		var calls strings.Builder
		if e.Gap(engine.ToolsSource) != "" {
			calls.WriteString("They were not recorded.")
		} else {
			for call := range e.Tools() {
				calls.WriteString(call.Tool + " " + text.Head(strings.ReplaceAll(call.Input, "\n", `\n`), 500) + "\n")
			}
		}
		shown, unseen := files(e)
		return engine.Result{Question: &engine.Question{
			Proposition: proposition, Subject: subject, Votes: 1, Unseen: text.List(unseen, ", "),
			Text: "The answer:" + text.Quote(e.Answer()) + "\n\nThe files:" + cmp.Or(shown, " none.") + "\n\nThe tool calls:" + text.Quote(cmp.Or(calls.String(), "There were none.")),
		}}
	}
	return c
}

// output is what a phrase or a pattern is looked for in. A line that was only moved was not written.
func output() graders.Input {
	return graders.From("the answer and the lines that the agent wrote", func(e *engine.Evidence) string {
		found, left := map[string]bool{}, []string{}
		for _, name := range written(e) {
			before, after := e.Versions(name)
			if after.TooLarge {
				e.Fault(fmt.Errorf("%s is too large to search", name))
			}
			for line := range strings.SplitSeq(before.Text, "\n") {
				found[line] = true
			}
			left = append(left, strings.Split(after.Text, "\n")...)
		}
		return e.Answer() + "\n" + strings.Join(slices.DeleteFunc(left, func(line string) bool { return found[line] }), "\n")
	})
}
