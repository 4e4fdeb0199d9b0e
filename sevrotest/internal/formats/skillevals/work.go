package skillevals

import (
	"cmp"
	"strings"

	"github.com/sevro-go/sevro/engine"
	"github.com/sevro-go/sevro/engine/text"
	"github.com/sevro-go/sevro/graders"
)

// work is what the judge sees. Many assertions are about what the agent did, so
// its tool calls are there, but not their results, which would hold the skill.
func work() graders.Input {
	return graders.From("the agent's answer, the files that it wrote, and its tool calls", func(e *engine.Evidence) string {
		var calls strings.Builder
		if e.Gap(engine.ToolsSource) != "" {
			calls.WriteString("They were not recorded.")
		} else {
			for call := range e.Tools() {
				calls.WriteString(call.Tool + " " + text.Head(strings.ReplaceAll(call.Input, "\n", `\n`), 500) + "\n")
			}
		}
		return "The answer:" + text.Quote(e.Answer()) + "\n\nThe files, as a patch:" + text.Quote(cmp.Or(e.Diff(), "There are none.")) +
			"\n\nThe tool calls:" + text.Quote(cmp.Or(calls.String(), "There were none."))
	})
}

// output is what a phrase or a pattern is looked for in.
func output() graders.Input {
	return graders.From("the answer and the lines that the agent wrote", func(e *engine.Evidence) string {
		var b strings.Builder
		b.WriteString(e.Answer())
		inHunk := false
		for line := range strings.Lines(e.Diff()) {
			inHunk = strings.HasPrefix(line, "@@") || inHunk && !strings.HasPrefix(line, "diff ")
			if inHunk && line[0] == '+' {
				b.WriteString("\n" + strings.TrimSuffix(line[1:], "\n"))
			}
		}
		return b.String()
	})
}
