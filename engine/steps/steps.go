// Package steps reads scripted agents: the reference and wrong agents of a case.
package steps

import (
	"encoding/json"
	"errors"
	"fmt"
	"path"
	"strings"
	"unicode"

	"github.com/kballard/go-shellquote"

	"github.com/sevro-go/sevro/engine/text"
)

// A Verb says what a step does.
type Verb string

// The verbs.
const (
	Skill    Verb = "skill"    // Arg is its name
	Read     Verb = "read"     // Arg is a path
	Write    Verb = "write"    // Arg is a path, Text the content
	Run      Verb = "run"      // Text is a shell line
	Subagent Verb = "subagent" // Arg is a model, or empty
	Tool     Verb = "tool"     // Arg is its name, Text the JSON input
	Say      Verb = "say"      // Text is the answer
	Fails    Verb = "fails"    // Text names a check
)

// A Step is one line of a script.
type Step struct {
	Verb Verb
	Arg  string
	Text string
	At   string // file and line
}

// A Script is a scripted agent. The zero value is the idle agent.
type Script struct {
	Steps []Step // without Fails
	Fails []Step
}

// Turn returns the steps of turn n, counted from 1. They end with a Say, which
// is empty where the script has none.
func (s Script) Turn(n int) []Step {
	var turn []Step
	for _, step := range s.Steps {
		if n == 1 {
			turn = append(turn, step)
		}
		if step.Verb == Say {
			if n--; n == 0 {
				return turn
			}
		}
	}
	return append(turn, Step{Verb: Say})
}

// Parse reads a script that starts at the given line of a file. Its steps may
// name the private files.
func Parse(source, file string, line int, private map[string]string) (Script, error) {
	var script Script
	var errs []error
	for i, l := range strings.Split(text.Decode([]byte(source)), "\n") {
		if l = strings.TrimSpace(l); l == "" || l[0] == '#' {
			continue
		}
		verb, rest := cut(l)
		step := Step{Verb: Verb(verb), At: fmt.Sprintf("%s:%d", file, line+i)}
		switch err := step.parse(rest, private); {
		case err != nil:
			errs = append(errs, fmt.Errorf("%s: %w", step.At, err))
		case step.Verb == Fails:
			script.Fails = append(script.Fails, step)
		case step.Verb == Write && strings.HasPrefix(step.Text, "#!"): // no agent's edit tool sets the mode
			script.Steps = append(script.Steps, step, Step{Verb: Run, Text: shellquote.Join("chmod", "+x", "--", step.Arg), At: step.At})
		default:
			script.Steps = append(script.Steps, step)
		}
	}
	return script, errors.Join(errs...)
}

func cut(s string) (word, rest string) {
	if i := strings.IndexFunc(s, unicode.IsSpace); i >= 0 {
		return s[:i], strings.TrimSpace(s[i:])
	}
	return s, ""
}

var usage = map[Verb]string{
	Skill: "NAME", Read: "PATH", Write: "PATH ARCHIVEFILE", Run: "LINE",
	Subagent: "[MODEL]", Tool: "NAME JSON", Say: "TEXT | -f ARCHIVEFILE", Fails: "CHECK NAME",
}

func (s *Step) parse(rest string, private map[string]string) (err error) {
	words, _ := shellquote.Split(rest) // with an open quote no form below matches
	first, more := cut(rest)
	switch v := s.Verb; {
	case (v == Skill || v == Read || v == Subagent) && len(words) == 1:
		s.Arg = words[0]
	case v == Subagent && rest == "":
	case v == Write && len(words) == 2:
		s.Arg = words[0]
		s.Text, err = Private(private, words[1])
	case v == Say && first == "-f" && len(words) == 2:
		s.Text, err = Private(private, words[1])
	case v == Say && first != "-f", (v == Run || v == Fails) && rest != "":
		s.Text = rest
	case v == Tool && strings.HasPrefix(more, "{") && json.Valid([]byte(more)):
		s.Arg, s.Text = first, more
	case usage[v] != "":
		return fmt.Errorf("usage: %s %s", v, usage[v])
	default:
		return fmt.Errorf("unknown step %q%s", v, text.Suggest(string(v), text.Keys(usage)))
	}
	if (s.Verb == Read || s.Verb == Write) && strings.HasPrefix(s.Arg, "$") {
		return fmt.Errorf("%s expands no variables: give a path in the workspace, or use run", s.Verb)
	}
	return err
}

// Private returns the private file called NAME or $CASE/NAME.
func Private(private map[string]string, name string) (string, error) {
	name = path.Clean(strings.TrimPrefix(strings.TrimPrefix(name, "$CASE/"), "${CASE}/"))
	content, ok := private[name]
	if !ok {
		return "", fmt.Errorf("no private file %q in this case%s", name, text.Suggest(name, text.Keys(private)))
	}
	return content, nil
}
