// Package render writes reports for people and for other tools. Whatever an
// agent or a user wrote stays text in each format.
package render

import (
	"encoding/json"
	"fmt"
	"io"
	"slices"
	"strings"

	"github.com/sevro-go/sevro/engine"
	"github.com/sevro-go/sevro/engine/text"
	"github.com/sevro-go/sevro/sevrotest/report"
)

// Formats has each format by its name.
var Formats = map[string]func(io.Writer, []*report.Report) error{
	"text": each(Text), "markdown": each(markdown), "json": each(JSON), "junit": junit, "html": page,
}

func each(write func(io.Writer, *report.Report) error) func(io.Writer, []*report.Report) error {
	return func(w io.Writer, reports []*report.Report) error {
		for _, r := range reports {
			if err := write(w, r); err != nil {
				return err
			}
		}
		return nil
	}
}

// JSON writes the report as one document.
func JSON(w io.Writer, r *report.Report) error {
	enc := json.NewEncoder(w)
	enc.SetIndent("", "  ")
	return enc.Encode(r)
}

// ran leaves out the arms that -run did not pick.
func ran(r *report.Report) []*report.Arm {
	return slices.DeleteFunc(slices.Clone(r.Cases), func(a *report.Arm) bool { return len(a.Trials) == 0 })
}

// troubled returns the arms whose test failed or never ended.
func troubled(r *report.Report) []*report.Arm {
	return slices.DeleteFunc(ran(r), func(a *report.Arm) bool { return a.Test == "pass" || a.Test == "skip" && !stopped(a) })
}

func stopped(a *report.Arm) bool {
	return slices.ContainsFunc(a.Trials, func(t *report.Trial) bool { return t.Execution == engine.ExecutionCancelled })
}

func scripted(r *report.Report) bool {
	return !slices.ContainsFunc(r.Cases, func(a *report.Arm) bool { return !a.Scripted }) && len(r.Cases) > 0
}

// headline says in one sentence how the run went.
func headline(r *report.Report) string {
	var passed, assessed int
	arms := ran(r)
	for _, a := range arms {
		if assessed += a.Passed + a.Failed; a.Test == "pass" {
			passed++
		}
	}
	bad := len(troubled(r))
	s := fmt.Sprintf("%s: %d passed, %d did not, %d skipped.", report.Plural(len(arms), "arm"), passed, bad, len(arms)-passed-bad)
	if left := len(r.Cases) - len(arms); left > 0 {
		s += fmt.Sprintf(" %d more had no trial.", left)
	}
	switch {
	case assessed == 0:
		s += " Nothing was assessed."
	case scripted(r):
		s += " A scripted run: it checks the evals themselves, and is no model's result."
	}
	return s
}

// first returns the trial that best explains an arm's trouble.
func first(a *report.Arm) *report.Trial {
	return a.Trials[max(slices.IndexFunc(a.Trials, func(t *report.Trial) bool { return t.Verdict != engine.VerdictPassed }), 0)]
}

func why(a *report.Arm) string {
	if a.Test == "" {
		return "the run ended before this arm did"
	}
	return a.Why
}

func oneLine(s string) string { return strings.ReplaceAll(text.Printable(s), "\n", `\n`) }

func indented(s, by string) string {
	return by + strings.ReplaceAll(text.Printable(strings.TrimRight(s, "\n")), "\n", "\n"+by) + "\n"
}

// mostShown is how many arms or checks a report for people lists.
const mostShown = 20

// Text writes the report for a terminal.
func Text(w io.Writer, r *report.Report) error {
	var b strings.Builder
	bad := troubled(r)
	for _, a := range bad[:min(len(bad), mostShown)] {
		t := first(a)
		fmt.Fprintf(&b, "FAIL %s, %s: %s\n", oneLine(a.Case), oneLine(a.Name), oneLine(why(a)))
		for _, f := range t.Failures {
			b.WriteString(indented(fmt.Sprintf("%s: %s (%s)", f.At, f.Name, f.Status), "     ") + indented(f.Detail, "       "))
		}
		if t.Reason != "" {
			b.WriteString(indented(t.Reason, "     "))
		}
		fmt.Fprintf(&b, "     more: sevro show %s\n\n", oneLine(r.Run+"/"+t.Evidence))
	}
	if len(bad) > mostShown {
		fmt.Fprintf(&b, "and %d more: see sevro report --format html\n\n", len(bad)-mostShown)
	}
	if summary := r.Summary(); summary != "" && !scripted(r) {
		b.WriteString(summary + "\n\n")
	}
	for _, problem := range r.Problems {
		b.WriteString("evidence: " + oneLine(problem) + "\n")
	}
	_, err := fmt.Fprintf(w, "%sRun %s, %s\n", &b, oneLine(r.Run), headline(r))
	return err
}
