// Package report reads a run's evidence and sums it up. Every verdict in it is the engine's.
package report

import (
	"cmp"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"runtime"
	"slices"
	"strings"
	"time"

	"golang.org/x/sync/errgroup"

	"github.com/sevro-go/sevro/engine"
	"github.com/sevro-go/sevro/engine/evidence"
	"github.com/sevro-go/sevro/engine/text"
)

// A Report is what a run shows.
type Report struct {
	Format      int          `json:"format"`
	Run         string       `json:"run"`
	Started     time.Time    `json:"started"`
	Problems    []string     `json:"problems"` // with the evidence
	Arms        []Total      `json:"arms"`
	Comparisons []Comparison `json:"comparisons"`
	Failing     []Failing    `json:"failingChecks"` // those of live arms, the most often failed first
	Cases       []*Arm       `json:"cases"`
	Consulted   *Spend       `json:"judgeAndReviewer,omitempty"` // no arm's figures include it

	run    evidence.Run
	verify bool
}

// An Arm is one route's trials of one case.
type Arm struct {
	Case     string         `json:"case"` // with its package and test
	Name     string         `json:"arm"`
	Route    string         `json:"route"`
	Scripted bool           `json:"scripted"`
	Baseline string         `json:"baseline,omitempty"`
	Verdict  engine.Verdict `json:"verdict"`
	Test     string         `json:"test"` // how its Go test ended: pass, fail or skip; empty if it did not end
	Why      string         `json:"why"`
	Planned  int            `json:"planned"`
	engine.Tally
	Unrecorded   int      `json:"unrecorded,omitempty"` // trials that began and have no record, so what they used is unknown
	StoppedEarly bool     `json:"stoppedEarly,omitempty"`
	Identity     string   `json:"identity"`
	Trials       []*Trial `json:"trials"`

	identity engine.Identity
}

// A Trial is the outcome of one trial.
type Trial struct {
	Number    int              `json:"trial"`
	Execution engine.Execution `json:"execution"`
	Grading   engine.Grading   `json:"grading"`
	Verdict   engine.Verdict   `json:"verdict"`
	Reason    string           `json:"reason,omitempty"`
	Seconds   *float64         `json:"seconds"` // the agent's; each is nil if unknown
	Tokens    *float64         `json:"tokens"`
	CostUSD   *float64         `json:"costUsd"`
	Evidence  string           `json:"evidence"` // within the run
	Failures  []Failure        `json:"failures"`

	consulted []engine.Usage
	unaided   engine.Verdict
	skills    []engine.SkillEvidence
}

// A Failure is a check that did not pass.
type Failure struct {
	Name   string        `json:"name"`
	Status engine.Status `json:"status"`
	At     string        `json:"at"`
	Detail string        `json:"detail"` // its start
}

// Of reports on a run, or on the tests below one of its folders. With verify it
// holds every file to its recorded digest.
func Of(run evidence.Run, folder string, verify bool) *Report {
	r := &Report{Format: evidence.Format, Run: run.Name, Started: run.Started, run: run, verify: verify, Problems: []string{}, Cases: []*Arm{}}
	_ = fs.WalkDir(os.DirFS(run.Dir), filepath.ToSlash(filepath.Clean(folder)), func(dir string, d fs.DirEntry, err error) error {
		switch r.problem(err); {
		case err != nil || !d.IsDir():
		case dir == evidence.Objects || engine.IsTrialFolder(d.Name()):
			return fs.SkipDir
		default:
			r.readTest(dir)
		}
		return nil //nolint:nilerr // it is one of the report's problems
	})
	slices.SortStableFunc(r.Cases, func(a, b *Arm) int { return cmp.Compare(a.Case, b.Case) })
	r.sum()
	r.rank()
	return r
}

// Scripted reports whether every arm is a scripted agent's, so that nothing here is a model's result.
func (r *Report) Scripted() bool {
	return len(r.Cases) > 0 && !slices.ContainsFunc(r.Cases, func(a *Arm) bool { return !a.Scripted })
}

func (r *Report) problem(err error) {
	if err != nil {
		r.Problems = append(r.Problems, strings.Split(err.Error(), "\n")...)
	}
}

func (r *Report) readTest(dir string) {
	plans, err := engine.ReadPlans(filepath.Join(r.run.Dir, dir))
	r.problem(err)
	times, seen := map[int]int{}, map[string]bool{}
	var shards int
	for _, plan := range plans {
		if shards != 0 && plan.Shards != shards {
			r.problem(fmt.Errorf("%s: it was split into both %d and %d shards", dir, shards, plan.Shards))
		}
		shards = plan.Shards
		times[plan.Shard]++
		for _, a := range plan.Arms {
			if !seen[a.Folder] {
				seen[a.Folder] = true
				r.Cases = append(r.Cases, r.readArm(dir, a, plan.StopEarly))
			}
		}
	}
	for shard := range shards {
		if n := times[shard]; n == 0 {
			r.problem(fmt.Errorf("%s: shard %d/%d is missing", dir, shard, shards))
		} else if n > 1 {
			r.problem(fmt.Errorf("%s: shard %d/%d was run %d times, and its trials have overwritten each other", dir, shard, shards, n))
		}
	}
}

func (r *Report) readArm(test string, plan engine.ArmPlan, stopEarly bool) *Arm {
	a := &Arm{Case: test, Name: plan.Name, Route: plan.Route, Scripted: plan.Scripted, Baseline: plan.Baseline,
		Planned: plan.Planned, Identity: plan.Identity.String(), Trials: []*Trial{}, identity: plan.Identity}
	if strings.Contains(plan.Folder, "/") { // a Go eval has no level for its case
		a.Case += "/" + plan.Case
	}
	if plan.Broken != "" {
		a.Verdict, a.Test, a.Why = engine.VerdictNotAssessed, "fail", plan.Broken
		return a
	}
	folder := filepath.Join(r.run.Dir, test, plan.Folder)
	if outcome, err := evidence.ReadJSON[engine.Outcome](filepath.Join(folder, engine.OutcomeFile)); !os.IsNotExist(err) {
		a.Test, a.Why = outcome.Test, outcome.Why
		if r.problem(err); r.verify {
			r.problem(outcome.Records.Verify(folder))
		}
	}
	readings := make([]reading, min(max(plan.Planned, 0), engine.MaxTrials))
	var readers errgroup.Group
	readers.SetLimit(runtime.GOMAXPROCS(0))
	for i := range readings {
		readers.Go(func() error {
			readings[i] = r.readTrial(filepath.Join(test, plan.Folder, engine.TrialName(i+1)))
			return nil
		})
	}
	_ = readers.Wait() // each reading has its own error
	for _, one := range readings {
		if r.problem(one.err); one.trial != nil {
			a.Trials = append(a.Trials, one.trial)
			a.Add(one.trial.Verdict)
		} else if one.begun {
			a.Unrecorded++
		}
	}
	a.Verdict, _ = engine.Decide(plan.Planned, plan.Threshold, a.Tally)
	a.StoppedEarly = stopEarly && len(a.Trials) < plan.Planned
	return a
}

type reading struct {
	trial *Trial // nil without a record
	begun bool
	err   error
}

func (r *Report) readTrial(dir string) reading {
	folder := filepath.Join(r.run.Dir, dir)
	kept, err := engine.ReadTrial(r.run, folder)
	if kept == nil || err != nil {
		_, absent := os.Stat(folder)
		return reading{begun: absent == nil, err: err}
	}
	if r.verify {
		err = kept.Verify()
	}
	return reading{newTrial(kept.Record, dir), true, err}
}

// Open reads the whole of one of the report's trials.
func (r *Report) Open(t *Trial) (*engine.Kept, error) {
	return engine.ReadTrial(r.run, filepath.Join(r.run.Dir, t.Evidence))
}

func newTrial(r engine.Record, dir string) *Trial {
	t := &Trial{Number: r.Trial, Execution: r.Execution, Grading: r.Grading, Verdict: r.Verdict, Reason: r.Reason,
		CostUSD: r.Usage.CostUSD, Evidence: filepath.ToSlash(dir), unaided: r.Unaided, skills: r.Skills, Seconds: new(0.0), Failures: []Failure{}}
	for _, c := range r.Checks {
		if c.Status != engine.Passed && c.Status != engine.NotRequested {
			t.Failures = append(t.Failures, Failure{c.Name, c.Status, c.At, text.Head(c.Detail, 500)})
		}
	}
	for _, turn := range r.Turns {
		*t.Seconds += float64(turn.DurationMS) / 1000
	}
	if t.Tokens = Tokens(r.Usage); r.Judge != nil && r.Judge.Calls > 0 {
		t.consulted = append(t.consulted, r.Judge.Usage)
	}
	if r.Review != nil {
		t.consulted = append(t.consulted, r.Review.Usage)
	}
	if len(r.Turns) == 0 && !r.Scripted { // the agent was never started, which is known to cost nothing
		t.Tokens, t.CostUSD = new(0.0), new(0.0)
	}
	return t
}

// Tokens returns how many were used, or nil if that is unknown.
func Tokens(u engine.Usage) *float64 {
	if !u.Complete {
		return nil
	}
	return new(float64(u.Tokens()))
}
