package graders

import (
	"cmp"
	"fmt"
	"regexp"
	"slices"
	"strings"

	"github.com/sevro-go/sevro/engine"
	"github.com/sevro-go/sevro/engine/text"
)

// Called passes if the agent's commands ran a stub or spy with arguments that,
// joined by spaces, match pattern. The empty pattern matches any.
func Called(name, pattern string, count ...Exactly) engine.Check {
	re, err := compile(pattern)
	c := check("called", []string{name, pattern}, nil, func(e *engine.Evidence) engine.Result {
		calls := slices.DeleteFunc(e.Calls(), func(c engine.Call) bool { return c.Name != name })
		return occurs(slices.Values(calls), count, "calls of "+name, engine.Call.String, func(c engine.Call) bool {
			return re.matches(e, strings.Join(c.Args, " "))
		})
	})
	c.Validate = func(s *engine.Spec) error {
		if !slices.Contains(s.Recorded(), name) {
			return fmt.Errorf("%q is neither a stub nor a spy%s", name, text.Suggest(name, s.Recorded()))
		}
		return err
	}
	return c
}

// Ran passes if the agent ran a shell command that matches pattern.
func Ran(pattern string, count ...Exactly) engine.Check {
	re, err := compile(pattern)
	return check("ran", []string{pattern}, err, func(e *engine.Evidence) engine.Result {
		commands := func(yield func(string) bool) {
			for call := range e.Tools() {
				if call.Kind == engine.ShellTool && !yield(call.Input) {
					return
				}
			}
		}
		return occurs(commands, count, "commands", strings.TrimSpace, func(line string) bool { return re.matches(e, line) })
	})
}

// shellRead matches a command that shows a file. Codex has no other way to read one.
var shellRead = regexp.MustCompile(`(?m)(^|&&|;)\s*(cat|head|tail|nl|sed -n) +[^<>|\s][^<>|;&\n]*($|[|;&]|2>)`)

// UsedTool passes if the agent used a kind of tool, or a tool by its host's
// name, with an input that matches pattern. The empty pattern matches any.
func UsedTool(tool, pattern string, count ...Exactly) engine.Check {
	re, err := compile(pattern)
	kind := engine.ToolKind(tool)
	slip := text.Suggest(tool, engine.ToolKinds()) != "" && tool != "Read" && tool != "Edit" || slices.Contains([]string{"bash", "write", "run", "skill"}, tool)
	if slip { // as a tool's name it would never match, and "!" would always pass
		err = cmp.Or(err, kind.Check())
	}
	return check("used-tool", []string{tool, pattern}, err, func(e *engine.Evidence) engine.Result {
		show := func(c engine.Event) string { return c.Tool + " " + c.Input }
		return occurs(e.Tools(), count, "tool calls", show, func(c engine.Event) bool {
			reads := kind == engine.ReadTool && c.Kind == engine.ShellTool && shellRead.MatchString(c.Input)
			return (c.Kind == kind || c.Tool == tool || reads) && re.matches(e, c.Input)
		})
	})
}

// Subagent passes if a subagent ran on a model that matches a pattern, at an
// effort. Either may be empty.
func Subagent(model, effort string, count ...Exactly) engine.Check {
	re, err := compile(model)
	return check("subagent", []string{model, effort}, err, func(e *engine.Evidence) engine.Result {
		if e.Scripted() && effort != "" {
			return engine.Result{Status: engine.NotRequested, Detail: "a scripted subagent has no effort"}
		}
		show := func(s engine.Event) string { return cmp.Or(s.Model, "its parent's model") + " " + s.Effort }
		return occurs(e.Subagents(), count, "subagents", show, func(s engine.Event) bool {
			return re.matches(e, s.Model) && (effort == "" || s.Effort == effort)
		})
	})
}
