package sevrotest

import (
	"cmp"
	"errors"
	"fmt"
	"hash/crc32"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"github.com/gofrs/flock"

	"github.com/sevro-go/sevro/engine"
	"github.com/sevro-go/sevro/engine/evidence"
)

// plan gives this shard's cases their arms.
func (s *suite) plan(cases []*engine.Case) (plans []casePlan, err error) {
	var kept []engine.Plan
	if s.replay != "" {
		if kept, err = engine.ReadPlans(filepath.Join(s.proc.replay.Dir, s.folder)); err != nil {
			return nil, err
		}
	}
	// Cases are dealt out in turn. Each test starts at another shard, so that Go evals spread too.
	first := int(crc32.ChecksumIEEE([]byte(filepath.ToSlash(s.folder))) % uint32(s.shards))
	var errs []error
	for i, c := range cases {
		if (first+i)%s.shards != s.shard {
			continue
		}
		arms, err := s.arms(c, kept)
		if plans = append(plans, casePlan{c, arms}); err != nil {
			errs = append(errs, fmt.Errorf("%s: %w", c.Name, err))
		}
	}
	return plans, errors.Join(errs...)
}

func (s *suite) arms(c *engine.Case, kept []engine.Plan) (arms []*arm, err error) {
	switch err = c.Spec.Fixture.Pin(s.proc.ctx); {
	case err != nil:
	case s.replay != "":
		arms, err = s.replayedArms(c, kept)
	case len(s.routes) == 0:
		arms = s.scriptedArms(c)
	default:
		arms, err = s.routedArms(c)
	}
	for _, a := range arms {
		old := a.Identity
		if a.Case, a.Route, a.Folder = c.Name, a.agent.Route.String(), evidence.Path(a.Name); !c.Opaque {
			a.Folder = evidence.Path(c.Name + "/" + a.Name)
		}
		if !a.Scripted {
			a.Threshold = *cmp.Or(s.threshold, &c.Threshold)
		}
		if a.Identity = s.proc.runner.Identity(c, a.agent, a.mounts, a.Planned, a.Threshold); s.replay == "" {
			err = cmp.Or(err, a.agent.Accepts(c))
		} else if a.skip == "" {
			a.Identity.Agent = old.Agent
			a.refuse("replayed", old)
		}
	}
	return arms, err
}

// replayedArms are those that the case had in the kept run.
func (s *suite) replayedArms(c *engine.Case, kept []engine.Plan) (arms []*arm, err error) {
	var lift bool
	for _, plan := range kept {
		for _, old := range plan.Arms {
			if old.Case != c.Name || old.Scripted || slices.ContainsFunc(arms, func(a *arm) bool { return a.Name == old.Name }) {
				continue
			}
			a := &arm{ArmPlan: old}
			if a.agent.Route, err = engine.ParseRoute(old.Route); err == nil && old.Baseline != "" {
				_, err = s.makeBaseline(a, c, old.Baseline)
			}
			if err != nil {
				return nil, err
			}
			arms, lift = append(arms, a), lift || old.Baseline != ""
		}
	}
	for _, a := range arms {
		a.lift = lift
	}
	if len(arms) == 0 {
		arms = append(arms, &arm{ArmPlan: engine.ArmPlan{Name: replayHost}, skip: "the run " + s.proc.replay.Name + " has no live arm of this case"})
	}
	return arms, nil
}

// refuse keeps trials of another task or agent from being counted as this arm's.
func (a *arm) refuse(done string, old engine.Identity) {
	if parts := slices.Concat(a.Identity.Task.Differs("task", old.Task), a.Identity.Agent.Differs("agent", old.Agent)); len(parts) > 0 {
		a.refusal = fmt.Errorf("this arm cannot be %s, since these have changed: %s", done, strings.Join(parts, ", "))
	}
}

// storePlan also keeps any other process from working on the same test and shard, until unlock.
func (s *suite) storePlan(plans []casePlan) (unlock func(), err error) {
	if err := os.MkdirAll(s.dir(), 0o755); err != nil {
		return nil, err
	}
	lock := flock.New(filepath.Join(s.dir(), fmt.Sprint(".lock-", s.shard)))
	if locked, err := lock.TryLock(); !locked {
		return nil, cmp.Or(err, fmt.Errorf("the run %s is still going on", s.proc.evidence.Name))
	}
	plan := engine.Plan{Format: evidence.Format, Shard: s.shard, Shards: s.shards, StopEarly: s.stopEarly, Arms: []engine.ArmPlan{}}
	for _, p := range plans {
		for _, a := range p.arms {
			if a.skip == "" && a.refusal == nil {
				plan.Arms = append(plan.Arms, a.ArmPlan)
			}
		}
	}
	earlier, err := engine.ReadPlans(s.dir())
	for _, old := range earlier {
		switch {
		case old.Shards != s.shards:
			err = fmt.Errorf("the run %s has %d shards, not %d", s.proc.evidence.Name, old.Shards, s.shards)
		case old.Shard != s.shard:
		case s.resume == "":
			err = fmt.Errorf("the run %s already exists: continue it with SEVRO_RESUME=%[1]s, or choose another name", s.proc.evidence.Name)
		default:
			err = cmp.Or(err, continuePlan(&plan, old, plans))
		}
	}
	if err == nil {
		err = plan.Write(s.dir(), s.proc.evidence.Call())
	}
	if err != nil {
		lock.Close()
	}
	return func() { lock.Close() }, err
}

// continuePlan makes plan the successor of old, in which no trial that was paid for is dropped.
func continuePlan(plan *engine.Plan, old engine.Plan, plans []casePlan) error {
	plan.File, plan.StopEarly = old.File, plan.StopEarly || old.StopEarly
	at, arms, cases := map[string]int{}, map[string]*arm{}, map[string]bool{}
	for i, a := range plan.Arms {
		at[a.Folder] = i
	}
	for _, p := range plans {
		for _, a := range p.arms {
			arms[a.Folder], cases[a.Case] = a, true
		}
	}
	for _, before := range old.Arms {
		a := arms[before.Folder]
		switch {
		case a == nil && cases[before.Case]:
			return fmt.Errorf("the run had the arm %s (%s) of %s: resume it with the same SEVRO_HOST and SEVRO_BASELINE", before.Name, before.Route, before.Case)
		case a == nil:
			plan.Arms = append(plan.Arms, before)
		case a.skip != "":
		case a.Planned < before.Planned:
			return fmt.Errorf("the run had %d trials of %s: a resume can add trials, but not drop any", before.Planned, before.Case)
		default:
			if a.refuse("resumed", before.Identity); a.refusal != nil {
				plan.Arms[at[a.Folder]] = before
			}
		}
	}
	return nil
}
