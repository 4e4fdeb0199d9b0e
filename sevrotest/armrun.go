package sevrotest

import (
	"cmp"
	"fmt"
	"path/filepath"
	"sync"
	"testing"

	"github.com/sevro-go/sevro/engine"
	"github.com/sevro-go/sevro/engine/evidence"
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
	why      string // the latest word on a trial that did not pass
}

func newArmRun(s *suite, a *arm, prepared *engine.Prepared) *armRun {
	return &armRun{arm: a, suite: s, prepared: prepared, needed: a.threshold.Needed(a.trials), pending: a.trials, changed: sync.NewCond(new(sync.Mutex))}
}

func (a *armRun) run(t *testing.T, allStarted func()) {
	s := a.suite
	if a.skip != "" {
		s.print(t, s.site, a.skip)
		t.SkipNow()
	}
	var trials sync.WaitGroup
	for n := 1; n <= a.trials; n++ {
		// The slot is taken before t.Run, so that a trial's time is its own and -failfast can stop the next.
		s.proc.slots <- struct{}{}
		release := sync.OnceFunc(func() { <-s.proc.slots })
		trials.Go(func() {
			defer release()
			picked := false
			t.Run(fmt.Sprint("trial-", n), func(t *testing.T) {
				picked = true
				a.trial(t, n, release)
			})
			if !picked {
				a.update(func() { a.pending-- })
			}
		})
	}
	allStarted()
	trials.Wait()
	a.conclude(t)
}

func (a *armRun) update(change func()) {
	a.changed.L.Lock()
	defer a.changed.L.Unlock()
	change()
	a.changed.Broadcast()
}

func (a *armRun) trial(t *testing.T, n int, release func()) {
	s := a.suite
	plan := engine.TrialPlan{Agent: a.agent, Number: n, Dir: s.folder(t), Frugal: a.agent.Route.Model == idleArm && a.mustFail, Keep: a.keeps}
	if s.body != nil {
		plan.Body = func(trial *engine.Trial) { runBody(s, t, trial) }
	}
	record, lasting := a.prepared.Run(s.trialContext(a.prepared.Case, a.agent), plan)
	if a.agent.Profile.Paid && record.Execution == engine.ExecutionCompleted {
		s.proc.took(record)
	}
	result, why := a.outcome(record)
	repeated := lasting != nil && !s.proc.halt(lasting)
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
		s.print(t, s.site, describeReview(record.Review))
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
		if a.passesAnyway(release) {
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

// An armFile is the arm.json beside an arm's trials.
type armFile struct {
	Format    int             `json:"format"`
	Case      string          `json:"case"`
	Arm       string          `json:"arm"`
	Route     string          `json:"route"`
	Scripted  bool            `json:"scripted"`
	Planned   int             `json:"planned"`
	Threshold string          `json:"threshold"`
	Identity  engine.Identity `json:"identity"`
}

// conclude reports the arm, and ends it with the verdict leaf: a rerun of the
// failed leaves alone then cannot turn the case green.
func (a *armRun) conclude(t *testing.T) {
	s := a.suite
	verdict, _ := engine.Decide(a.trials, a.threshold, a.tally)
	result, why := a.result(verdict)
	ran := a.tally != engine.Tally{}
	if ran {
		file := armFile{evidence.Format, a.prepared.Name, a.name, a.agent.Route.String(), a.agent.Script != nil,
			a.trials, a.threshold.String(), a.prepared.Identity(a.agent, a.trials, a.threshold)}
		armAttrs(t, file, verdict, a.tally, s.proc.evidence.Name)
		if err := evidence.WriteJSON(filepath.Join(s.folder(t), "arm.json"), file); err != nil {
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
	counts := fmt.Sprintf("%d of %d trials passed, %d needed", done.Passed, a.trials, a.needed)
	if done.Unassessed > 0 {
		counts += fmt.Sprintf("; %d could not be assessed", done.Unassessed)
	}
	switch {
	case ran == 0:
		return skip, "no trial of this arm was run, so it has no verdict"
	case a.outcomes[skip] == ran:
		return skip, a.why
	case ran < a.trials && a.outcomes[fail] == 0:
		return skip, fmt.Sprintf("only %d of %d trials were picked, so there is no verdict", ran, a.trials)
	case a.agent.Script != nil && a.outcomes[pass] > 0:
		return pass, fmt.Sprintf("the scripted agent %s, as it should", verdict)
	case a.agent.Script != nil && verdict != engine.VerdictNotAssessed:
		return fail, "the eval is at fault: its scripted agent does not fare as it should"
	case verdict == engine.VerdictPassed:
		return pass, counts
	case verdict == engine.VerdictFailed:
		return fail, "failed: " + counts
	}
	return fail, "not assessed: " + counts + ". The run is at fault, not the agent."
}
