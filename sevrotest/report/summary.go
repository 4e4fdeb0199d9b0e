package report

import (
	"fmt"
	"strings"

	"github.com/sevro-go/sevro/engine/text"
)

// Summary returns the totals and comparisons as plain lines, or "" if no trial was run.
func (r *Report) Summary() string {
	var lines []string
	for _, t := range r.Arms {
		if t.Passed+t.Failed+t.Unassessed > 0 {
			lines = append(lines, t.lines()...)
		}
	}
	if len(lines) == 0 {
		return ""
	}
	for _, c := range r.Comparisons {
		lines = append(lines, c.lines()...)
	}
	return text.Printable(strings.Join(append(lines, r.Problems...), "\n"))
}

func plural(n int, noun string) string {
	if n == 1 {
		return "1 " + noun
	}
	return fmt.Sprintf("%d %ss", n, noun)
}

func known(format string, v *float64) string {
	if v == nil {
		return "unknown"
	}
	return fmt.Sprintf(format, *v)
}

func (t Total) counts() string {
	s := fmt.Sprintf("%d passed, %d failed, %d not assessed", t.Passed, t.Failed, t.Unassessed)
	if t.NotRun > 0 {
		s += fmt.Sprintf(", %d not run", t.NotRun)
	}
	return s
}

func (t Total) rate() string {
	switch {
	case t.Scripted:
		return "scripted, not a model's result"
	case t.StoppedEarly:
		return "no rate, since it stopped early"
	case t.Rate == nil:
		return "no rate"
	}
	return fmt.Sprintf("%.0f%% (%.0f to %.0f)", 100*t.Rate.Value, 100*t.Rate.Low, 100*t.Rate.High)
}

func (t Total) lines() []string {
	lines := []string{fmt.Sprintf("%s, %s: %s; %s", t.Name, plural(t.Cases, "case"), t.rate(), t.counts())}
	if t.Scripted {
		return lines
	}
	if t.K > 1 {
		lines = append(lines, fmt.Sprintf("  pass@%d %.0f%%, pass^%[1]d %.0[3]f%%", t.K, 100**t.PassAny, 100**t.PassAll))
	}
	lines = append(lines, fmt.Sprintf("  in all: time %s, tokens %s, cost %s", known("%.1fs", t.Seconds), known("%.0f", t.Tokens), known("$%.4f", t.CostUSD)))
	for _, a := range t.Skills {
		lines = append(lines, fmt.Sprintf("  skill %s: %d full, %d partial, %d none, %d unknown", a.Name, a.Full, a.Partial, a.None, a.Unknown))
	}
	return lines
}

func (d *Difference) describe(format, unit string, scale float64) string {
	if d == nil {
		return "unknown"
	}
	return fmt.Sprintf("%s, "+format+unit+" ("+format+" to "+format+")", d.Finding, scale*d.Value, scale*d.Low, scale*d.High)
}

func (c Comparison) lines() []string {
	head := fmt.Sprintf("%s against %s, over %s", c.B, c.A, plural(c.Cases, "case"))
	if c.Lift {
		head += ", without used-skill checks"
	}
	if c.LeftOut+c.Unassessed > 0 {
		head += fmt.Sprintf("; left out: %s, %s", plural(c.LeftOut, "case"), plural(c.Unassessed, "unassessed trial"))
	}
	return []string{
		head,
		"  pass rate: " + c.Rate.describe("%+.0f", " points", 100),
		"  time a trial: " + c.Seconds.describe("%+.1f", "s", 1),
		"  tokens a trial: " + c.Tokens.describe("%+.0f", "", 1),
		"  cost a trial: " + c.CostUSD.describe("%+.4f", " USD", 1),
		"  they differ in: " + strings.Join(c.Differs, ", "),
	}
}
