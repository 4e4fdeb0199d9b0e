package engine

import (
	"crypto/sha256"
	"encoding/json"
	"fmt"

	"github.com/gowebpki/jcs"

	"github.com/sevro-go/sevro/engine/evidence"
	"github.com/sevro-go/sevro/engine/steps"
	"github.com/sevro-go/sevro/engine/text"
)

// An Identity tells whether two arms measured the same thing. Each part is a
// SHA-256 over canonical JSON. Of a Go eval's body it knows nothing.
type Identity struct {
	Task    string `json:"task"`    // what the agent is given
	Agent   string `json:"agent"`   // route, version and sandbox
	Grading string `json:"grading"` // checks, their files, judge and policy
	Context string `json:"context"` // trials and threshold
}

// String returns one digest of all the parts.
func (id Identity) String() string { return digest(id) }

func digest[T any](v T) string {
	// Plain structs always encode, and what encodes has a canonical form.
	data, _ := json.Marshal(v)
	data, _ = jcs.Transform(data)
	return fmt.Sprintf("%x", sha256.Sum256(data))
}

// Identity returns the identity of an arm of the case, once a trial of the case has run.
func (p *Prepared) Identity(agent Agent, trials int, threshold Threshold) Identity {
	r := p.runner
	var judge, policy string
	if r.Judge != nil {
		judge = r.Judge.Route.String()
	}
	if p.Policy != nil {
		policy = p.Policy.Name
	}
	var script []steps.Step
	if agent.Script != nil {
		for _, step := range agent.Script.Steps {
			script = append(script, steps.Step{Verb: step.Verb, Arg: step.Arg, Text: step.Text})
		}
	}
	return Identity{
		Task: p.task(),
		Agent: digest(struct {
			Route, Version, Sandbox string
			Script                  []steps.Step
		}{agent.Route.String(), agent.Profile.Version, string(r.sandbox.Kind()), script}),
		Grading: digest(struct {
			Lines, Replaced []string
			Files           map[string]string
			Judge, Policy   string
			Requires        []Source
		}{p.Grading, text.Keys(p.Replace), p.Spec.Private, judge, policy, p.Requires}),
		Context: digest(struct {
			Format, Trials int
			Threshold      string
			Diagnostics    bool
		}{evidence.Format, trials, threshold.String(), r.Diagnostics}),
	}
}

func (p *Prepared) taskDigest() string {
	spec := p.Spec
	// The fixture's HEAD stands for its history, wherever that came from.
	spec.Private, spec.Timeout, spec.Fixture.Repo, spec.Fixture.Rev = nil, spec.TurnLimit(), "", p.template.head
	return digest(struct {
		Spec  Spec
		Lines []string
		Env   map[string]string
		Hooks []string
	}{spec, p.Task, p.runner.Policy.Environment.Set, p.runner.Policy.Hooks.Plugins})
}
