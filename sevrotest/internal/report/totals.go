package report

import (
	"cmp"
	"slices"
	"strings"

	"github.com/sevro-go/sevro/engine"
	"github.com/sevro-go/sevro/engine/stats"
	"github.com/sevro-go/sevro/engine/text"
)

// A Total is one arm over all its cases. A number that is nil is unknown.
type Total struct {
	Name     string `json:"arm"`
	Route    string `json:"route"`
	Scripted bool   `json:"scripted"`
	Cases    int    `json:"cases"`
	engine.Tally
	Unread       int  `json:"unreadCases,omitempty"` // that could not be read, and are not among Cases
	NotRun       int  `json:"notRun"`
	StoppedEarly bool `json:"stoppedEarly,omitempty"`

	Rate    *stats.Interval `json:"rate"` // among assessed trials
	K       int             `json:"k"`    // the fewest assessed trials of any case that has some
	PassAny *float64        `json:"passAtK"`
	PassAll *float64        `json:"passAllK"`

	Seconds *float64     `json:"seconds"`
	Tokens  *float64     `json:"tokens"`
	CostUSD *float64     `json:"costUsd"`
	Skills  []Activation `json:"skills"`

	arms []*Arm
}

// An Activation counts the trials in which a skill was mounted, by how much of it reached the model.
type Activation struct {
	Name    string `json:"name"`
	Full    int    `json:"full"`
	Partial int    `json:"partial"`
	None    int    `json:"none"`
	Unknown int    `json:"unknown"` // or ambiguous, or the trial did not complete
}

// A Spend is what some calls used. A number that is nil is unknown.
type Spend struct {
	Tokens  *float64 `json:"tokens"`
	CostUSD *float64 `json:"costUsd"`
}

func (r *Report) consulted(trials []*Trial) {
	for _, trial := range trials {
		for _, usage := range trial.consulted {
			sum := cmp.Or(r.Consulted, &Spend{new(0.0), new(0.0)})
			r.Consulted = &Spend{plus(sum.Tokens, Tokens(usage)), plus(sum.CostUSD, usage.CostUSD)}
		}
	}
}

func (r *Report) sum() {
	r.Arms, r.Comparisons = []Total{}, []Comparison{}
	for _, a := range r.Cases {
		i := slices.IndexFunc(r.Arms, func(t Total) bool { return t.Name == a.Name && t.Route == a.Route })
		if i < 0 {
			i, r.Arms = len(r.Arms), append(r.Arms, Total{Name: a.Name, Route: a.Route, Scripted: a.Scripted, Skills: []Activation{}})
		}
		r.Arms[i].arms = append(r.Arms[i].arms, a)
		r.consulted(a.Trials)
	}
	var first *Total
	for i := range r.Arms {
		t := &r.Arms[i]
		if t.sum(); t.Scripted {
			continue
		}
		own := func(other Total) bool { return other.Name+engine.BaselineSuffix == t.Name && other.Route == t.Route }
		switch j := slices.IndexFunc(r.Arms, own); {
		case j >= 0:
			r.Comparisons = append(r.Comparisons, Compare(*t, r.Arms[j]))
		case first == nil:
			first = t
		default:
			r.Comparisons = append(r.Comparisons, Compare(*first, *t))
		}
	}
}

func (t *Total) sum() {
	t.Cases, t.Seconds, t.Tokens, t.CostUSD = len(t.arms), new(0.0), new(0.0), new(0.0)
	var counts []stats.Count
	for _, a := range t.arms {
		t.NotRun, t.StoppedEarly = t.NotRun+a.Planned-len(a.Trials), t.StoppedEarly || a.StoppedEarly
		if a.Planned == 0 {
			t.Cases, t.Unread = t.Cases-1, t.Unread+1
		}
		if a.Unrecorded > 0 {
			t.Seconds, t.Tokens, t.CostUSD = nil, nil, nil
		}
		for _, trial := range a.Trials {
			t.Add(trial.Verdict)
			t.Seconds, t.Tokens, t.CostUSD = plus(t.Seconds, trial.Seconds), plus(t.Tokens, trial.Tokens), plus(t.CostUSD, trial.CostUSD)
			t.activate(trial)
		}
		if c := a.count(false); c.Of > 0 {
			counts = append(counts, c)
		}
	}
	slices.SortFunc(t.Skills, func(a, b Activation) int { return strings.Compare(a.Name, b.Name) })
	if len(counts) == 0 || t.StoppedEarly || t.Scripted {
		return
	}
	t.Rate, t.PassAny, t.PassAll = new(stats.Rate(counts...)), new(0.0), new(0.0)
	t.K = slices.MinFunc(counts, func(a, b stats.Count) int { return a.Of - b.Of }).Of
	for _, c := range counts {
		*t.PassAny += stats.PassAny(c, t.K) / float64(len(counts))
		*t.PassAll += stats.PassAll(c, t.K) / float64(len(counts))
	}
}

// plus is unknown if either part is.
func plus(a, b *float64) *float64 {
	if a == nil || b == nil {
		return nil
	}
	return new(*a + *b)
}

func (t *Total) activate(trial *Trial) {
	for _, skill := range trial.skills {
		i := slices.IndexFunc(t.Skills, func(a Activation) bool { return a.Name == skill.Name })
		if i < 0 {
			i, t.Skills = len(t.Skills), append(t.Skills, Activation{Name: skill.Name})
		}
		switch a := &t.Skills[i]; {
		case trial.Execution != engine.ExecutionCompleted:
			a.Unknown++
		case skill.Exposure == engine.ExposureFull:
			a.Full++
		case skill.Exposure == engine.ExposurePartial && skill.Complete:
			a.Partial++
		case skill.Exposure == engine.ExposureNone:
			a.None++
		default:
			a.Unknown++
		}
	}
}

func (t *Trial) verdict(unaided bool) engine.Verdict {
	if unaided {
		return t.unaided
	}
	return t.Verdict
}

func assessed(v engine.Verdict) bool { return v == engine.VerdictPassed || v == engine.VerdictFailed }

func (a *Arm) count(unaided bool) (c stats.Count) {
	for _, trial := range a.Trials {
		if v := trial.verdict(unaided); assessed(v) {
			if c.Of++; v == engine.VerdictPassed {
				c.Passed++
			}
		}
	}
	return c
}

// A Failing is a check, and in how many trials of one arm it failed.
type Failing struct {
	Case   string `json:"case"`
	Arm    string `json:"arm"`
	Check  string `json:"check"`
	Failed int    `json:"failed"`
	Of     int    `json:"of"`
}

func (r *Report) rank() {
	r.Failing = []Failing{}
	for _, a := range r.Cases {
		failed := map[string]int{}
		for _, trial := range a.Trials {
			seen := map[string]bool{}
			for _, f := range trial.Failures {
				if f.Status == engine.Failed && !seen[f.Name] && !a.Scripted && a.Baseline == "" {
					seen[f.Name], failed[f.Name] = true, failed[f.Name]+1
				}
			}
		}
		for _, name := range text.Keys(failed) {
			r.Failing = append(r.Failing, Failing{a.Case, a.Name, name, failed[name], a.Passed + a.Failed})
		}
	}
	slices.SortStableFunc(r.Failing, func(a, b Failing) int { return b.Failed - a.Failed })
}
