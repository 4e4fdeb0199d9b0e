package render

import (
	"fmt"
	"io"
	"regexp"
	"strings"

	"github.com/sevro-go/sevro/engine/text"
	"github.com/sevro-go/sevro/sevrotest/internal/report"
)

// punctuation is all that can mean something within a line, once brackets are escaped.
var punctuation = regexp.MustCompile("[!#$&*+.:<=>@\\[-`{-~]")

// literal makes text that Markdown shows as it is. Escaping does not stop
// GitHub from notifying an @name, but an invisible joiner does.
func literal(s string) string {
	s = strings.Join(strings.Fields(text.Printable(text.Head(s, 200))), " ")
	return strings.ReplaceAll(punctuation.ReplaceAllString(s, `\$0`), `\@`, "\\@\u2060")
}

// markdown lists at most mostShown of anything, so that it fits a pull request's comment.
func markdown(w io.Writer, r *report.Report) error {
	var b strings.Builder
	fmt.Fprintf(&b, "### Evals: %s\n\n%s\n", literal(r.Run), strings.Join(headline(r), " "))
	if !r.Scripted() {
		b.WriteString("\n| Arm | Pass rate (95% interval) | Trials | Time | Tokens | Cost |\n|---|---|---|--:|--:|--:|\n")
		for _, t := range r.Arms[:min(len(r.Arms), mostShown)] {
			fmt.Fprintf(&b, "| %s | %s | %s | %s | %s | %s |\n", literal(t.Name), t.RateText(), t.Counts(),
				report.Known("%.0fs", t.Seconds), report.Known("%.0f", t.Tokens), report.Dollars(t.CostUSD))
		}
	}
	for _, c := range r.Comparisons[:min(len(r.Comparisons), mostShown)] {
		fmt.Fprintf(&b, "\n**%s**\n\n- %s\n", literal(c.Heading()), strings.Join(c.Details(), "\n- "))
	}
	bad := troubled(r)
	if len(bad) > 0 {
		b.WriteString("\n| Case | Arm | Result | First cause |\n|---|---|---|---|\n")
	}
	for _, a := range bad[:min(len(bad), mostShown)] {
		var cause string
		if t := first(a); t != nil && len(t.Failures) > 0 {
			cause = t.Failures[0].Name + ": " + t.Failures[0].Detail
		} else if t != nil {
			cause = t.Reason
		}
		fmt.Fprintf(&b, "| %s | %s | %s | %s |\n", literal(a.Case), literal(a.Name), literal(why(a)), literal(cause))
	}
	if len(bad) > mostShown {
		fmt.Fprintf(&b, "\nAnd %d more.\n", len(bad)-mostShown)
	}
	if len(r.Problems) > 0 {
		fmt.Fprintf(&b, "\n**The evidence has %s:**\n\n", report.Plural(len(r.Problems), "problem"))
	}
	for _, problem := range r.Problems[:min(len(r.Problems), mostShown)] {
		fmt.Fprintf(&b, "- %s\n", literal(text.Tail(problem, 190)))
	}
	_, err := fmt.Fprintln(w, &b)
	return err
}
