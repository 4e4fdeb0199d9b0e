package engine

import (
	"fmt"
	"slices"
)

// An Execution says how the agent's part of a trial ended.
type Execution string

// The states of execution.
const (
	ExecutionCompleted Execution = "completed"
	ExecutionFailed    Execution = "failed"
	ExecutionCancelled Execution = "cancelled"
	ExecutionNotRun    Execution = "not_run"
)

// A Grading says how the checks of a trial went, whatever they found.
type Grading string

// The states of grading.
const (
	GradingCompleted    Grading = "completed"
	GradingError        Grading = "error"
	GradingUnavailable  Grading = "unavailable"
	GradingNotRequested Grading = "not_requested"
)

// A Verdict is what a trial or an arm shows about the agent.
type Verdict string

// The verdicts.
const (
	VerdictPassed      Verdict = "passed"
	VerdictFailed      Verdict = "failed"
	VerdictNotAssessed Verdict = "not_assessed"
)

// A Cause says what ended a trial early, or kept it from a verdict.
type Cause string

// The causes.
const (
	CauseTimeout   Cause = "timeout"   // the agent's own: a failed trial
	CauseRefusal   Cause = "refusal"   // likewise
	CauseSetup     Cause = "setup"     // the fixture, set-up or mounts
	CauseHost      Cause = "host"      // the agent's program crashed or misbehaved
	CauseProvider  Cause = "provider"  // the model service
	CauseMachine   Cause = "machine"   // the sandbox, the disk
	CauseCancelled Cause = "cancelled" // the run was stopped
	CauseBudget    Cause = "budget"
	CauseLost      Cause = "lost"    // a replay needs a turn that the kept trial did not finish
	CauseChanged   Cause = "changed" // a replay finds that the task is no longer the same
	CauseDry       Cause = "dry"
	CauseSkipped   Cause = "skipped"  // by the case, before its first turn
	CauseEvidence  Cause = "evidence" // some that the case requires is missing
	CauseGrading   Cause = "grading"  // the case's own code broke
)

// A VerdictPolicy decides trials in place of "every check must pass". It is
// asked only about a trial whose execution and grading both completed.
type VerdictPolicy struct {
	Name   string
	Passes func(Record) bool
}

// conclude derives a record's grading and verdict from its execution, cause and checks.
func (r *Record) conclude(policy *VerdictPolicy) {
	has := func(s Status) bool {
		return slices.ContainsFunc(r.Checks, func(c CheckRecord) bool { return c.Status == s })
	}
	switch {
	case has(Error) || r.Cause == CauseGrading:
		r.Grading = GradingError
	case has(Unavailable) || r.Cause == CauseEvidence:
		r.Grading = GradingUnavailable
	case has(Passed) || has(Failed):
		r.Grading = GradingCompleted
	default:
		r.Grading = GradingNotRequested
	}
	sound := r.Execution == ExecutionCompleted && r.Grading == GradingCompleted
	switch {
	case r.Cause == CauseTimeout || r.Cause == CauseRefusal:
		r.Verdict = VerdictFailed
	case policy != nil && sound:
		r.consult(policy)
	case policy == nil && has(Failed):
		r.Verdict = VerdictFailed
	case sound:
		r.Verdict = VerdictPassed
	default:
		r.Verdict = VerdictNotAssessed
	}
}

func (r *Record) consult(policy *VerdictPolicy) {
	r.Policy, r.Verdict = policy.Name, VerdictNotAssessed
	defer func() {
		if p := recover(); p != nil {
			r.Grading, r.Cause, r.Reason = GradingError, CauseGrading, fmt.Sprintf("the policy %q panicked: %v", policy.Name, p)
		}
	}()
	shown := *r
	shown.Checks = slices.Clone(r.Checks)
	if policy.Passes(shown) {
		r.Verdict = VerdictPassed
	} else {
		r.Verdict, r.Reason = VerdictFailed, fmt.Sprintf("the policy %q failed the trial", policy.Name)
	}
}

// A Tally counts the finished trials of an arm.
type Tally struct {
	Passed     int `json:"passed"`
	Failed     int `json:"failed"`
	Unassessed int `json:"unassessed"`
}

// Add counts one more trial.
func (t *Tally) Add(v Verdict) {
	switch v {
	case VerdictPassed:
		t.Passed++
	case VerdictFailed:
		t.Failed++
	default:
		t.Unassessed++
	}
}

// Decide returns an arm's verdict as it stands, and whether it stays so
// however the remaining trials end.
func Decide(planned int, threshold Threshold, done Tally) (v Verdict, certain bool) {
	needed := threshold.Needed(planned)
	pending := planned - done.Passed - done.Failed - done.Unassessed
	switch {
	case done.Passed >= needed:
		return VerdictPassed, true
	case planned-done.Failed < needed:
		return VerdictFailed, true
	default:
		return VerdictNotAssessed, done.Passed+pending < needed && done.Passed+done.Unassessed >= needed
	}
}
