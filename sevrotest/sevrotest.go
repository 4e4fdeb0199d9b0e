// Package sevrotest runs evals of coding agents and their skills as Go tests.
//
// An eval gives an agent a task in a throwaway Git repository and checks what
// it did. Write one as a .txtar scenario and call [Scripts], or in Go with [Run]:
//
//	func TestEvals(t *testing.T) { sevrotest.Scripts(t, "testdata") }
//
// With no SEVRO_HOST, go test checks the evals themselves, for free: a case's
// reference agent must pass, and an idle agent and its wrong agents must fail.
// With SEVRO_HOST=claude:MODEL, a real agent takes each case several times.
// Every trial is a subtest, CASE/ARM/trial-N, with its results as attributes.
//
// [SkillEvals], [Cases] and [Extension] run the evals of other tools as they are.
package sevrotest

import (
	"errors"
	"fmt"
	"slices"
	"testing"

	"github.com/rogpeppe/go-internal/testscript"

	"github.com/sevro-go/sevro/engine"
	"github.com/sevro-go/sevro/engine/text"
	"github.com/sevro-go/sevro/graders"
	"github.com/sevro-go/sevro/sevrotest/internal/formats"
	"github.com/sevro-go/sevro/testscripts"
)

// Scripts runs every .txtar scenario below dir, side by side, and returns when
// all have ended. If any has a fault, no agent is started.
func Scripts(t *testing.T, dir string, options ...Option) {
	t.Helper()
	s, o := newSuite(t, options)
	cases, err := testscripts.Load(dir, testscripts.Options{
		Commands: o.commands, Replace: o.replace, Hosts: append(hostNames(), scriptedHost),
		Env: text.Keys(s.policy.Environment.Set), NoJudge: s.live() && s.judge == nil,
	})
	s.must(err)
	var entries []formats.Entry
	for _, c := range cases {
		c.Policy, c.Coded = o.policy, c.Coded || o.policy != nil
		if entries = append(entries, formats.Fixed(c, nil)); o.policy != nil {
			s.must(c.Validate())
		}
	}
	s.start()
	s.runAll(entries, s.runScenarios)
}

// Run runs one eval, and returns when its trials have ended. They run side by
// side, each calling body, which must therefore share nothing that it writes.
// Evals in several tests run side by side if the tests call t.Parallel.
func Run(t *testing.T, c Case, body func(t *Trial), options ...Option) {
	t.Helper()
	s, o := newSuite(t, options)
	if len(o.commands) > 0 {
		s.must(errors.New("a Command is for scenarios: a Go eval can call the code itself"))
	}
	built, err := c.build(t.Name())
	built.Replace, built.Policy = o.replace, o.policy
	s.must(errors.Join(err, built.Validate()))
	s.body = body
	s.start()
	s.runAll([]formats.Entry{formats.Fixed(built, nil)}, func(plans []casePlan) {
		for _, plan := range plans {
			s.runCase(t, plan, func() {})
		}
	})
}

// An Option changes how the cases of one call are graded.
type Option func(*options)

type options struct {
	commands map[string]func(*testscript.TestScript, bool, []string)
	replace  map[string]engine.Grader
	policy   *engine.VerdictPolicy
	errs     []error
}

// Command adds a check to the scenario language. It fails by calling ts.Fatalf,
// and handles neg itself. Since no sandbox confines it, its $WORK is a copy of
// the plain files that the agent left; to run a program, use [Evidence].
func Command(name string, run func(ts *testscript.TestScript, neg bool, args []string)) Option {
	return func(o *options) { o.commands[name] = run }
}

// Evidence returns the evidence of the trial that a [Command] runs in.
func Evidence(ts *testscript.TestScript) *engine.Evidence { return testscripts.Evidence(ts) }

// Replace puts grade in the place of the built-in grader of that name, such as "answer" or "judge".
func Replace(name string, grade engine.Grader) Option {
	return func(o *options) {
		if o.replace[name] = grade; !slices.Contains(graders.Names(), name) || grade == nil {
			o.errs = append(o.errs, fmt.Errorf("cannot replace %q%s: want a function, and one of %v", name, text.Suggest(name, graders.Names()), graders.Names()))
		}
	}
}

// Policy decides each trial by passes, in place of "every check must pass". It
// can overrule a failed check, but is not asked about a trial whose execution
// or grading did not complete, and such a trial never passes.
func Policy(name string, passes func(engine.Record) bool) Option {
	return func(o *options) { o.policy = &engine.VerdictPolicy{Name: name, Passes: passes} }
}
