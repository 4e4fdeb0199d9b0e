package sevrotest

import (
	"context"
	"errors"
	"fmt"
	"path/filepath"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/rogpeppe/go-internal/testscript"

	"github.com/sevro-go/sevro/engine"
	"github.com/sevro-go/sevro/engine/evidence"
)

// A suite is one call of Scripts or Run.
type suite struct {
	*settings
	t    *testing.T
	site place // of that call
	body func(*Trial)
	proc *process
	dir  string // of its evidence

	cutoff   time.Time   // by which trials must end; zero if never
	cutShort atomic.Bool // a trial was not started for lack of time
}

type casePlan struct {
	c    *engine.Case
	arms []*arm
}

func newSuite(t *testing.T, with []Option) (*suite, options) {
	uncache()
	s := &suite{t: t, site: callSite()}
	o := options{commands: map[string]func(*testscript.TestScript, bool, []string){}, replace: map[string]engine.Grader{}}
	for _, option := range with {
		option(&o)
	}
	var err error
	s.settings, err = readSettings()
	s.must(errors.Join(append(o.errs, err)...))
	return s, o
}

// must ends the test, before any trial, with a line for each problem.
func (s *suite) must(err error) {
	if err == nil {
		return
	}
	for line := range strings.Lines(err.Error()) {
		s.print(s.t, s.site, line)
	}
	s.t.FailNow()
}

func (s *suite) run(cases []*engine.Case, runAll func([]casePlan)) {
	var err error
	s.proc, err = s.process()
	s.must(err)
	s.must(context.Cause(s.proc.ctx))
	var plans []casePlan
	var errs []error
	for _, c := range cases {
		arms := s.arms(c)
		for _, a := range arms {
			if err := a.agent.Accepts(c); err != nil {
				errs = append(errs, fmt.Errorf("%s: %w", c.Name, err))
			}
		}
		plans = append(plans, casePlan{c, arms})
	}
	s.must(errors.Join(errs...))
	s.dir, err = s.proc.evidence.Claim(s.pkg, s.t.Name())
	s.must(err)

	unwatch := s.watch()
	runAll(plans)
	unwatch()
	if s.must(context.Cause(s.proc.ctx)); s.cutShort.Load() {
		s.must(errors.New("some trials were not started, since " + deadlineAdvice))
	}
}

// runScenarios lets each case in once the one before it has started all its
// trials, so that slots stay full and few fixtures exist at a time. Subtests are
// started from goroutines, not by t.Parallel, where a failed trial that waits
// for its arm's verdict would hold on to one of -parallel's places.
func (s *suite) runScenarios(plans []casePlan) {
	var cases sync.WaitGroup
	for _, plan := range plans {
		admitted := make(chan struct{})
		next := sync.OnceFunc(func() { close(admitted) })
		cases.Go(func() {
			defer next()
			s.t.Run(plan.c.Name, func(t *testing.T) {
				if !s.runCase(t, plan, next) {
					t.SkipNow()
				}
			})
		})
		<-admitted
	}
	cases.Wait()
}

// runCase calls started once no trial is left to start, and reports whether any arm was not skipped.
func (s *suite) runCase(t *testing.T, plan casePlan, started func()) (assessed bool) {
	prepared := s.proc.runner.Prepare(plan.c)
	defer prepared.Close()
	var arms, starting sync.WaitGroup
	var decided atomic.Bool
	for _, a := range plan.arms {
		starting.Add(1)
		entered := make(chan struct{})
		enter, allStarted := sync.OnceFunc(func() { close(entered) }), sync.OnceFunc(starting.Done)
		arms.Go(func() {
			defer enter()
			defer allStarted()
			t.Run(a.name, func(t *testing.T) {
				enter()
				defer func() { decided.CompareAndSwap(false, !t.Skipped()) }()
				newArmRun(s, a, prepared).run(t, allStarted)
			})
		})
		<-entered // arms are listed in order
	}
	starting.Wait()
	started()
	arms.Wait()
	return decided.Load()
}

// folder returns where a subtest's evidence goes.
func (s *suite) folder(t *testing.T) string {
	return filepath.Join(s.dir, evidence.Path(strings.TrimPrefix(t.Name(), s.t.Name()+"/")))
}
