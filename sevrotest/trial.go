package sevrotest

import (
	"errors"
	"fmt"
	"runtime"
	"runtime/debug"
	"slices"
	"sync"
	"testing"

	"github.com/sevro-go/sevro/engine"
	"github.com/sevro-go/sevro/graders"
)

// A Trial is one run of a Go eval. It is a [testing.TB], so testify works on
// it: a failure fails this trial, and the case's threshold decides the test.
//
// Until the first call of Agent, the body is set-up: it works in the agent's
// world, and a failure leaves the trial not assessed. After it, the body checks.
// A method that cannot do its job, and an agent that does not complete its turn,
// end the body as FailNow does; so only the body's goroutine may call them.
type Trial struct {
	testing.TB // the trial's subtest

	suite *suite
	test  *testing.T

	trial *engine.Trial
	group *engine.Group // of the Group call that is running
	over  bool          // the body cannot go on, even after that group

	mu       sync.Mutex
	busy     bool           // a call is using the fields above
	waiting  []engine.Check // assertions that failed meanwhile
	helpers  map[string]bool
	cleanups []func()
	failed   bool
	asserted bool // an assertion has failed outside any group
	grouped  bool
	skipped  bool
	exiting  bool // the present goroutine is ending on purpose
	ended    bool
}

func runBody(s *suite, test *testing.T, trial *engine.Trial) {
	t := &Trial{TB: test, suite: s, test: test, trial: trial, helpers: map[string]bool{}}
	returned := t.apart(func() { s.body(t) })
	for cleanup := t.popCleanup(); cleanup != nil; cleanup = t.popCleanup() {
		t.apart(cleanup)
	}
	t.with(func() {
		if returned && !t.asserted && trial.Turns() > 0 {
			trial.Check(passes("the body's assertions", s.site))
		}
	})
	t.locked(func() { t.ended = true })
}

func (t *Trial) locked(f func()) {
	t.mu.Lock()
	defer t.mu.Unlock()
	f()
}

// with runs f with the engine's trial, and then records the assertions that
// failed meanwhile. It reports false if another call has the trial.
func (t *Trial) with(f func()) (ran bool) {
	if t.locked(func() { ran = !t.busy && !t.ended; t.busy = t.busy || ran }); !ran {
		return false
	}
	defer func() {
		for more := true; more; {
			var failures []engine.Check
			t.locked(func() { failures, t.waiting, more, t.busy = t.waiting, nil, len(t.waiting) > 0, len(t.waiting) > 0 })
			for _, c := range failures {
				t.locked(func() { t.asserted = t.asserted || t.group == nil })
				t.add(c)
			}
		}
	}()
	f()
	return true
}

// passes stands for assertions that held, which never touch their TB.
func passes(name string, at place) engine.Check {
	return engine.Check{Name: name, At: at.String(), Grade: func(e *engine.Evidence) engine.Result {
		e.Examine(engine.AnswerSource)
		return graders.Outcome(true, "no assertion failed")
	}}
}

// apart runs f on a goroutine that FailNow can end, and reports whether it returned.
func (t *Trial) apart(f func()) (returned bool) {
	done := make(chan struct{})
	go func() {
		defer close(done)
		defer func() {
			p := recover()
			var intended bool
			t.locked(func() { intended, t.exiting = t.exiting, false })
			t.with(func() {
				if p != nil {
					t.trial.Break(fmt.Errorf("panic: %v\n%s", p, debug.Stack()))
				} else if !returned && !intended {
					t.trial.Break(errors.New("the body ended without returning: did it use the outer *testing.T?"))
				}
			})
		}()
		f()
		returned = true
	}()
	<-done
	return returned
}

// do runs f with the engine's trial, and ends the goroutine if f says so or the trial has stopped.
func (t *Trial) do(f func() (goOn bool)) {
	var goOn bool
	if !t.with(func() { goOn = f() && t.trial.Err() == nil }) {
		panic("sevrotest: a Trial's methods are for its body's goroutine; inside a check, use its Evidence")
	}
	if !goOn {
		t.exit()
	}
}

func (t *Trial) exit() {
	t.locked(func() { t.exiting = true })
	runtime.Goexit()
}

// add runs a line as set-up, as part of the present group, or as a check of its own.
func (t *Trial) add(c engine.Check) (passed bool) {
	if c.At == "" {
		c.At = t.caller().String()
	}
	switch {
	case t.trial.Turns() == 0 && c.Action:
		t.trial.Setup(c)
		passed = t.trial.Err() == nil
	case t.group != nil:
		passed = t.group.Add(c)
	default:
		passed = t.trial.Check(c)
	}
	t.locked(func() { t.failed = t.failed || !passed })
	return passed
}

// get reads from the trial. If that cannot be done, or the evidence is partial, the body ends.
func get[T any](t *Trial, name string, read func(*engine.Evidence) T) (v T) {
	t.do(func() bool {
		got := t.add(engine.Check{Name: name, Action: true, Grade: func(e *engine.Evidence) engine.Result {
			v = read(e)
			return engine.Result{Status: engine.Passed}
		}})
		t.over = t.group != nil && !t.group.Assessable()
		return got
	})
	return v
}

// A Turn is one answer of the agent.
type Turn struct {
	Answer string
}

// Agent plays one turn. Later ones continue the conversation.
func (t *Trial) Agent(prompt string) Turn { return t.Invoke("", prompt) }

// Invoke plays a turn that invokes a mounted skill explicitly, in the host's own syntax.
func (t *Trial) Invoke(skill, prompt string) (turn Turn) {
	t.do(func() bool {
		played, err := t.trial.Agent(engine.Prompt{Text: prompt, Skill: skill})
		turn.Answer = played.Answer
		return err == nil
	})
	return turn
}

// Check runs checks, all of them, each under its own name.
func (t *Trial) Check(checks ...engine.Check) {
	for _, c := range checks {
		t.do(func() bool { return t.add(c) || t.group == nil })
	}
}

// Group makes one named check of the assertions and checks in f, as a paragraph
// does in a scenario. A fatal failure ends f, and the body goes on.
func (t *Trial) Group(name string, f func()) {
	var outer *engine.Group
	at := t.caller()
	t.do(func() bool {
		outer, t.group = t.group, t.trial.Group(name)
		t.locked(func() { t.grouped = true })
		return true
	})
	returned := t.apart(f)
	t.do(func() bool {
		if returned {
			t.group.Add(passes(name, at))
		}
		t.group = outer
		t.locked(func() { t.grouped = outer != nil })
		return !t.over
	})
}

// Exec runs a command in the sandbox, in the workspace. It asserts nothing.
func (t *Trial) Exec(program string, args ...string) engine.Output {
	return get(t, "exec "+program, func(e *engine.Evidence) engine.Output { return e.Exec("", append([]string{program}, args...)...) })
}

// Setup runs a command in the agent's world, before or between turns. If it
// fails, the trial is not assessed.
func (t *Trial) Setup(program string, args ...string) {
	t.do(func() bool {
		c := graders.Exec(append([]string{program}, args...)...)
		c.At = t.caller().String()
		t.trial.Setup(c)
		return true
	})
}

// ReadFile returns a file of the sandbox. If the agent should have written it and did not, the trial fails.
func (t *Trial) ReadFile(name string) string { return get(t, "read "+name, graders.File(name).Read) }

// Getenv returns a variable of the sandbox, such as CASE, WORK or AGENT_HOME.
func (t *Trial) Getenv(name string) string {
	return get(t, "getenv", func(e *engine.Evidence) string { return e.Shell().Env()[name] })
}

// Changed returns the files that the agent has changed, committed or not.
func (t *Trial) Changed() []string { return get(t, "changed files", (*engine.Evidence).Changed) }

// Calls returns the agent's calls of stubs and spies, in order.
func (t *Trial) Calls() []engine.Call { return get(t, "calls", (*engine.Evidence).Calls) }

// Transcript returns the conversation so far.
func (t *Trial) Transcript() []engine.Event {
	return get(t, "transcript", func(e *engine.Evidence) []engine.Event { return slices.Collect(e.Transcript()) })
}

// Skills returns what has become of each mounted skill.
func (t *Trial) Skills() []engine.SkillEvidence { return get(t, "skills", (*engine.Evidence).Skills) }

// Host returns the name of the agent's host, which is "scripted" when SEVRO_HOST is not set.
func (t *Trial) Host() string { return t.trial.Route().Host }

// Metric records a number, which decides nothing. NaN stands for "not measured".
func (t *Trial) Metric(name string, value float64, unit string) {
	t.do(func() bool {
		t.trial.Metric(name, value, unit)
		return true
	})
}
