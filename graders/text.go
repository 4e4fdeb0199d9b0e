package graders

import (
	"strings"

	"github.com/sevro-go/sevro/engine"
	"github.com/sevro-go/sevro/engine/text"
)

// An Input is a text that a check examines.
type Input struct {
	name string
	read func(*engine.Evidence) string
}

// Read returns the text.
func (in Input) Read(e *engine.Evidence) string { return in.read(e) }

// TheAnswer is the latest answer.
func TheAnswer() Input { return Input{"the agent's answer", (*engine.Evidence).Answer} }

// File is a file as checks see it.
func File(path string) Input {
	return Input{path, func(e *engine.Evidence) string { return e.ReadFile(path) }}
}

// Text is something that the eval got from the trial itself, such as a command's output.
func Text(name, content string) Input {
	return Input{name, func(e *engine.Evidence) string {
		e.Examine(engine.WorkspaceSource)
		return content
	}}
}

// From is a text that a function puts together from the evidence.
func From(name string, read func(*engine.Evidence) string) Input { return Input{name, read} }

// Diff is the agent's changes, as a patch.
func Diff() Input { return Input{"the agent's changes, as a patch", (*engine.Evidence).Diff} }

// Transcript is the agent's steps, as text.
func Transcript() Input {
	return Input{"the agent's steps", func(e *engine.Evidence) string {
		var b strings.Builder
		for event := range e.Transcript() {
			if b.Len() > engine.MaxAnswer {
				break // too long for a judge, which says so
			}
			switch event.Type {
			case engine.PromptEvent, engine.MessageEvent:
				b.WriteString(string(event.Type) + ":" + text.Quote(event.Text) + "\n")
			case engine.ToolEvent:
				b.WriteString("tool " + event.Tool + ":" + text.Quote(event.Input) + "\nresult:" + text.Quote(text.Head(event.Result, 2000)) + "\n")
			}
		}
		return b.String()
	}}
}

// Answer passes if the latest answer matches pattern.
func Answer(pattern string, count ...Exactly) engine.Check {
	c := Matches(TheAnswer(), pattern, count...)
	c.Name, c.Grader = "answer "+pattern, "answer"
	return c
}

// Matches passes if a text matches pattern.
func Matches(in Input, pattern string, count ...Exactly) engine.Check {
	re, err := compile(pattern)
	c := check("", []string{pattern}, err, func(e *engine.Evidence) engine.Result {
		content, most := in.read(e), 1
		if len(count) > 0 {
			most = -1
		}
		found := re.find(e, content, most)
		r := tally(len(found), count, "matches in "+in.name)
		switch r.Proven = false; {
		case len(count) == 0 && len(found) > 0:
			r.Detail = "found in " + in.name + ":" + text.Quote(text.Head(content[found[0][0]:found[0][1]], 500))
		case content == "":
			r.Detail = in.name + " is empty"
		case len(count) == 0:
			r.Detail = "no match in " + in.name
			fallthrough
		default:
			r.Detail += text.Quote(text.Head(content, 1000))
		}
		return r
	})
	c.Name = in.name + " matches " + pattern
	return c
}
