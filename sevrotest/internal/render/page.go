package render

import (
	_ "embed"
	"errors"
	"fmt"
	"html/template"
	"io"
	"slices"
	"strings"

	"github.com/sevro-go/sevro/engine"
	"github.com/sevro-go/sevro/engine/stats"
	"github.com/sevro-go/sevro/sevrotest/report"
)

var (
	//go:embed page.html
	pageHTML string
	//go:embed page.css
	pageCSS string
	//go:embed page.js
	pageJS string
)

// pageRoom is about how many bytes of detail a page holds, for all its trials.
const pageRoom = 12 << 20

type pageData struct {
	*report.Report
	Headline string
	Live     []report.Total
	Columns  []string
	Rows     []row
	Details  []detail
	CSS      template.CSS
	JS       template.JS
}

type row struct {
	Folder, Name string
	Troubled     bool
	Cells        []cell
}

type cell struct {
	*report.Arm
	Marks []mark
}

type mark struct {
	Detail       int
	Class, Label string
}

// A bar places an interval on a track, in percent of its width.
type bar struct{ Left, Width, At string }

func newBar(i stats.Interval, low float64) bar {
	percent := func(v float64) string { return fmt.Sprintf("%.1f%%", 100*v/(1-low)) }
	return bar{percent(i.Low - low), percent(i.High - i.Low), percent(i.Value - low)}
}

func page(w io.Writer, reports []*report.Report) error {
	if len(reports) != 1 {
		return errors.New("a page shows one run")
	}
	r := reports[0]
	data := pageData{Report: r, Headline: headline(r), Details: []detail{}, CSS: template.CSS(pageCSS), JS: template.JS(pageJS)}
	data.Live = slices.DeleteFunc(slices.Clone(r.Arms), func(t report.Total) bool { return t.Scripted })
	if err := data.fill(); err != nil {
		return err
	}
	t, err := template.New("page").Funcs(template.FuncMap{
		"bar": newBar, "known": report.Known, "text": oneLine, "plural": report.Plural,
		"percent": func(v float64) string { return fmt.Sprintf("%.0f", 100*v) },
		"signed":  func(v float64) string { return fmt.Sprintf("%+.0f", 100*v) },
		"most":    func(all []report.Failing) []report.Failing { return all[:min(len(all), 5)] },
		"last":    func(s string) string { return oneLine(s[strings.LastIndexByte(s, '/')+1:]) },
	}).Parse(pageHTML)
	if err != nil {
		return err
	}
	return t.Execute(w, data)
}

// column gathers the wrong agents, whose names differ from case to case.
func column(a *report.Arm) string {
	if a.Scripted && strings.HasPrefix(a.Name, "wrong-") {
		return "wrong agents"
	}
	return a.Name
}

func (p *pageData) fill() error {
	trials := 1
	for _, a := range p.Cases {
		if trials += len(a.Trials); !slices.Contains(p.Columns, column(a)) {
			p.Columns = append(p.Columns, column(a))
		}
	}
	bad := map[*report.Arm]bool{}
	for _, a := range troubled(p.Report) {
		bad[a] = true
	}
	for _, a := range p.Cases {
		if n := len(p.Rows); n == 0 || p.Rows[n-1].Folder+p.Rows[n-1].Name != a.Case {
			i := strings.LastIndexByte(a.Case, '/') + 1
			p.Rows = append(p.Rows, row{Folder: a.Case[:i], Name: a.Case[i:], Cells: make([]cell, len(p.Columns))})
		}
		row := &p.Rows[len(p.Rows)-1]
		c := &row.Cells[slices.Index(p.Columns, column(a))]
		c.Arm, row.Troubled = a, row.Troubled || bad[a]
		for _, t := range a.Trials {
			kept, err := p.Open(t)
			if kept == nil || err != nil {
				return fmt.Errorf("%s has changed while it was read: %w", t.Evidence, err)
			}
			class := string(t.Verdict)
			if a.Scripted { // it is the test that passes: an idle agent is meant to fail
				class = map[string]string{"pass": string(engine.VerdictPassed), "fail": string(engine.VerdictFailed)}[a.Test]
			}
			label := fmt.Sprintf("%s, trial %d: %s", a.Name, t.Number, strings.ReplaceAll(string(t.Verdict), "_", " "))
			c.Marks = append(c.Marks, mark{len(p.Details), class, oneLine(label)})
			p.Details = append(p.Details, describe(kept, min(max(pageRoom/trials, 600), 200<<10)))
		}
	}
	return nil
}
