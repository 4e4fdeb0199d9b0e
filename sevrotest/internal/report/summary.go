package report

import (
	"cmp"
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
		lines = append(lines, c.Lines()...)
	}
	return text.Printable(strings.Join(lines, "\n"))
}

// Plural returns a count with its noun.
func Plural(n int, noun string) string {
	if n == 1 {
		return "1 " + noun
	}
	return fmt.Sprintf("%d %ss", n, noun)
}

// Known formats a number that may be unknown.
func Known(format string, v *float64) string {
	if v == nil {
		return "unknown"
	}
	return fmt.Sprintf(format, *v)
}

// Dollars formats a cost that may be unknown, and never rounds one down to nothing.
func Dollars(v *float64) string {
	switch {
	case v == nil || *v >= 1:
		return Known("$%.2f", v)
	case *v > 0 && *v < 0.0001:
		return "under $0.0001"
	}
	return Known("$%.4f", v)
}

// Counts puts the tally in words.
func (t Total) Counts() string {
	s := fmt.Sprintf("%d passed, %d failed, %d not assessed", t.Passed, t.Failed, t.Unassessed)
	if t.NotRun > 0 {
		s += fmt.Sprintf(", %d not run", t.NotRun)
	}
	if t.Unread > 0 {
		s += "; " + Plural(t.Unread, "more case") + " could not be read"
	}
	return s
}

// RateText puts the rate in words, or says why there is none.
func (t Total) RateText() string {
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

// Details has a line for pass@k, one for what the arm used, and one for each skill.
func (t Total) Details() (lines []string) {
	if t.Scripted {
		return nil
	}
	if t.K > 1 {
		lines = append(lines, fmt.Sprintf("pass@%d %.0f%%, pass^%d %.0f%%", t.K, 100**t.PassAny, t.K, 100**t.PassAll))
	}
	lines = append(lines, fmt.Sprintf("the agent: time %s, tokens %s, cost %s", Known("%.1fs", t.Seconds), Known("%.0f", t.Tokens), Dollars(t.CostUSD)))
	for _, a := range t.Skills {
		lines = append(lines, fmt.Sprintf("skill %s: %d full, %d partial, %d none, %d unknown", a.Name, a.Full, a.Partial, a.None, a.Unknown))
	}
	return lines
}

func (t Total) lines() []string {
	return indent(fmt.Sprintf("%s, %s: %s; %s", t.Name, Plural(t.Cases, "case"), t.RateText(), t.Counts()), t.Details())
}

func indent(head string, details []string) []string {
	lines := []string{head}
	for _, line := range details {
		lines = append(lines, "  "+line)
	}
	return lines
}

func (d *Difference) describe(format, unit string, scale float64) string {
	if d == nil {
		return "unknown"
	}
	return fmt.Sprintf("%s, "+format+unit+" ("+format+" to "+format+")", d.Finding, scale*d.Value, scale*d.Low, scale*d.High)
}

// Heading says what is compared, and on what.
func (c Comparison) Heading() string { return fmt.Sprintf("%s against %s, %s", c.B, c.A, c.Scope()) }

// Scope says what the comparison rests on.
func (c Comparison) Scope() string {
	head := "over " + Plural(c.Cases, "case")
	if c.Lift {
		head += ", without used-skill checks"
	}
	if c.LeftOut+c.Unassessed > 0 {
		head += fmt.Sprintf("; left out: %s, %s", Plural(c.LeftOut, "case"), Plural(c.Unassessed, "unassessed trial"))
	}
	return head
}

// Details has a line for each difference, the pass rate first.
func (c Comparison) Details() []string {
	return []string{
		"pass rate: " + c.Rate.describe("%+.0f", " points", 100),
		"time a trial: " + c.Seconds.describe("%+.3f", "s", 1),
		"tokens a trial: " + c.Tokens.describe("%+.0f", "", 1),
		"cost a trial: " + c.CostUSD.describe("%+.4f", " USD", 1),
		"they differ in: " + cmp.Or(strings.Join(c.Differs, ", "), "nothing that is recorded"),
	}
}

// Lines returns the heading, with the details below it.
func (c Comparison) Lines() []string { return indent(c.Heading(), c.Details()) }
