package render

import (
	"cmp"
	"fmt"
	"io/fs"
	"path"
	"runtime"
	"slices"
	"strings"

	"golang.org/x/sync/errgroup"

	"github.com/sevro-go/sevro/engine"
	"github.com/sevro-go/sevro/sevrotest/internal/report"
)

// A grid is the page's cases by arms, and the trials behind its marks.
type grid struct {
	Columns []string
	Rows    []row
	Details []detail

	marked []marked // by detail
}

type row struct {
	Folder, Name string
	Standing     standing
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

type marked struct {
	*report.Trial
	arm    *report.Arm
	shares int // of the page's room
}

const (
	pageRoom      = 12 << 20 // about how many bytes of detail a page holds, for all its trials
	troubleShares = 4        // readers open the trials that went wrong
)

// column gathers the wrong agents, whose names differ from case to case.
func column(a *report.Arm) string {
	if a.Scripted && strings.HasPrefix(a.Name, "wrong-") {
		return "wrong agents"
	}
	if a.Scripted && !strings.HasSuffix(a.Route, ":"+a.Name) { // it is named after a real CLI
		return a.Name + " (scripted)"
	}
	return a.Name
}

func newGrid(r *report.Report) (*grid, error) {
	g := new(grid)
	for _, a := range r.Cases {
		if !slices.Contains(g.Columns, column(a)) {
			g.Columns = append(g.Columns, column(a))
		}
	}
	for _, arms := range byCase(r) {
		one := row{Standing: caseStanding(arms), Cells: make([]cell, len(g.Columns))}
		one.Folder, one.Name = path.Split(arms[0].Case)
		one.Troubled = one.Standing >= unassessed
		for _, a := range arms {
			c := &one.Cells[slices.Index(g.Columns, column(a))]
			c.Arm = a
			for _, t := range a.Trials {
				c.Marks = append(c.Marks, g.mark(a, t))
			}
		}
		g.Rows = append(g.Rows, one)
	}
	return g, g.readDetails(r)
}

func (g *grid) mark(a *report.Arm, t *report.Trial) mark {
	shown, shares := t.Verdict, 1
	if a.Scripted { // it is the test that passes: an idle agent is meant to fail
		shown = map[standing]engine.Verdict{passed: engine.VerdictPassed, failed: engine.VerdictFailed}[standingOf(a)]
	}
	if shown != engine.VerdictPassed {
		shares = troubleShares
	}
	g.marked = append(g.marked, marked{t, a, shares})
	return mark{len(g.marked) - 1, string(shown), oneLine(fmt.Sprintf("%s, trial %d: %s", a.Name, t.Number, words(t.Verdict)))}
}

func (g *grid) readDetails(r *report.Report) error {
	var shares int
	for _, m := range g.marked {
		shares += m.shares
	}
	g.Details = make([]detail, len(g.marked))
	var readers errgroup.Group
	readers.SetLimit(runtime.GOMAXPROCS(0))
	for i, m := range g.marked {
		readers.Go(func() error {
			kept, err := r.Open(m.Trial)
			if kept == nil || err != nil {
				return fmt.Errorf("%s has changed while it was read: %w", m.Evidence, cmp.Or(err, fs.ErrNotExist))
			}
			d := describe(kept, min(max(pageRoom/shares*m.shares, 600), 200<<10))
			d.Title, d.Facts = title(kept, m.arm.Name), append(d.Facts, oneLine("evidence: "+r.Run+"/"+m.Evidence))
			g.Details[i] = d
			return nil
		})
	}
	return readers.Wait()
}
