package sevrotest

import (
	"context"
	"encoding/json"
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
	"github.com/sevro-go/sevro/sevrotest/internal/formats"
	"github.com/sevro-go/sevro/sevrotest/internal/report"
)

// A suite is one call of Scripts, Run or the like.
type suite struct {
	*settings
	t      *testing.T
	site   place // of that call
	body   func(*Trial)
	proc   *process
	folder string // of its evidence, within a run

	imported bool                        // its cases are of another tool's format, and a bad one fails alone
	agents   []engine.Agent              // that take them
	replayed map[string][]engine.ArmPlan // the live arms of the run that is replayed, by case

	cutoff   time.Time              // by which trials must end; zero if never
	cutShort atomic.Pointer[string] // why a trial was not started
}

type casePlan struct {
	name string
	arms []*arm
}

func newSuite(t *testing.T, with []Option) (*suite, options) {
	uncache()
	s := &suite{t: t, site: callSite(), replayed: map[string][]engine.ArmPlan{}}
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
	attr(s.t, "sevro.refused", "true")
	for line := range strings.Lines(err.Error()) {
		s.print(s.t, s.site, line)
	}
	s.t.FailNow()
}

// start joins the run.
func (s *suite) start() {
	var err error
	s.proc, err = s.process()
	s.must(err)
	s.failIfStopped()
	s.folder = s.proc.evidence.TestFolder(s.pkg, s.t.Name())
	s.must(s.findAgents())
}

func (s *suite) runAll(entries []formats.Entry, run func([]casePlan)) {
	plans, err := s.plan(entries)
	s.must(err)
	unlock, err := s.storePlan(plans)
	s.must(err)
	defer unlock()
	if len(plans) == 0 {
		s.print(s.t, s.site, "every case here belongs to another shard")
		s.t.SkipNow()
	}

	if s.driver != "" {
		attr(s.t, "sevro.jobs", fmt.Sprint(s.proc.runner.Jobs))
		attr(s.t, "sevro.sandbox", string(s.proc.runner.Sandboxed()))
		attr(s.t, "sevro.run_folder", s.proc.evidence.Dir)
	}
	unwatch := s.watch()
	run(plans)
	unwatch()
	s.summarize()
	s.failIfStopped()
}

func (s *suite) failIfStopped() {
	why := s.cutShort.Load()
	if cause := context.Cause(s.proc.ctx); cause != nil {
		why = new(cause.Error())
	}
	if why != nil {
		attr(s.t, "sevro.stopped", *why)
		s.print(s.t, s.site, *why)
		s.t.FailNow()
	}
}

// dir returns the folder of the suite's evidence.
func (s *suite) dir() string { return filepath.Join(s.proc.evidence.Dir, s.folder) }

// summarize logs the rates of a live run, and what its arms differ by.
func (s *suite) summarize() {
	if _, counting := s.counting(); counting || !s.live() || s.dry {
		return
	}
	r := report.Of(s.proc.evidence.Run, s.folder, false)
	for i, c := range r.Comparisons {
		data, _ := json.Marshal(c) // it always encodes
		attr(s.t, fmt.Sprint("sevro.comparison.", i+1), string(data))
	}
	if summary := r.Summary(); summary != "" {
		s.print(s.t, s.site, "run "+s.proc.evidence.Name+"\n"+summary)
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
			s.t.Run(plan.name, func(t *testing.T) {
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
	prepared := map[*engine.Case]*engine.Prepared{}
	for _, a := range plan.arms {
		if a.c == nil || a.skip != "" || prepared[a.c] != nil {
			continue
		}
		prepared[a.c] = s.proc.runner.Prepare(s.proc.ctx, a.c)
		defer prepared[a.c].Close()
		if _, counting := s.counting(); !counting && s.resume == "" { // otherwise no trial may need it
			prepared[a.c].Prefetch(s.proc.ctx)
		}
	}
	var arms, starting sync.WaitGroup
	var decided atomic.Bool
	for _, a := range plan.arms {
		starting.Add(1)
		entered := make(chan struct{})
		enter, allStarted := sync.OnceFunc(func() { close(entered) }), sync.OnceFunc(starting.Done)
		arms.Go(func() {
			defer enter()
			defer allStarted()
			t.Run(a.Name, func(t *testing.T) {
				enter()
				defer func() { decided.CompareAndSwap(false, !t.Skipped()) }()
				newArmRun(s, a, prepared[a.c]).run(t, allStarted)
			})
		})
		<-entered // arms are listed in order
	}
	starting.Wait()
	started()
	arms.Wait()
	return decided.Load()
}
