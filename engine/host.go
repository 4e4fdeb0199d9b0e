package engine

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"regexp"
	"slices"

	"github.com/sevro-go/sevro/engine/steps"
	"github.com/sevro-go/sevro/engine/text"
)

// A Host starts one kind of agent. Its methods are called concurrently.
type Host interface {
	// Describe is called once for each route, before any trial. An error stops the run.
	Describe(context.Context, Route) (Profile, error)
	// Open starts a conversation, after set-up and mounts.
	Open(context.Context, *Stage) (Conversation, error)
}

// A Conversation is one agent in one trial.
type Conversation interface {
	// Turn gives the agent a prompt, and returns when it has answered or ctx has
	// ended. An error is the machinery's fault, unless it wraps ErrRefused.
	Turn(context.Context, Prompt) (Reply, error)
}

// ErrRefused says that the model declined the task.
var ErrRefused = errors.New("the agent refused")

// ErrNoCredentials is for Describe to wrap. It stops any run but a dry one. The profile must still be filled in.
var ErrNoCredentials = errors.New("no credentials")

// A Profile says what a host needs and can do. A case that asks for more is refused.
type Profile struct {
	Version  string
	Program  string   // is made readable in the sandbox, with its installation
	Secrets  []string // are kept out of all evidence
	Paid     bool     // a trial may cost money
	SkillDir string   // in the workspace; ".agents/skills" if empty

	Records []Source   // what it reports in full, its own observations included
	Denies  []ToolKind // what it can withhold
	Invokes bool       // it can invoke a skill explicitly
	Plugins bool
	MCP     bool

	// Instruments are those that it can apply, by ID, and whether each changes how the agent works.
	Instruments map[string]bool
}

// An Instrument is something that an extension asks a host to apply to its agent.
type Instrument struct {
	ID            string          `json:"id"`
	Configuration json.RawMessage `json:"configuration"`
}

// A Prompt starts a turn.
type Prompt struct {
	Text  string
	Skill string // to invoke explicitly; a host gets the name of a mounted skill
}

// A Reply ends a turn. Its usage counts even beside an error.
type Reply struct {
	Answer  string
	Usage   map[string]Tokens // by model; only from a host that uses no gateway
	CostUSD *float64          // of this turn, if the host knows it
}

// A Route names an agent: HOST[:MODEL][@EFFORT].
type Route struct{ Host, Model, Effort string }

var routeSyntax = regexp.MustCompile(`^([\w-]+)(?::(.+?))?(?:@([a-z]+))?$`)

// ParseRoute reads a route.
func ParseRoute(s string) (Route, error) {
	m := routeSyntax.FindStringSubmatch(s)
	if m == nil {
		return Route{}, fmt.Errorf("bad route %q: want HOST[:MODEL][@EFFORT]", s)
	}
	return Route{m[1], m[2], m[3]}, nil
}

func (r Route) String() string {
	s := r.Host
	if r.Model != "" {
		s += ":" + r.Model
	}
	if r.Effort != "" {
		s += "@" + r.Effort
	}
	return s
}

// An Agent is a route on a host that has described itself.
type Agent struct {
	Route   Route
	Host    Host
	Profile Profile
	// Script, if set, is played in place of a model.
	Script *steps.Script
}

// Accepts reports whether the agent's host can give a case all that it asks for.
func (a Agent) Accepts(c *Case) error {
	p := a.Profile
	var errs []error
	cannot := func(lacks bool, what string) {
		if lacks {
			errs = append(errs, fmt.Errorf("the host %s cannot %s", a.Route.Host, what))
		}
	}
	for _, kind := range c.Spec.Deny {
		cannot(!slices.Contains(p.Denies, kind), fmt.Sprintf("withhold %s tools", kind))
	}
	for _, instrument := range c.Spec.Instruments {
		_, declared := p.Instruments[instrument.ID]
		cannot(!declared, "apply the instrumentation "+instrument.ID)
	}
	cannot(c.Invokes && !p.Invokes, "invoke a skill explicitly")
	cannot(len(c.Spec.MCP) > 0 && !p.MCP, "use MCP servers")
	cannot(!p.Plugins && slices.ContainsFunc(c.Spec.Mounts, func(m Mount) bool { return m.Plugin }), "load plugins")
	if a.Script == nil { // a scripted agent is not held to a real one's evidence
		known := append([]Source{AnswerSource, WorkspaceSource, CallsSource}, p.Records...)
		for _, source := range c.Requires {
			cannot(!slices.Contains(known, source), fmt.Sprintf("supply the evidence %q%s", source, text.Suggest(string(source), known)))
		}
	}
	return errors.Join(errs...)
}
