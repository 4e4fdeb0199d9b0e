package engine

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/sevro-go/sevro/engine/text"
)

// A Status is how one check ended.
type Status string

// The statuses of a check.
const (
	Passed       Status = "passed"
	Failed       Status = "failed"
	Unavailable  Status = "unavailable" // the evidence is missing or partial
	Error        Status = "error"       // the author's fault, or the machine's
	NotRequested Status = "not_requested"
)

// A Result is what a check found.
type Result struct {
	Status Status
	// Detail says what was seen, for a pass too, since "!" may turn that into a failure.
	Detail string
	// Proven says that no further evidence could change the result. Any other
	// result that rests on partial evidence becomes Unavailable.
	Proven bool
	// Firm says that a failure stands under "!" too.
	Firm bool
	// Question leaves the result to the judge.
	Question *Question
}

// A Check grades evidence.
type Check struct {
	Name  string
	Grade func(*Evidence) Result
	// Validate, if set, reports what is wrong with the check itself in a case.
	Validate func(*Spec) error

	Grader string   // the name by which a case can replace Grade
	Args   []string // what a replacement is given
	Line   string   // the check as it is written, if that is not Name
	At     string   // file and line

	Limit time.Duration // five minutes if zero

	Negated  bool // passed and failed are swapped
	Observed bool // the result is recorded, and decides nothing
	Latest   bool // it sees only the latest turn
	Attempts bool // it also sees the tool calls that the host refused
	OnSkill  bool // it is about a skill's use, so a baseline only observes it, and the lift leaves it out
	Action   bool // it can fail, but asserts nothing
}

// A Grader stands in for a built-in one, and gets its arguments as a scenario writes them.
type Grader func(e *Evidence, args []string) Result

// A Group is one named check made of lines. It stops at the first that does not pass.
type Group struct {
	trial    *Trial
	name     string
	turn     int
	output   string // the evidence file for its commands' output
	written  bool
	observed bool
	ended    bool
	lines    []*line
}

type line struct {
	check    Check
	turn     int
	result   Result
	examined []Source
	replaced bool
	votes    []bool
}

func (l *line) onSkill() bool { return l.check.OnSkill }

// Group begins a check. It is for use after the first turn.
func (t *Trial) Group(name string) *Group {
	g := &Group{trial: t, name: name, turn: t.Turns(), output: fmt.Sprintf("checks/%d.txt", len(t.groups)+1)}
	t.groups = append(t.groups, g)
	return g
}

// Check runs one check of its own. It reports false if that did not pass and
// will not: a question for the judge is answered only at the end of the trial.
func (t *Trial) Check(c Check) bool { return t.Group(c.Name).Add(c) }

// Results returns the deciding checks so far. It asks the judge now, to have its findings among them.
func (t *Trial) Results() (checks []CheckRecord) {
	t.step(t.askJudge)
	for _, g := range t.groups {
		if check, ok := g.record(g.lines); ok && !g.observed {
			checks = append(checks, check)
		}
	}
	return checks
}

// Add runs the next line, unless the group has ended, and reports whether it goes on.
func (g *Group) Add(c Check) bool {
	t, wasEnded := g.trial, g.ended
	c.Observed = c.Observed || c.OnSkill && t.plan.Baseline != nil
	switch {
	case g.ended || t.Err() != nil:
	case t.Turns() == 0:
		t.Break(fmt.Errorf("%s: a check needs a turn before it", c.At))
	case c.Observed && !g.observed:
		aside := t.Group(cmp.Or(g.name, c.Name))
		aside.observed = true
		aside.Add(c)
	default:
		e := t.newEvidence(t.CheckShell())
		e.log = func(data string) { g.written = true; t.folder.Append(g.output, []byte(data)) }
		l := t.grade(c, e, cmp.Or(c.Limit, checkLimit))
		g.lines = append(g.lines, l)
		// The lift needs the lines after a used-skill, whatever that found.
		g.ended = l.result.Status != Passed && l.result.Status != NotRequested && (!t.plan.Lift || !l.onSkill())
	}
	if !wasEnded && (t.Err() != nil && !g.ended || t.ctx.Err() != nil) { // what was cut short shows nothing
		g.lines, g.ended = nil, true
	}
	return !g.ended
}

// Assessable reports whether every line so far had what it needed.
func (g *Group) Assessable() bool {
	return !slices.ContainsFunc(g.lines, func(l *line) bool { return l.result.Status == Unavailable || l.result.Status == Error })
}

// Setup runs a step in the agent's world. If it does not pass, the trial stops.
func (t *Trial) Setup(c Check) {
	t.step(func() error {
		started := time.Now()
		e := t.newEvidence(t.SetupShell())
		e.log = func(data string) { t.folder.Append(setupFile, []byte(data)) }
		c.Action = true
		result := t.grade(c, e, setupLimit-t.setupTime).result
		if t.setupTime += time.Since(started); result.Status == Passed {
			return nil
		}
		return because(CauseSetup, fmt.Errorf("%s: set-up failed: %s: %s", c.At, cmp.Or(c.Line, c.Name), result.Detail))
	})
}

var errTooSlow = errors.New("still running at the time limit")

// grade holds the rules that no single check should have to know.
func (t *Trial) grade(c Check, e *Evidence, limit time.Duration) *line {
	var cancel context.CancelFunc
	e.ctx, cancel = context.WithTimeoutCause(t.ctx, limit, errTooSlow)
	defer cancel()
	if e.attempts = c.Attempts; c.Latest {
		e.from = t.Turns() - 1
	}
	l := &line{check: c, turn: t.Turns()}
	grade := c.Grade
	if replacement := t.c.Replace[c.Grader]; replacement != nil && !c.Action {
		l.replaced, grade = true, func(e *Evidence) Result { return replacement(e, c.Args) }
	}
	if c.Validate != nil && !l.replaced {
		e.Fault(c.Validate(e.Spec()))
	}
	if e.problem == nil {
		l.result = recovered(grade, e)
	}
	l.result, l.examined = e.weigh(l.result, c.Action), e.examined
	if l.result.Question != nil {
		t.admitQuestion(l)
	}
	l.result = l.result.negated(c.Negated)
	l.result.Detail = e.shell.show(l.result.Detail)
	return l
}

func recovered(grade func(*Evidence) Result, e *Evidence) (r Result) {
	defer func() {
		if p := recover(); p != nil {
			r = Result{Status: Error, Detail: fmt.Sprint("the check panicked: ", p)}
		}
	}()
	return grade(e)
}

// weigh returns what a grader's result is worth, given the evidence that it examined.
func (e *Evidence) weigh(r Result, action bool) Result {
	switch {
	case e.problem != nil:
		return *e.problem
	case r.Question != nil:
		r.Status = NotRequested // until the judge has answered
	case r.Status == Unavailable || r.Status == Error || r.Status == NotRequested:
		return r
	case r.Status != Passed && r.Status != Failed:
		return Result{Status: Error, Detail: fmt.Sprintf("the check gave the unknown status %q", r.Status)}
	case len(e.examined) == 0 && !action:
		return Result{Status: Error, Detail: "the check examined no evidence"}
	}
	for _, source := range e.examined {
		gap := e.Gap(source)
		if gap == "" || r.Proven {
			continue
		}
		r = Result{Status: Unavailable, Detail: fmt.Sprintf("the evidence %q is incomplete: %s", source, gap)}
		if e.Scripted() && !action && (source == UsageSource || !builtIn(source)) {
			r.Status = NotRequested
		}
		break
	}
	return r
}

func (r Result) negated(negate bool) Result {
	switch {
	case negate && r.Status == Passed:
		r.Status = Failed
	case negate && r.Status == Failed && !r.Firm:
		r.Status = Passed
	}
	return r
}

// maxDetail keeps a record small. The whole output is in the check's own file.
const maxDetail = 16 << 10

// record folds the lines. A group that asserted nothing, and did not fail, is no check.
func (g *Group) record(lines []*line) (_ CheckRecord, ok bool) {
	r := CheckRecord{Name: g.name, Turn: g.turn}
	if g.written {
		r.Output = g.output
	}
	for _, l := range lines {
		status := l.result.Status
		for _, source := range l.examined {
			r.Examined = appendNew(r.Examined, source)
		}
		if l.check.Grader != "" && status != NotRequested {
			if r.Graders = appendNew(r.Graders, l.check.Grader); l.replaced {
				r.Replaced = appendNew(r.Replaced, l.check.Grader)
			}
		}
		r.LeftOut, r.Votes = r.LeftOut || status == NotRequested, append(r.Votes, l.votes...)
		if status == Passed && l.check.Action || status == NotRequested && r.Status != "" {
			continue
		}
		r.Status, r.At, r.Detail = status, l.check.At, text.Head(l.result.Detail, maxDetail)
		if written := cmp.Or(l.check.Line, l.check.Name); written != g.name {
			r.Detail = text.Head(written, 300) + ": " + r.Detail
		}
		if status != Passed && status != NotRequested {
			break
		}
	}
	return r, r.Status != ""
}

func appendNew[T comparable](list []T, v T) []T {
	if slices.Contains(list, v) {
		return list
	}
	return append(list, v)
}

// SameName reports whether two names of a check differ in nothing but spacing.
func SameName(a, b string) bool { return slices.Equal(strings.Fields(a), strings.Fields(b)) }
