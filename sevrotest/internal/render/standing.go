package render

import (
	"cmp"
	"fmt"
	"slices"
	"strings"

	"github.com/sevro-go/sevro/engine"
	"github.com/sevro-go/sevro/sevrotest/internal/report"
)

// A standing is how an arm's Go test ended, in a reader's words. A case has the greatest of its arms'.
type standing int

const (
	unstarted standing = iota // -run did not pick it, or the run ended first
	skipped
	passed
	unassessed
	failed
)

func (s standing) String() string {
	return [...]string{"had no trial", "skipped", "passed", "not assessed", "failed"}[s]
}

func standingOf(a *report.Arm) standing {
	stopped := slices.ContainsFunc(a.Trials, func(t *report.Trial) bool { return t.Execution == engine.ExecutionCancelled })
	switch {
	case len(a.Trials)+a.Unrecorded == 0 && a.Planned > 0:
		return unstarted
	case len(a.Trials) == 0:
		return unassessed
	case a.Test == "pass":
		return passed
	case a.Test == "skip" && !stopped:
		return skipped
	case a.Test == "fail" && a.Verdict != engine.VerdictNotAssessed:
		return failed
	}
	return unassessed
}

// troubled returns the arms whose test failed or never ended.
func troubled(r *report.Report) []*report.Arm {
	return slices.DeleteFunc(slices.Clone(r.Cases), func(a *report.Arm) bool { return standingOf(a) < unassessed })
}

// byCase returns the arms of each case.
func byCase(r *report.Report) (cases [][]*report.Arm) {
	for i, a := range r.Cases {
		if i == 0 || r.Cases[i-1].Case != a.Case {
			cases = append(cases, nil)
		}
		cases[len(cases)-1] = append(cases[len(cases)-1], a)
	}
	return cases
}

func caseStanding(arms []*report.Arm) (greatest standing) {
	for _, a := range arms {
		if s := standingOf(a); a.Baseline == "" || s != passed { // a baseline is only measured
			greatest = max(greatest, s)
		}
	}
	return greatest
}

// headline says in one sentence how the run went, and in others what a reader must know to weigh that.
func headline(r *report.Report) []string {
	cases := byCase(r)
	var counts [failed + 1]int
	var partly int
	for _, arms := range cases {
		s := caseStanding(arms)
		if counts[s]++; s != unstarted && slices.ContainsFunc(arms, func(a *report.Arm) bool { return standingOf(a) == unstarted }) {
			partly++
		}
	}
	var parts []string
	for _, s := range []standing{passed, failed, unassessed, skipped, unstarted} {
		if counts[s] > 0 {
			parts = append(parts, fmt.Sprint(counts[s], " ", s))
		}
	}
	lines := []string{report.Plural(len(cases), "case") + ": " + cmp.Or(strings.Join(parts, ", "), "none was planned") + "."}
	if !slices.ContainsFunc(r.Cases, func(a *report.Arm) bool { return a.Passed+a.Failed > 0 }) {
		lines = append(lines, "Nothing was assessed.")
	}
	if partly > 0 {
		lines = append(lines, "In "+report.Plural(partly, "case")+", some arms had no trial.")
	}
	if c := r.Consulted; c != nil {
		lines = append(lines, fmt.Sprintf("The judge and the reviewer, besides: tokens %s, cost %s.", report.Known("%.0f", c.Tokens), report.Dollars(c.CostUSD)))
	}
	if r.Scripted() {
		lines = append(lines, "A scripted run: it checks the evals themselves, and is no model's result.")
	}
	if len(r.Problems) > 0 {
		lines = append(lines, "Some evidence is missing or altered, so these figures may be wrong.")
	}
	return lines
}

// first returns the trial that best explains an arm's trouble, or nil if none has a record.
func first(a *report.Arm) *report.Trial {
	if len(a.Trials) == 0 {
		return nil
	}
	i := slices.IndexFunc(a.Trials, func(t *report.Trial) bool { return t.Verdict == a.Verdict })
	if i < 0 {
		i = slices.IndexFunc(a.Trials, func(t *report.Trial) bool { return t.Verdict != engine.VerdictPassed })
	}
	return a.Trials[max(i, 0)]
}

func why(a *report.Arm) string {
	switch {
	case a.Planned == 0: // its case could not be read
	case len(a.Trials)+a.Unrecorded == 0:
		return "no trial of this arm was run"
	case len(a.Trials) == 0:
		return "no trial that began has a record"
	case a.Test == "":
		return "the run ended before this arm did"
	}
	return a.Why
}
