// Package extension speaks Sevro's extension protocol v1, in which a program
// supplies cases and grades them.
package extension

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"net/url"
	"path/filepath"
	"slices"
	"time"

	"github.com/sevro-go/sevro/engine"
	"github.com/sevro-go/sevro/engine/text"
	"github.com/sevro-go/sevro/sevrotest/internal/formats"
	"github.com/sevro-go/sevro/sevrotest/internal/formats/jsoncases"
)

// Config is described as sevrotest.ExtensionConfig.
type Config struct {
	Command       []string
	Sources       []string
	Configuration string
	Timeout       time.Duration

	CaseIDs       []string
	Skill, Plugin string

	Enforced bool
	Replace  []string
	Policy   string
}

// The capabilities of the engine, and those that stand for an ability of a host.
const (
	hostRoute    = "sevro.case.host-route"
	fixtureSetup = "sevro.fixture.setup"
	continuation = "sevro.host.continuation"
	pluginDirs   = "sevro.claude.plugin-dirs"
	marketplace  = "sevro.codex.plugin-marketplace"
)

type host struct {
	ID           string   `json:"id"`
	Capabilities []string `json:"capabilities"`
}

// describeHost offers a host that is neither vendor's the declarations of both.
func describeHost(agent engine.Agent) host {
	p, h := agent.Profile, host{ID: "sevro.host." + agent.Route.Host, Capabilities: []string{continuation}}
	offer := func(has bool, capabilities ...string) {
		if has {
			h.Capabilities = append(h.Capabilities, capabilities...)
		}
	}
	offer(slices.Contains(p.Records, engine.ContextSource), jsoncases.Activations, jsoncases.ExposureClaims)
	offer(slices.Contains(p.Records, engine.ToolsSource), jsoncases.NativeControls)
	offer(p.Plugins && agent.Route.Host != "codex", pluginDirs)
	offer(p.Plugins && agent.Route.Host != "claude", marketplace)
	for _, i := range invocations {
		offer(p.Invokes && agent.Route.Host != i.notOn, i.capability)
	}
	for _, source := range p.Records {
		offer(!slices.Contains(engine.HostSources(), source), string(source))
	}
	offer(true, text.Keys(p.Instruments)...)
	return h
}

// A session is the extension, as it has agreed to work with one agent.
type session struct {
	*client
	ctx     context.Context
	project string
	agent   engine.Agent
	host    host

	id, version  string
	capabilities []string // negotiated
	graders      []string
	cases        map[string]formats.Value
}

// Load asks the extension for each agent's cases. An entry has it prepare its case.
func Load(ctx context.Context, config Config, project string, agents []engine.Agent) (entries []formats.Entry, err error) {
	c, err := newClient(ctx, config)
	if err != nil {
		return nil, err
	}
	sessions, names, listed := map[engine.Route]*session{}, formats.Names{}, map[string]bool{}
	for _, agent := range agents {
		s := &session{client: c, ctx: ctx, project: project, agent: agent, host: describeHost(agent), cases: map[string]formats.Value{}}
		if err := s.describe(); err != nil {
			return nil, err
		}
		ids, err := s.resolve()
		if err != nil {
			return nil, err
		}
		sessions[agent.Route] = s
		for _, id := range slices.DeleteFunc(ids, func(id string) bool { return listed[id] }) {
			name := names.New(id)
			listed[id], entries = true, append(entries, formats.Entry{Name: name, For: func(agent engine.Agent) (*engine.Case, error) {
				return sessions[agent.Route].prepare(name, id)
			}})
		}
	}
	if len(entries) == 0 && len(agents) > 0 {
		return nil, errors.New("the extension resolved no case")
	}
	return entries, nil
}

func (s *session) describe() error {
	own := []string{hostRoute, fixtureSetup}
	o, err := call(s.ctx, s.client, "describe", struct {
		Protocols []string `json:"protocols"`
		Engine    []string `json:"engineCapabilities"`
		Host      []string `json:"hostCapabilities"`
	}{[]string{protocol}, own, s.host.Capabilities})
	if err != nil {
		return err
	}
	about := o.Take("extension").Required().Fields()
	s.id, s.version, s.graders = about.Take("id").Required().Text(), about.Take("version").Required().Text(), o.Take("graders").Texts()
	if protocols := o.Take("protocols"); !slices.Contains(protocols.Texts(), protocol) {
		protocols.Problem("it does not speak %s", protocol)
	}
	known, required := slices.Concat(own, s.host.Capabilities), o.Take("requiredCapabilities")
	for _, capability := range required.Texts() {
		if !slices.Contains(known, capability) {
			required.Problem("it requires the capability %q, which is unknown with the host %s%s", capability, s.agent.Route.Host, text.Suggest(capability, known))
		}
	}
	s.capabilities = slices.DeleteFunc(append(required.Texts(), o.Take("optionalCapabilities").Texts()...), func(c string) bool { return !slices.Contains(known, c) })
	if policies := o.Take("taskVerdictPolicies"); s.Policy != "" && !slices.Contains(policies.Texts(), s.Policy) {
		policies.Problem("it has no verdict policy %q%s", s.Policy, text.Suggest(s.Policy, policies.Texts()))
	}
	o.Done()
	return cmp.Or(o.Err(), s.checkChoices())
}

func (s *session) checkChoices() error {
	for i, grader := range s.Replace {
		if !slices.Contains(jsoncases.Graders(), grader) || slices.Contains(s.Replace[:i], grader) {
			return fmt.Errorf("cannot replace %q: want each at most once of %v", grader, jsoncases.Graders())
		}
	}
	for _, changes := range s.agent.Profile.Instruments {
		if changes {
			return nil
		}
	}
	if s.Enforced && s.agent.Host != nil {
		return fmt.Errorf("the host %s declares no instrumentation that enforces anything", s.agent.Route.Host)
	}
	return nil
}

// need adds a problem if v is given, and its capability was not negotiated. It reports whether v is given.
func (s *session) need(v formats.Value, capability string) bool {
	if v.Given() && !slices.Contains(s.capabilities, capability) {
		v.Problem("%q needs the capability %s, which was not negotiated with the host %s", v.Key, capability, s.agent.Route.Host)
	}
	return v.Given()
}

func fileURL(path string) string {
	return (&url.URL{Scheme: "file", Path: filepath.ToSlash(path)}).String()
}

func (s *session) resolve() (ids []string, err error) {
	type selectors struct {
		CaseIDs []string `json:"caseIds,omitempty"`
		Skill   string   `json:"skill,omitempty"`
		Plugin  string   `json:"plugin,omitempty"`
	}
	type route struct {
		host
		Model  string `json:"model"`
		Effort string `json:"effort"`
	}
	o, err := call(s.ctx, s.client, "resolve", struct {
		ProjectRoot   string          `json:"projectRoot"`
		Selectors     selectors       `json:"selectors"`
		Configuration json.RawMessage `json:"configuration"`
		Host          route           `json:"host"`
	}{fileURL(s.project), selectors{s.CaseIDs, s.Skill, s.Plugin}, json.RawMessage(s.Configuration), route{s.host, s.agent.Route.Model, s.agent.Route.Effort}})
	if err != nil {
		return nil, err
	}
	for _, v := range o.Take("cases").Required().List() {
		id := v.Fields().Take("id").Required().Text()
		if _, twice := s.cases[id]; twice {
			v.Problem("two cases have the id %q", id)
		}
		if s.cases[id] = v; len(s.CaseIDs) == 0 || slices.Contains(s.CaseIDs, id) {
			ids = append(ids, id)
		}
	}
	for _, id := range s.CaseIDs {
		if !slices.Contains(ids, id) {
			o.Problem("it has no case %q%s", id, text.Suggest(id, text.Keys(s.cases)))
		}
	}
	o.Done()
	return ids, o.Err()
}
