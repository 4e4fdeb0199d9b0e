package render

import (
	_ "embed"
	"errors"
	"fmt"
	"html/template"
	"io"
	"slices"
	"strings"
	"time"

	"golang.org/x/text/language"
	"golang.org/x/text/message"

	"github.com/sevro-go/sevro/engine/stats"
	"github.com/sevro-go/sevro/sevrotest/internal/report"
)

var (
	//go:embed page.html
	pageHTML string
	//go:embed page.css
	pageCSS string
	//go:embed page.js
	pageJS string
)

type pageData struct {
	*report.Report
	*grid
	Headline []string
	Live     []report.Total
	Weakest  []weakness
	CSS      template.CSS
	JS       template.JS
}

// A weakness is the checks of one name, over all cases.
type weakness struct {
	Check         string
	Trials, Cases int // in which they failed
	Width         string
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
	g, err := newGrid(r)
	if err != nil {
		return err
	}
	t, err := template.New("page").Funcs(template.FuncMap{
		"bar": newBar, "text": oneLine, "plural": report.Plural, "dollars": report.Dollars, "duration": duration, "count": count,
		"percent": func(v float64) string { return fmt.Sprintf("%.0f", 100*v) },
		"signed":  func(v float64) string { return fmt.Sprintf("%+.0f", 100*v) },
	}).Parse(pageHTML)
	if err != nil {
		return err
	}
	return t.Execute(w, pageData{Report: r, grid: g, Headline: headline(r), Weakest: weakest(r), CSS: template.CSS(pageCSS), JS: template.JS(pageJS),
		Live: slices.DeleteFunc(slices.Clone(r.Arms), func(t report.Total) bool { return t.Scripted })})
}

func duration(seconds *float64) string {
	if seconds == nil || *seconds < 60 {
		return report.Known("%.1fs", seconds)
	}
	return strings.Replace((time.Duration(*seconds) * time.Second).String(), "m0s", "m", 1)
}

func count(n *float64) string {
	if n == nil {
		return report.Known("", n)
	}
	return message.NewPrinter(language.English).Sprintf("%.0f", *n)
}

func weakest(r *report.Report) (all []weakness) {
	at, seen := map[string]int{}, map[[2]string]bool{}
	for _, f := range r.Failing {
		if _, ok := at[f.Check]; !ok {
			at[f.Check], all = len(all), append(all, weakness{Check: f.Check})
		}
		w, inCase := &all[at[f.Check]], [2]string{f.Check, f.Case}
		if w.Trials += f.Failed; !seen[inCase] {
			seen[inCase], w.Cases = true, w.Cases+1
		}
	}
	slices.SortStableFunc(all, func(a, b weakness) int { return b.Trials - a.Trials })
	all = all[:min(len(all), 8)]
	for i := range all {
		all[i].Width = fmt.Sprint(100*all[i].Trials/all[0].Trials, "%")
	}
	return all
}
