package report

import (
	"slices"

	"github.com/sevro-go/sevro/engine/stats"
)

// A Comparison is B less A, paired by case. A difference that is nil is unknown.
type Comparison struct {
	A    string `json:"a"`
	B    string `json:"b"`
	Lift bool   `json:"lift"` // A is a baseline, so used-skill lines are left out of both

	Cases      int `json:"cases"`      // with assessed trials in both
	LeftOut    int `json:"leftOut"`    // the other cases of either
	Unassessed int `json:"unassessed"` // trials of either, in the cases that both have

	Rate    *Difference `json:"rate"`
	Seconds *Difference `json:"seconds"` // each for one trial
	Tokens  *Difference `json:"tokens"`
	CostUSD *Difference `json:"costUsd"`

	Differs []string `json:"differs"` // the parts of their identities
}

// A Difference is an interval, and what it shows about B.
type Difference struct {
	stats.Interval
	Finding Finding `json:"finding"`
}

// A Finding is what a difference shows.
type Finding string

// The findings.
const (
	Better       Finding = "better"
	Worse        Finding = "worse"
	NoDifference Finding = "no difference shown"
)

func find(d stats.Interval, above, below Finding) *Difference {
	switch {
	case d.Low > 0:
		return &Difference{d, above}
	case d.High < 0:
		return &Difference{d, below}
	}
	return &Difference{d, NoDifference}
}

// Compare sets b against a. They may be of different runs.
func Compare(a, b Total) Comparison {
	c := Comparison{A: a.Name, B: b.Name, Lift: a.arms[0].Baseline != "" && b.arms[0].Baseline == "", Differs: []string{}}
	byCase := map[string]*Arm{}
	for _, arm := range a.arms {
		byCase[arm.Case] = arm
	}
	var pairs [2][]*Arm
	var counts [2][]stats.Count
	c.LeftOut = len(a.arms) + len(b.arms)
	for _, y := range b.arms {
		x := byCase[y.Case]
		if x == nil {
			continue
		}
		cx, cy := x.count(c.Lift), y.count(c.Lift)
		c.LeftOut, c.Unassessed = c.LeftOut-1, c.Unassessed+len(x.Trials)+len(y.Trials)-cx.Of-cy.Of
		if c.Differs = append(c.Differs, x.identity.Differs(y.identity)...); cx.Of > 0 && cy.Of > 0 {
			pairs, counts = [2][]*Arm{append(pairs[0], x), append(pairs[1], y)}, [2][]stats.Count{append(counts[0], cx), append(counts[1], cy)}
		}
	}
	slices.Sort(c.Differs)
	c.Cases, c.LeftOut, c.Differs = len(pairs[0]), c.LeftOut-len(pairs[0]), slices.Compact(c.Differs)
	if c.Cases == 0 || a.StoppedEarly || b.StoppedEarly {
		return c
	}
	c.Rate = find(stats.RateDifference(counts[0], counts[1]), Better, Worse)
	c.Seconds = c.measure(pairs, func(t *Trial) *float64 { return t.Seconds })
	c.Tokens = c.measure(pairs, func(t *Trial) *float64 { return t.Tokens })
	c.CostUSD = c.measure(pairs, func(t *Trial) *float64 { return t.CostUSD })
	return c
}

// measure compares assessed trials by something of which less is better.
func (c Comparison) measure(pairs [2][]*Arm, of func(*Trial) *float64) *Difference {
	var values [2][][]float64
	for side, arms := range pairs {
		for _, arm := range arms {
			var own []float64
			for _, trial := range arm.Trials {
				if !assessed(trial.verdict(c.Lift)) {
					continue
				}
				if of(trial) == nil {
					return nil
				}
				own = append(own, *of(trial))
			}
			values[side] = append(values[side], own)
		}
	}
	if d, ok := stats.MeanDifference(values[0], values[1]); ok {
		return find(d, Worse, Better)
	}
	return nil
}
