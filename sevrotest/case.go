package sevrotest

import (
	"errors"
	"time"

	"github.com/sevro-go/sevro/engine"
	"github.com/sevro-go/sevro/engine/fixture"
	"github.com/sevro-go/sevro/engine/steps"
	"github.com/sevro-go/sevro/engine/text"
)

// A Case says in Go what a scenario says with its settings and files. Files are
// given by slash-separated path; one that starts with "#!" is executable. Paths
// on this machine are relative to the package's folder.
type Case struct {
	// The repository is built in this order.
	Repo, Rev string            // a local repository or bundle to start from, at HEAD unless Rev is set
	Files     map[string]string // committed on main
	Commits   []Commit          // further history
	Working   map[string]string // left uncommitted
	Staged    []string          // the paths among Working that are staged
	Hooks     map[string]string // Git hooks, by name

	Home    map[string]string // the agent's $HOME
	Private map[string]string // under $CASE, for set-up, checks and scripted agents
	Stubs   map[string]string // scripts by program name, first on the agent's PATH
	Spies   []string          // real programs whose calls are recorded

	Mounts []string            // skill and plugin folders, as globs
	Keep   []string            // the mounts that are fixture, not the thing under test
	MCP    map[string][]string // each server's command
	Deny   []engine.ToolKind

	Network      []string // "open" or hosts; none if empty
	SetupNetwork []string // the same, for set-up alone

	Trials    int             // of a live agent; 3 if zero
	Threshold float64         // the share of them that must pass; all if zero
	Timeout   time.Duration   // of each turn; 20 minutes if zero
	Requires  []engine.Source // evidence without which a live trial is not assessed

	Reference string            // the steps of an agent that must pass
	Wrong     map[string]string // those of agents that must fail, by name
	AllowIdle bool              // doing nothing is a right answer
}

// A Commit is one step of a generated history.
type Commit = fixture.Commit

// build returns the case without its body.
func (c Case) build(name string) (*engine.Case, error) {
	built := &engine.Case{Name: name, Opaque: true, Trials: c.Trials, AllowIdle: c.AllowIdle, Requires: c.Requires, Wrong: map[string]steps.Script{}}
	spec := &built.Spec
	*spec = engine.Spec{
		Fixture: fixture.Fixture{Rev: c.Rev, Files: c.Files, Commits: c.Commits, Working: c.Working, Staged: c.Staged, Hooks: c.Hooks},
		Home:    c.Home, Private: c.Private, Stubs: c.Stubs, Spies: c.Spies, Deny: c.Deny, Timeout: c.Timeout,
	}
	errs := make([]error, 4)
	spec.Network, errs[0] = engine.ParseNetwork(c.Network)
	spec.SetupNetwork, errs[1] = engine.ParseNetwork(c.SetupNetwork)
	if c.Threshold != 0 {
		built.Threshold, errs[2] = engine.ThresholdOf(c.Threshold)
	}
	if c.Repo != "" {
		spec.Fixture.Repo, errs[3] = engine.FindRepo(".", c.Repo, ".")
	}
	for _, glob := range c.Mounts {
		mounts, err := engine.LoadMounts(".", glob)
		spec.Mounts, errs = append(spec.Mounts, mounts...), append(errs, err)
	}
	for _, name := range c.Keep {
		errs = append(errs, spec.KeepMount(name))
	}
	for _, name := range text.Keys(c.MCP) {
		spec.MCP = append(spec.MCP, engine.MCPServer{Name: name, Command: c.MCP[name]})
	}
	script := func(source, label string, wrong bool) steps.Script {
		script, err := steps.Parse(source, label, 1, c.Private)
		errs = append(errs, err, spec.CheckScript(script, wrong))
		return script
	}
	if c.Reference != "" {
		built.Reference = new(script(c.Reference, "Reference", false))
	}
	for _, name := range text.Keys(c.Wrong) {
		built.Wrong[name] = script(c.Wrong[name], "Wrong["+name+"]", true)
	}
	return built, errors.Join(errs...)
}
