package sevrotest

import (
	"context"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"testing"

	"github.com/sevro-go/sevro/engine"
	"github.com/sevro-go/sevro/engine/evidence"
	"github.com/sevro-go/sevro/sevrotest/internal/project"
)

func (a *armRun) trialPlan(t *testing.T, n int) engine.TrialPlan {
	s := a.suite
	plan := engine.TrialPlan{
		Agent: a.agent, Number: n, Dir: filepath.Join(s.dir(), a.Folder, engine.TrialName(n)), Identity: a.Identity,
		Baseline: a.mounts, Lift: a.lift, Frugal: a.mustFail && a.agent.Route.Model == idleArm, Keep: a.keeps,
		Dry: s.dry || a.agent.Route == dryRoute,
	}
	if !a.Scripted {
		plan.Objects = filepath.Join(s.proc.evidence.Dir, evidence.Objects)
	}
	if s.driver == project.Watching {
		plan.Progress = func(stage string) { attr(t, "sevro.stage", stage) }
	}
	if s.body != nil {
		plan.Body = func(trial *engine.Trial) { runBody(s, t, trial) }
	}
	return plan
}

// kept returns the finished trial that a replay or a resume starts from, if there is one.
func (a *armRun) kept(n int) (*engine.Kept, error) {
	s, run := a.suite, a.suite.proc.evidence.Run
	if s.replay != "" {
		run = s.proc.replay
	} else if s.resume == "" {
		return nil, nil
	}
	return engine.ReadTrial(run, filepath.Join(run.Dir, s.folder, a.Folder, engine.TrialName(n)))
}

// obtain gets a trial's record at the least cost, and says how if the agent was not run.
func (a *armRun) obtain(plan engine.TrialPlan, kept *engine.Kept, unreadable error) (_ engine.Record, how string, lasting error) {
	s := a.suite
	switch _, counting := s.counting(); {
	case counting:
		return engine.Record{Execution: engine.ExecutionNotRun, Verdict: engine.VerdictNotAssessed, Cause: engine.CauseDry}, "", nil
	case unreadable != nil: // it may have been a failure, which must not get a second chance
		return unrecorded(unreadable), "", nil
	case s.replay != "":
		plan.Replay = kept
		record, lasting := a.prepared.Run(s.proc.ctx, plan)
		return record, "replayed", lasting
	case kept != nil && a.stands(kept.Record):
		return kept.Record, "kept", nil
	case kept != nil && len(kept.Turns) > 0 && !a.Scripted:
		if record, lasting := a.regrade(plan, kept); !lostToTheMachinery(record) || s.proc.ctx.Err() != nil {
			return record, "regraded", lasting
		}
	}
	if err := setAside(plan.Dir); err != nil {
		return unrecorded(err), "", nil
	}
	record, lasting := a.prepared.Run(s.trialContext(a.c, a.agent), plan)
	if a.agent.Profile.Paid && record.Execution == engine.ExecutionCompleted {
		s.proc.took(record)
	}
	return record, "", lasting
}

func unrecorded(err error) engine.Record {
	return engine.Record{Execution: engine.ExecutionNotRun, Grading: engine.GradingError, Verdict: engine.VerdictNotAssessed, Cause: engine.CauseMachine, Reason: err.Error()}
}

// stands reports whether grading a kept trial again could change nothing.
func (a *armRun) stands(r engine.Record) bool {
	// A Go eval's body can read any file of the project.
	sameCode := !a.c.Opaque || r.Identity.Context["project"] == a.Identity.Context["project"]
	return sameCode && len(a.Identity.Grading.Differs("", r.Identity.Grading)) == 0 && (r.Unaided != "") == a.lift &&
		r.Grading != engine.GradingError && (r.Verdict != engine.VerdictNotAssessed || r.Execution == engine.ExecutionCompleted)
}

// lostToTheMachinery reports whether a regraded trial shows that the agent has to be run again.
func lostToTheMachinery(r engine.Record) bool {
	last := len(r.Turns) - 1
	return r.Verdict == engine.VerdictNotAssessed && (r.Cause == engine.CauseLost || last >= 0 && r.Turns[last].Cause != "")
}

// regrade puts the new grading in the kept trial's place only if it got to the end.
func (a *armRun) regrade(plan engine.TrialPlan, kept *engine.Kept) (engine.Record, error) {
	dir := plan.Dir
	plan.Replay, plan.Dir = kept, dir+".regrading"
	defer os.RemoveAll(plan.Dir)
	if err := os.RemoveAll(plan.Dir); err != nil {
		return unrecorded(err), nil
	}
	record, lasting := a.prepared.Run(a.suite.proc.ctx, plan)
	if record.Execution != engine.ExecutionCompleted && record.Verdict != engine.VerdictFailed || context.Cause(a.suite.proc.ctx) != nil {
		return record, lasting
	}
	if err := errors.Join(setAside(dir), os.Rename(plan.Dir, dir)); err != nil {
		return unrecorded(err), lasting
	}
	return record, lasting
}

// setAside keeps what an earlier attempt at a trial left, as NAME.attempt-N.
func setAside(dir string) error {
	if _, err := os.Stat(dir); errors.Is(err, fs.ErrNotExist) {
		return nil
	}
	for n := 1; ; n++ {
		if err := os.Rename(dir, fmt.Sprint(dir, ".attempt-", n)); !errors.Is(err, fs.ErrExist) {
			return err
		}
	}
}
