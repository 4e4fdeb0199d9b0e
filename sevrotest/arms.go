package sevrotest

import (
	"cmp"
	"fmt"
	"slices"
	"strings"

	"github.com/sevro-go/sevro/engine"
	"github.com/sevro-go/sevro/engine/steps"
	"github.com/sevro-go/sevro/engine/text"
)

// The scripted arms.
const (
	referenceArm = "reference"
	idleArm      = "idle"
	wrongArm     = "wrong-" // and its name
	dryArm       = "dry"    // of a case that has none of the others
)

// An arm is one agent's trials of one case.
type arm struct {
	engine.ArmPlan
	c        *engine.Case // nil only if it does not run
	agent    engine.Agent
	mounts   []engine.Mount // of a baseline
	lift     bool           // it has a baseline, or is one
	mustFail bool
	skip     string // why it does not run
	refusal  error  // why it cannot
}

func (s *suite) scriptedArms(c *engine.Case, agent engine.Agent) (arms []*arm) {
	if c.Unscripted {
		agent.Script = new(steps.Script)
		return []*arm{{ArmPlan: engine.ArmPlan{Name: dryArm, Planned: 1, Scripted: true}, agent: agent}}
	}
	names := []string{referenceArm, idleArm}
	if c.AllowIdle {
		names = names[:1]
	}
	for _, name := range text.Keys(c.Wrong) {
		names = append(names, wrongArm+name)
	}
	for _, name := range names {
		agent.Route.Model = name
		arms = append(arms, scriptedArm(c, name, agent))
	}
	return arms
}

func (s *suite) routedArms(c *engine.Case, agent engine.Agent) ([]*arm, error) {
	name := armName(agent.Route, s.routes)
	if isScripted(agent.Route) {
		return []*arm{scriptedArm(c, name, agent)}, nil
	}
	a := &arm{ArmPlan: engine.ArmPlan{Name: name, Planned: cmp.Or(s.trials, c.Trials, 3)}, agent: agent, lift: s.baseline != ""}
	if s.baseline == "" || s.baseline == engine.NoMounts && c.SkillsOnly { // without the skill, nothing would be left to check
		return []*arm{a}, nil
	}
	baseline := *a
	baseline.Name += engine.BaselineSuffix
	if differs, err := s.makeBaseline(&baseline, c, s.baseline); !differs || err != nil { // it would be the same arm, paid for twice
		return []*arm{a}, err
	}
	return []*arm{a, &baseline}, nil
}

func (s *suite) makeBaseline(a *arm, c *engine.Case, rev string) (differs bool, err error) {
	baseline, err := s.proc.baseline(s.project, rev)
	if err == nil {
		a.Baseline = baseline.Name
		a.mounts, differs, err = baseline.Mounts(s.proc.ctx, c.Spec.Mounts)
	}
	return differs, err
}

// armName says as little as tells a route from the others.
func armName(route engine.Route, all []engine.Route) string {
	if route == dryRoute {
		return dryArm
	}
	name := engine.Route{Host: route.Host}
	for _, other := range all {
		if other.Host == route.Host && other.Model != route.Model {
			name.Model = route.Model
		} else if other.Host == route.Host && other.Effort != route.Effort {
			name.Effort = route.Effort
		}
	}
	return strings.NewReplacer("%", "%25", "/", "%2F").Replace(name.String())
}

// scriptedArm plays the script that the agent's route names.
func scriptedArm(c *engine.Case, name string, agent engine.Agent) *arm {
	model := agent.Route.Model
	a := &arm{ArmPlan: engine.ArmPlan{Name: name, Planned: 1, Scripted: true}, agent: agent, mustFail: model != referenceArm}
	wrong, isWrong := c.Wrong[strings.TrimPrefix(model, wrongArm)]
	switch {
	case model == referenceArm && c.Reference != nil:
		a.agent.Script = c.Reference
	case model == idleArm && !c.AllowIdle:
		a.agent.Script = new(steps.Script)
	case strings.HasPrefix(model, wrongArm) && isWrong:
		a.agent.Script = &wrong
	default:
		a.agent.Script, a.skip = new(steps.Script), fmt.Sprintf("the case has no %s agent", model)
	}
	return a
}

// An outcome is what a trial or an arm means for its Go test.
type outcome int

const (
	pass outcome = iota
	skip
	fail
)

// outcome says what one record means, apart from the arm's other trials, and
// what has to be said besides its failures.
func (a *arm) outcome(r engine.Record) (outcome, string) {
	leftOut := slices.ContainsFunc(r.Checks, func(c engine.CheckRecord) bool { return c.LeftOut })
	switch {
	case r.Cause == engine.CauseDry || r.Cause == engine.CauseSkipped || r.Cause == engine.CauseCancelled && (r.Verdict != engine.VerdictFailed || a.mustFail):
		return skip, r.Reason
	case r.Execution == engine.ExecutionCompleted && r.Grading == engine.GradingNotRequested:
		return skip, r.Reason
	case r.Verdict == engine.VerdictPassed && !a.mustFail:
		return pass, ""
	case r.Verdict == engine.VerdictPassed && leftOut:
		return skip, "only a check that scripted agents leave out could fail this one; SEVRO_JUDGE has them judged"
	case r.Verdict == engine.VerdictPassed && a.agent.Route.Model == idleArm:
		return fail, "an agent that does nothing passes every check: add one that it fails, or allow idle"
	case r.Verdict == engine.VerdictPassed:
		return fail, "this wrong agent passes every check"
	case r.Verdict == engine.VerdictFailed && a.mustFail:
		return a.failsAsNamed(r)
	}
	return fail, ""
}

func (a *arm) failsAsNamed(r engine.Record) (outcome, string) {
	result, why := pass, ""
	for _, want := range a.agent.Script.Fails {
		var names []string
		var failed, leftOut bool
		for _, c := range r.Checks {
			if names = append(names, c.Name); engine.SameName(c.Name, want.Text) {
				failed, leftOut = failed || c.Status == engine.Failed, leftOut || c.LeftOut
			}
		}
		switch {
		case failed:
		case leftOut:
			result, why = skip, fmt.Sprintf("%s: scripted agents leave out a line of %q", want.At, want.Text)
		default:
			return fail, fmt.Sprintf("%s: this wrong agent should fail %q, but does not; the checks are %q", want.At, want.Text, names)
		}
	}
	return result, why
}
