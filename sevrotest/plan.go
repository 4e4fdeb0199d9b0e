package sevrotest

import (
	"cmp"
	"errors"
	"fmt"
	"hash/crc32"
	"os"
	"path/filepath"
	"runtime"
	"slices"
	"strings"

	"github.com/gofrs/flock"
	"golang.org/x/sync/errgroup"

	"github.com/sevro-go/sevro/engine"
	"github.com/sevro-go/sevro/engine/evidence"
	"github.com/sevro-go/sevro/sevrotest/internal/formats"
)

// dryRoute takes the cases that have no scripted agents, when SEVRO_HOST is not set.
var dryRoute = engine.Route{Host: scriptedHost, Model: dryArm}

func (s *suite) findAgents() error {
	switch {
	case s.replay != "":
	case len(s.routes) > 0:
		s.agents = s.proc.agents
		return nil
	case s.imported:
		s.agents = []engine.Agent{{Route: dryRoute, Profile: formats.Capable()}}
		return nil
	default:
		s.agents = []engine.Agent{s.proc.scripted}
		return nil
	}
	kept, err := engine.ReadPlans(filepath.Join(s.proc.replay.Dir, s.folder))
	for _, plan := range kept {
		for _, old := range slices.DeleteFunc(plan.Arms, func(a engine.ArmPlan) bool { return a.Scripted || a.Broken != "" }) {
			route, bad := engine.ParseRoute(old.Route)
			if s.replayed[old.Case], err = append(s.replayed[old.Case], old), cmp.Or(err, bad); slices.ContainsFunc(s.agents, func(a engine.Agent) bool { return a.Route == route }) {
				continue
			}
			agent := engine.Agent{Route: route}
			if host := s.newHost(route); s.imported && host != nil { // an imported case may depend on what its host can do
				agent.Profile, _ = host.Describe(s.proc.ctx, route) // it need not be able to run
			}
			s.agents = append(s.agents, agent)
		}
	}
	return err
}

// plan gives this shard's cases their arms.
func (s *suite) plan(entries []formats.Entry) ([]casePlan, error) {
	// Cases are dealt out in turn. Each test starts at another shard, so that Go evals spread too.
	first := int(crc32.ChecksumIEEE([]byte(filepath.ToSlash(s.folder))) % uint32(s.shards))
	var own []formats.Entry
	for i, entry := range entries {
		if (first+i)%s.shards == s.shard {
			own = append(own, entry)
		}
	}
	plans, errs := make([]casePlan, len(own)), make([]error, len(own))
	var planning errgroup.Group
	planning.SetLimit(runtime.GOMAXPROCS(0))
	for i, entry := range own {
		planning.Go(func() error {
			if plans[i], errs[i] = s.planCase(entry); errors.Is(errs[i], errNoJudge) {
				return errNoJudge
			}
			return nil
		})
	}
	err := planning.Wait()
	return plans, cmp.Or(err, errors.Join(errs...))
}

func (s *suite) planCase(entry formats.Entry) (casePlan, error) {
	plan := casePlan{name: entry.Name}
	for _, agent := range s.agents {
		arms, err := s.arms(entry, agent)
		if err != nil && (!s.imported || errors.Is(err, errNoJudge)) {
			return plan, fmt.Errorf("%s: %w", entry.Name, err)
		}
		if name := armName(agent.Route, s.routes); err != nil {
			arms = []*arm{{ArmPlan: engine.ArmPlan{
				Case: entry.Name, Name: name, Folder: evidence.Path(entry.Name + "/" + name), Route: agent.Route.String(),
				Scripted: !s.live(), Broken: string(s.proc.secrets.Redact([]byte(err.Error()))),
			}}}
		}
		plan.arms = append(plan.arms, arms...)
	}
	if len(plan.arms) == 0 {
		plan.arms = []*arm{{ArmPlan: engine.ArmPlan{Name: replayHost}, skip: "the run " + s.proc.replay.Name + " has no live arm of this case"}}
	}
	return plan, nil
}

var errNoJudge = errors.New("these evals have assertions in prose, which need a judge: set SEVRO_JUDGE, such as to claude:MODEL")

// arms returns those in which an agent takes a case.
func (s *suite) arms(entry formats.Entry, agent engine.Agent) (arms []*arm, err error) {
	c, err := entry.For(agent)
	if c == nil || err != nil {
		return nil, err
	}
	switch err = cmp.Or(s.proc.runner.Admits(c), c.Spec.Fixture.Pin(s.proc.ctx)); {
	case err != nil:
	case c.Judged && s.live() && s.judge == nil && !s.dry:
		err = errNoJudge
	case s.replay != "":
		arms, err = s.replayedArms(c, agent.Route)
	case len(s.routes) == 0:
		arms = s.scriptedArms(c, agent)
	default:
		arms, err = s.routedArms(c, agent)
	}
	for _, a := range arms {
		old := a.Identity
		if a.c, a.Case, a.Route, a.Folder = c, c.Name, a.agent.Route.String(), evidence.Path(a.Name); !c.Opaque {
			a.Folder = evidence.Path(c.Name + "/" + a.Name)
		}
		if !a.Scripted {
			a.Threshold = *cmp.Or(s.threshold, &c.Threshold)
		}
		switch a.Identity = s.proc.runner.Identity(c, a.agent, a.mounts, a.Planned, a.Threshold); {
		case s.replay != "":
			a.Identity.Agent = old.Agent
			a.refuse("replayed", old)
		case agent.Route != dryRoute:
			err = cmp.Or(err, a.agent.Accepts(c))
		}
	}
	return arms, err
}

// replayedArms are those that a route had of the case in the kept run.
func (s *suite) replayedArms(c *engine.Case, route engine.Route) (arms []*arm, err error) {
	kept := s.replayed[c.Name]
	for _, old := range kept {
		if old.Route != route.String() || slices.ContainsFunc(arms, func(a *arm) bool { return a.Name == old.Name }) {
			continue
		}
		a := &arm{ArmPlan: old, agent: engine.Agent{Route: route}, lift: slices.ContainsFunc(kept, func(a engine.ArmPlan) bool { return a.Baseline != "" })}
		if arms = append(arms, a); old.Baseline != "" {
			if _, err := s.makeBaseline(a, c, old.Baseline); err != nil {
				return nil, err
			}
		}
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
			arms[a.Folder], cases[a.Case] = a, a.Broken == ""
		}
	}
	for _, before := range old.Arms {
		a := arms[before.Folder]
		switch {
		case before.Broken != "":
		case a != nil && a.Broken != "":
			plan.Arms[at[a.Folder]] = before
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
