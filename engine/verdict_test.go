package engine

import (
	"flag"
	"fmt"
	"math/big"
	"os"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"pgregory.net/rapid"
)

func TestMain(m *testing.M) {
	_ = flag.Set("rapid.seed", "1") // the command line can still choose another
	_ = flag.Set("rapid.checks", "3000")
	os.Exit(m.Run())
}

func TestNeededIsTheSmallestThatReachesTheThreshold(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		trials, d := rapid.IntRange(1, 200).Draw(t, "trials"), rapid.IntRange(1, 200).Draw(t, "d")
		n := rapid.IntRange(0, d).Draw(t, "n")
		want := 1
		for big.NewRat(int64(want), int64(trials)).Cmp(big.NewRat(int64(n), int64(d))) < 0 {
			want++
		}
		written, err := ParseThreshold(fmt.Sprint(n, "/", d))
		require.NoError(t, err)
		assert.Equal(t, want, written.Needed(trials))
		computed, err := ThresholdOf(float64(n) / float64(d))
		require.NoError(t, err)
		assert.Equal(t, want, computed.Needed(trials))
	})
}

func TestParseThreshold(t *testing.T) {
	for s, want := range map[string]int{"0.28": 7, ".28": 7, "7/25": 7, "1": 25, "1.0": 25, "0": 1, "0.2800000000000000001": 8} {
		threshold, err := ParseThreshold(s)
		require.NoError(t, err)
		assert.Equal(t, want, threshold.Needed(25), s)
	}
	for _, s := range []string{"", "80%", "80", "0,8", "-0.1", "1/0", "5/4", "1e-1", "010/20", "NaN"} {
		_, err := ParseThreshold(s)
		assert.Error(t, err, s)
	}
}

func TestDecideIsCertainExactlyWhenNoTrialCouldChangeIt(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		count := rapid.IntRange(0, 5)
		done, pending := Tally{count.Draw(t, "passed"), count.Draw(t, "failed"), count.Draw(t, "unassessed")}, count.Draw(t, "pending")
		planned := done.Passed + done.Failed + done.Unassessed + pending
		threshold := Threshold{big.NewRat(rapid.Int64Range(0, 10).Draw(t, "tenths"), 10)}
		possible := map[Verdict]bool{}
		for passed := range pending + 1 {
			for failed := range pending - passed + 1 {
				switch needed := threshold.Needed(planned); {
				case done.Passed+passed >= needed:
					possible[VerdictPassed] = true
				case planned-done.Failed-failed < needed:
					possible[VerdictFailed] = true
				default:
					possible[VerdictNotAssessed] = true
				}
			}
		}
		verdict, certain := Decide(planned, threshold, done)
		assert.Equal(t, len(possible) == 1, certain)
		assert.True(t, possible[verdict])
	})
}

// A drawnLine is a line of a check, and what the rules say that it should come to.
type drawnLine struct {
	Status                                           Status
	Negated, Observed, Action, Firm, Proven, Partial bool
}

func (l drawnLine) want() Status {
	decided := l.Status == Passed || l.Status == Failed
	switch {
	case decided && l.Partial && !l.Proven:
		return Unavailable
	case l.Negated && l.Status == Passed:
		return Failed
	case l.Negated && l.Status == Failed && !l.Firm:
		return Passed
	}
	return l.Status
}

func (l drawnLine) check() Check {
	return Check{Negated: l.Negated, Observed: l.Observed, Action: l.Action, Grade: func(e *Evidence) Result {
		if e.Answer(); l.Partial {
			e.Examine(ToolsSource)
		}
		return Result{Status: l.Status, Firm: l.Firm, Proven: l.Proven}
	}}
}

func TestNoPassThatTheRulesForbid(t *testing.T) {
	ctx := t.Context()
	var passes, overruled int
	rapid.Check(t, func(t *rapid.T) {
		trial := &Trial{ctx: ctx, c: &Prepared{Case: new(Case)}, checks: &Shell{env: map[string]string{}},
			stage: &Stage{turns: []Turn{{Gaps: map[Source]string{ToolsSource: "lost"}}}}}
		seen := map[Status]bool{}
		for range rapid.IntRange(0, 3).Draw(t, "checks") {
			group, ended := trial.Group("check"), false
			for range rapid.IntRange(1, 3).Draw(t, "lines") {
				l := rapid.Make[drawnLine]().Draw(t, "line")
				l.Status = rapid.SampledFrom([]Status{Passed, Failed, Passed, Failed, Unavailable, Error, NotRequested}).Draw(t, "status")
				if group.Add(l.check()); !ended && !l.Observed && (!l.Action || l.want() != Passed) {
					seen[l.want()], ended = true, l.want() != Passed && l.want() != NotRequested
				}
			}
		}
		cause := rapid.SampledFrom([]Cause{"", "", "", "", CauseTimeout, CauseRefusal, CauseSetup, CauseHost, CauseProvider,
			CauseMachine, CauseCancelled, CauseEvidence, CauseGrading}).Draw(t, "cause")
		if cause != "" {
			trial.stop(cause, assert.AnError)
		}
		policy := rapid.SampledFrom([]string{"", "", "always", "never", "panics"}).Draw(t, "policy")
		if policy != "" {
			trial.c.Policy = &VerdictPolicy{policy, func(r Record) bool {
				if clear(r.Checks); policy == "panics" {
					panic(policy)
				}
				return policy == "always"
			}}
		}
		trial.settle()

		sound := cause == "" && !seen[Error] && !seen[Unavailable] && (seen[Passed] || seen[Failed])
		passed := trial.record.Verdict == VerdictPassed
		require.Equal(t, sound && (policy == "always" || policy == "" && !seen[Failed]), passed)
		if trial.record.Verdict == VerdictFailed {
			require.True(t, seen[Failed] || cause == CauseTimeout || cause == CauseRefusal || policy == "never" && sound)
		}
		if passed {
			passes++
		}
		if passed && seen[Failed] {
			overruled++
		}
	})
	assert.Greater(t, passes, 10, "the draws must reach the case that matters")
	assert.Positive(t, overruled)
}
