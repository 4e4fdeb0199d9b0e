package engine

import (
	"context"
	"encoding/json"
	"fmt"
	"io"
	"path"
	"slices"
	"strings"
	"sync"

	"github.com/sevro-go/sevro/engine/evidence"
	"github.com/sevro-go/sevro/engine/fixture"
	"github.com/sevro-go/sevro/engine/gateway"
	"github.com/sevro-go/sevro/engine/sandbox"
	"github.com/sevro-go/sevro/engine/steps"
)

// A Cmd is a program to run in the sandbox. Its variables are added to the trial's.
type Cmd = sandbox.Cmd

// A Stage is what a host gets for one conversation: a sandbox to run its agent
// in, and a place to report what the agent did. Paths are those inside the
// sandbox. The methods that report may be called concurrently.
type Stage struct {
	Route  Route
	Spec   Spec
	Script *steps.Script // to play in place of a model, if not nil
	Trial  int

	Work, Home, Temp string
	Path             string            // PATH for the host's own program
	StubDir          string            // goes before Path for the agent's commands; empty if there are no stubs or spies
	Plugins          map[string]string // the folder of each mounted plugin
	Hooks            bool              // some plugin's hooks are allowed to run
	NoTools          bool              // the agent is a judge, and only answers
	Sealed           bool              // the gateway is its only way out

	Diagnostics bool // keep the host's own logs, with Artifact

	agent  Agent
	shell  *Shell
	folder *evidence.Folder
	prefix string // of its files in folder

	conversation Conversation
	turns        []Turn

	mu      sync.Mutex
	turn    *Turn
	number  int
	traffic traffic
	abort   context.CancelCauseFunc
}

// Run runs a program in the sandbox, in the workspace unless c names a directory,
// with the stubs first on PATH. Whatever it leaves running is ended. An exit
// code is the program's; an error is the machinery's.
func (s *Stage) Run(ctx context.Context, c Cmd) (exit int, err error) {
	c.Env = append([]string{"PATH=" + s.AgentPath()}, c.Env...)
	return s.shell.run(ctx, c)
}

// AgentPath returns PATH for the agent's commands.
func (s *Stage) AgentPath() string { return strings.TrimPrefix(s.StubDir+":"+s.Path, ":") }

// ReadFile reads a regular file of the sandbox.
func (s *Stage) ReadFile(ctx context.Context, name string) ([]byte, error) {
	box, err := s.shell.start()
	if err != nil {
		return nil, err
	}
	return box.ReadFile(ctx, s.shell.Abs(name))
}

// Provide puts a file where the agent can read but not change it, and returns its path.
func (s *Stage) Provide(name, content string) (string, error) {
	return path.Join(s.shell.kit, name), fixture.Files{name: content}.Write(s.shell.site.path(kitDir))
}

// Connect starts the gateway, and returns the base URL of each upstream by its
// name. What reaches the model, subagents and usage are then taken from there.
func (s *Stage) Connect(ctx context.Context, upstreams ...gateway.Upstream) (map[string]string, error) {
	o := gateway.Options{Upstreams: upstreams, Web: s.Web()}
	if s.Diagnostics {
		o.Traffic = s.keepTraffic
	}
	if err := s.shell.connect(ctx, o); err != nil {
		return nil, err
	}
	urls := map[string]string{}
	for _, u := range upstreams {
		urls[u.Name] = s.shell.gateway.URL(u.Name)
	}
	return urls, nil
}

// Web reports whether the agent may have its vendor's web tools, which no list of hosts can limit.
func (s *Stage) Web() bool { return s.Spec.Network.Open && !slices.Contains(s.Spec.Deny, WebTool) }

func (s *Stage) keepTraffic(kind string, body []byte) {
	evidence.AppendLine(s.folder, s.prefix+trafficFile, struct {
		Kind string `json:"kind"`
		Body string `json:"body"`
	}{kind, string(body)})
}

// Output returns writers that keep the host's raw events and its stderr.
func (s *Stage) Output() (events, stderr io.Writer) {
	return s.folder.Writer(s.prefix + eventsFile), s.folder.Writer(s.prefix + stderrFile)
}

// Artifact returns a writer that appends to a file of the host's own in the evidence.
func (s *Stage) Artifact(name string) (io.Writer, error) {
	return s.folder.Writer(s.prefix + "artifacts/" + name), fixture.CheckName(name)
}

// Emit adds an event to the transcript.
func (s *Stage) Emit(e Event) {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.emit(e)
}

// NotFound is a shell's exit code for a program that does not exist.
const NotFound = 127

func (s *Stage) emit(e Event) {
	e.Turn = s.number
	evidence.AppendLine(s.folder, s.prefix+transcriptFile, e)
	switch {
	case s.Script == nil || e.Kind != ShellTool || s.abort == nil:
	case e.Exit == NotFound:
		s.abort(fmt.Errorf("the step `run %s` needs a program that was not found: %s", e.Input, strings.TrimSpace(e.Result)))
	case e.Blocked && !slices.Contains(s.Spec.Deny, ShellTool):
		s.abort(fmt.Errorf("%s would not carry out the step `run %s`: %s", s.Route.Host, e.Input, e.Result))
	}
}

// Deliver reports a text that reached the model, for a host that uses no gateway.
func (s *Stage) Deliver(agent string, t gateway.Text) {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.deliver(agent, t)
}

// Observe records an observation of the host's own in the present turn, for checks to read.
func (s *Stage) Observe(name Source, value json.RawMessage) {
	if !json.Valid(value) {
		s.Gap(name, "it is not JSON")
		return
	}
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.turn != nil {
		s.turn.Observations[name] = slices.Clone(value)
	}
}

// Applied confirms one of Spec.Instruments for the present turn. A turn fails
// unless exactly those are confirmed.
func (s *Stage) Applied(i Instrument) {
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.turn != nil && json.Valid(i.Configuration) {
		s.turn.Applied = append(s.turn.Applied, i)
	}
}

// Gap says that a source is incomplete in the present turn. It can then prove
// that something happened, but not that something did not.
func (s *Stage) Gap(source Source, why string) {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.gap(source, why)
}

func (s *Stage) gap(source Source, why string) {
	if s.turn != nil && s.turn.Gaps[source] == "" {
		s.turn.Gaps[source] = why
	}
}

// Traffic is what the gateway has seen of the present turn.
type Traffic struct {
	Requests  int      // that a model accepted
	Subagents []string // the identifiers of those that made any
	Results   []string // the keys of the tool results that reached a model
}

// Traffic returns what the gateway has seen so far.
func (s *Stage) Traffic() Traffic {
	s.mu.Lock()
	defer s.mu.Unlock()
	return Traffic{s.traffic.requests, slices.Clone(s.traffic.active), slices.Clone(s.traffic.results)}
}

// Advertised says how the host has listed a skill for the model so far.
func (s *Stage) Advertised(skill Skill) Advertised {
	s.mu.Lock()
	defer s.mu.Unlock()
	best := AdvertisedNot
	description := strings.Join(strings.Fields(skill.Description), " ")
	for _, name := range []string{skill.Name, skill.Declared} {
		switch entry, ok := s.traffic.listed[name]; {
		case ok && description != "" && strings.HasPrefix(entry, description[:min(len(description), 20)]):
			return AdvertisedDescribed
		case ok:
			best = AdvertisedByName
		}
	}
	return best
}
