// Package render writes reports for people and for other tools. Whatever an
// agent or a user wrote stays text in each format.
package render

import (
	"encoding/json"
	"fmt"
	"io"
	"strings"

	"github.com/kballard/go-shellquote"

	"github.com/sevro-go/sevro/engine/text"
	"github.com/sevro-go/sevro/sevrotest/internal/report"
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
		if t == nil {
			b.WriteString("\n")
			continue
		}
		for _, f := range t.Failures {
			b.WriteString(indented(fmt.Sprintf("%s: %s (%s)", f.At, f.Name, f.Status), "     ") + indented(f.Detail, "       "))
		}
		if t.Reason != "" {
			b.WriteString(indented(t.Reason, "     "))
		}
		fmt.Fprintf(&b, "     more: sevro show %s\n\n", oneLine(shellquote.Join(r.Run+"/"+t.Evidence)))
	}
	if len(bad) > mostShown {
		fmt.Fprintf(&b, "and %d more: see sevro report -o report.html\n\n", len(bad)-mostShown)
	}
	if summary := r.Summary(); summary != "" && !r.Scripted() {
		b.WriteString(summary + "\n\n")
	}
	for _, problem := range r.Problems {
		b.WriteString("evidence: " + oneLine(problem) + "\n")
	}
	_, err := fmt.Fprintf(w, "%sRun %s\n%s\n", &b, oneLine(r.Run), strings.Join(headline(r), "\n"))
	return err
}
