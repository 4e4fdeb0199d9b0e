package sevrotest

import (
	"cmp"
	"fmt"
	"os"
	"path/filepath"
	"sync"
	"testing"

	"github.com/sevro-go/sevro/engine"
)

// An armRun is an arm whose trials are under way.
type armRun struct {
	*arm
	suite    *suite
	prepared *engine.Prepared
	needed   int

	changed  *sync.Cond // guards the rest
	tally    engine.Tally
	pending  int // trials that may yet run
	outcomes [fail + 1]int
	unpicked int    // trials that -run or -failfast left out
	why      string // the latest word on a trial that did not pass
}

func newArmRun(s *suite, a *arm, prepared *engine.Prepared) *armRun {
	return &armRun{arm: a, suite: s, prepared: prepared, needed: a.Threshold.Needed(a.Planned), pending: a.Planned, changed: sync.NewCond(new(sync.Mutex))}
}

func (a *armRun) run(t *testing.T, allStarted func()) {
	s := a.suite
	if a.skip != "" {
		s.print(t, s.site, a.skip)
		t.SkipNow()
	}
	if a.Broken != "" {
		s.print(t, s.site, a.Broken)
		t.FailNow()
	}
	if a.refusal != nil {
		attr(t, "sevro.refused", "true")
		s.print(t, s.site, a.refusal.Error())
		t.FailNow()
	}
	dir := filepath.Join(s.dir(), a.Folder)
	_ = os.Remove(filepath.Join(dir, engine.OutcomeFile)) // there is one only in a resume
	var trials sync.WaitGroup
	for n := 1; n <= a.Planned; n++ {
		// The slot is taken before t.Run, so that a trial's time is its own and -failfast can stop the next.
		release := sync.OnceFunc(s.proc.slots.Take(s.proc.ctx))
		kept, err := a.kept(n)
		if kept == nil && err == nil && (s.replay != "" || s.stopEarly && a.settled()) {
			release()
			a.update(func() { a.pending-- })
			continue
		}
		trials.Go(func() {
			defer release()
			picked := false
			t.Run(engine.TrialName(n), func(t *testing.T) {
				picked = true
				a.trial(t, n, kept, err, release)
			})
			if !picked {
				a.update(func() { a.pending, a.unpicked = a.pending-1, a.unpicked+1 })
			}
		})
	}
	allStarted()
	trials.Wait()
	a.conclude(t, dir)
}

func (a *armRun) settled() bool {
	a.changed.L.Lock()
	defer a.changed.L.Unlock()
	_, certain := engine.Decide(a.Planned, a.Threshold, a.tally)
	_, counting := a.suite.counting()
	return certain && !counting
}

func (a *armRun) update(change func()) {
	a.changed.L.Lock()
	defer a.changed.L.Unlock()
	change()
	a.changed.Broadcast()
}

func (a *armRun) trial(t *testing.T, n int, kept *engine.Kept, unreadable error, release func()) {
	s := a.suite
	plan := a.trialPlan(t, n)
	record, how, lasting := a.obtain(plan, kept, unreadable)
	if how != "" {
		attr(t, "sevro.kept", how)
		s.print(t, s.site, how+": the agent was not run again")
	}
	result, why := a.outcome(record)
	repeated := lasting != nil && !s.proc.halt(lasting)
	if record.Cause == engine.CauseBudget && record.Execution == engine.ExecutionNotRun {
		s.cutShort.Store(new("some trials were " + record.Reason))
		result, why = skip, "not started, to keep within the budget"
	}
	a.update(func() {
		a.tally.Add(record.Verdict)
		a.pending, a.why = a.pending-1, cmp.Or(why, a.why)
		a.outcomes[result]++
	})
	trialAttrs(t, record, plan.Dir)
	for _, note := range record.Notes {
		s.print(t, s.site, note)
	}
	if record.Review != nil {
		s.print(t, s.site, "review: "+record.Review.String())
	}
	switch {
	case repeated:
		s.print(t, s.site, errHalted.Error())
		t.SkipNow()
	case result == skip:
		s.print(t, s.site, why)
		t.SkipNow()
	case result == fail:
		s.explain(t, record, why, plan.Dir)
		if a.Baseline != "" || a.passesAnyway(release) {
			t.SkipNow()
		}
		t.Fail()
	}
}

func (a *armRun) keeps(r engine.Record) bool {
	result, _ := a.outcome(r)
	return a.suite.keep == "all" || a.suite.keep == "failed" && result == fail
}

// passesAnyway waits, without its slot, until it is known whether the arm passes.
func (a *armRun) passesAnyway(release func()) bool {
	a.changed.L.Lock()
	defer a.changed.L.Unlock()
	for a.outcomes[pass] < a.needed && a.outcomes[pass]+a.pending >= a.needed {
		release()
		a.changed.Wait()
	}
	return a.outcomes[pass] >= a.needed
}

// conclude reports the arm, and ends it with the verdict leaf: a rerun of the
// failed leaves alone then cannot turn the case green.
func (a *armRun) conclude(t *testing.T, dir string) {
	s := a.suite
	verdict, _ := engine.Decide(a.Planned, a.Threshold, a.tally)
	result, why := a.result(verdict)
	ran := a.tally != engine.Tally{}
	if ran {
		armAttrs(t, a.ArmPlan, verdict, a.tally, s.proc.evidence.Name)
		if err := engine.WriteOutcome(dir, [...]string{"pass", "skip", "fail"}[result], why); err != nil {
			result, why = fail, "writing evidence: "+err.Error()
		}
	}
	t.Run("verdict", func(t *testing.T) {
		switch s.print(t, s.site, why); {
		case result == fail || !ran:
			t.Fail()
		case result == skip:
			t.SkipNow()
		}
	})
	switch result {
	case fail:
		t.Fail()
	case skip:
		t.SkipNow()
	case pass:
	}
}

func (a *armRun) result(verdict engine.Verdict) (outcome, string) {
	done := a.tally
	ran := done.Passed + done.Failed + done.Unassessed
	counts := fmt.Sprintf("%d of %d trials passed, %d needed", done.Passed, a.Planned, a.needed)
	if done.Unassessed > 0 {
		counts += fmt.Sprintf("; %d could not be assessed", done.Unassessed)
	}
	if left := a.Planned - ran - a.unpicked; left > 0 {
		counts += fmt.Sprintf("; %d were not run", left)
	}
	switch {
	case ran == 0 && a.unpicked == 0:
		return fail, "not assessed: the run that is replayed finished no trial of this arm"
	case ran == 0:
		return skip, "no trial of this arm was run, so it has no verdict"
	case a.outcomes[skip] == ran:
		return skip, a.why
	case a.Baseline != "" && done.Passed+done.Failed > 0:
		return pass, fmt.Sprintf("the baseline is only measured: %d passed, %d failed, %d not assessed", done.Passed, done.Failed, done.Unassessed)
	case a.unpicked > 0 && a.outcomes[fail] == 0:
		return skip, fmt.Sprintf("only %d of %d trials were picked, so there is no verdict", ran, a.Planned)
	case a.agent.Script != nil && a.outcomes[pass] > 0:
		return pass, fmt.Sprintf("the scripted agent %s, as it should", verdict)
	case a.agent.Script != nil && verdict != engine.VerdictNotAssessed:
		return fail, cmp.Or(a.why, "the reference agent does not pass: mend it, or the checks")
	case verdict == engine.VerdictPassed:
		return pass, counts
	case verdict == engine.VerdictFailed:
		return fail, "failed: " + counts
	}
	return fail, "not assessed: " + counts + ". The run is at fault, not the agent."
}
