// Package graders has the built-in checks, for scenarios and Go evals alike.
//
// A check says what it saw, and leaves the rules about missing evidence and "!"
// to the engine. Patterns are Go regular expressions in multi-line mode: ^ and
// $ match at each line, \A and \z at the ends of the text. One that starts with
// (?js), or with flags as in (?js:im), is JavaScript's.
package graders

import (
	"fmt"
	"iter"
	"strings"

	"github.com/sevro-go/sevro/engine"
	"github.com/sevro-go/sevro/engine/text"
)

// Names returns the names by which a case can replace a grader.
func Names() []string {
	return []string{"answer", "called", "changed", "head", "json", "judge", "ran", "read", "schema", "subagent", "used-skill", "used-tool", "within"}
}

// Not swaps passed and failed. The agent's omissions still fail.
func Not(c engine.Check) engine.Check {
	c.Name, c.Negated = "! "+c.Name, !c.Negated
	return c
}

// Observe records the result of c without letting it decide the verdict.
func Observe(c engine.Check) engine.Check {
	c.Observed = true
	return c
}

// LatestTurn narrows c to the latest turn.
func LatestTurn(c engine.Check) engine.Check {
	c.Name, c.Latest = c.Name+" in this turn", true
	return c
}

// Attempted widens c to the tool calls that the host refused.
func Attempted(c engine.Check) engine.Check {
	c.Name, c.Attempts = c.Name+", or tried to", true
	return c
}

// Named gives c the name under which it is reported, and by which a wrong agent refers to it.
func Named(name string, c engine.Check) engine.Check {
	c.Name, c.Line = name, c.Name
	return c
}

// Custom returns a check of your own. Its result must rest on evidence that it read from e.
func Custom(name string, grade func(e *engine.Evidence) engine.Result) engine.Check {
	return engine.Check{Name: name, Grade: grade}
}

// Outcome returns a pass or a failure, with what was seen.
func Outcome(passed bool, format string, args ...any) engine.Result {
	r := engine.Result{Status: engine.Failed, Detail: fmt.Sprintf(format, args...)}
	if passed {
		r.Status = engine.Passed
	}
	return r
}

// check is named as a scenario would write it. An error in its arguments is found by lint, or else ends the check.
func check(grader string, args []string, err error, grade func(*engine.Evidence) engine.Result) engine.Check {
	return engine.Check{
		Name: strings.TrimSpace(grader + " " + strings.Join(args, " ")), Grader: grader, Args: args, Grade: grade,
		Validate: func(*engine.Spec) error { return err },
	}
}

// Exactly asks for a number of matches, where any but none would do otherwise.
type Exactly int

// tally judges n matches. Partial evidence can prove that there were some, or too many.
func tally(n int, want []Exactly, what string) engine.Result {
	if len(want) == 0 {
		r := Outcome(n > 0, "%s: %d", what, n)
		r.Proven = n > 0
		return r
	}
	r := Outcome(n == int(want[0]), "%s: %d, want %d", what, n, want[0])
	r.Proven = n > int(want[0])
	return r
}

// occurs counts the items that match, and shows those or, if there are none, the others.
func occurs[T any](items iter.Seq[T], want []Exactly, what string, show func(T) string, match func(T) bool) engine.Result {
	const shown = 20
	var n int
	var hits, others []string
	for item := range items {
		list := &others
		if match(item) {
			n, list = n+1, &hits
		}
		if len(*list) < shown {
			*list = append(*list, text.Head(strings.ReplaceAll(show(item), "\n", `\n`), 200))
		}
	}
	r := tally(n, want, "matching "+what)
	switch {
	case n > 0:
		r.Detail += text.Quote(strings.Join(hits, "\n"))
	case len(others) > 0:
		r.Detail = fmt.Sprintf("none of the agent's %s matches; it had:%s", what, text.Quote(strings.Join(others, "\n")))
	default:
		r.Detail = "the agent had no " + what
	}
	return r
}
