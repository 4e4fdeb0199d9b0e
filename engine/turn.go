package engine

import (
	"cmp"
	"context"
	"crypto/sha256"
	"encoding/json"
	"errors"
	"fmt"
	"path"
	"slices"
	"strings"
	"time"

	"github.com/sevro-go/sevro/engine/evidence"
	"github.com/sevro-go/sevro/engine/gateway"
	"github.com/sevro-go/sevro/engine/sandbox"
)

// MaxAnswer is the size of the longest answer, and of a check's longest output.
const MaxAnswer = 16 << 20

// A stop is what ends a trial early.
type stop struct {
	cause Cause
	err   error
}

func (s *stop) Error() string { return s.err.Error() }
func (s *stop) Unwrap() error { return s.err }

// because gives err a cause, unless it has one.
func because(cause Cause, err error) error {
	if _, ok := errors.AsType[*stop](err); ok || err == nil {
		return err
	}
	return &stop{cause, err}
}

func newStage(agent Agent, spec Spec, shell *Shell, folder *evidence.Folder, prefix string) *Stage {
	runner := shell.site.runner
	shell.network = spec.Network
	if agent.Profile.Program != "" {
		for _, dir := range sandbox.Program(agent.Profile.Program, runner.Project, runner.private) {
			if !runner.sandbox.Reads(dir) && !slices.ContainsFunc(shell.plan.Mounts, func(m sandbox.Mount) bool { return sandbox.Within(m.Inside, dir) && m.Path == m.Inside }) {
				shell.give("", sandbox.Mount{Path: dir, Inside: dir, Hide: runner.protected})
			}
		}
	}
	return &Stage{
		Route: agent.Route, Spec: spec, Script: agent.Script, Diagnostics: runner.Diagnostics,
		Work: shell.env["WORK"], Home: shell.env["HOME"], Temp: shell.env["TMPDIR"], Path: shell.env["PATH"], Plugins: map[string]string{},
		Sealed: runner.sandbox.Kind() == sandbox.Bubblewrap && !spec.Network.Open && len(spec.Network.Hosts) == 0,
		agent:  agent, shell: shell, folder: folder, prefix: prefix,
		traffic: traffic{keys: map[string]bool{}, texts: map[[sha256.Size]byte]bool{}, listed: map[string]string{}, agents: map[string]bool{}},
	}
}

// equip gives the agent its stubs, MCP servers and plugins, and returns notes on what it left out.
func (s *Stage) equip() (notes []string, err error) {
	site := s.shell.site
	if s.Path = s.shell.env["PATH"]; len(s.Spec.Recorded()) > 0 {
		s.StubDir, err = s.shell.kit+"/bin", writeStubs(&s.Spec, s.shell)
	}
	s.Spec.MCP = slices.Clone(s.Spec.MCP)
	for i, server := range s.Spec.MCP {
		s.Spec.MCP[i].Command = slices.Clone(server.Command)
		for j, arg := range server.Command {
			if name, ok := strings.CutPrefix(arg, "$CASE/"); ok && err == nil {
				s.Spec.MCP[i].Command[j], err = s.Provide(path.Join("mcp", name), s.Spec.Private[path.Clean(name)])
			}
		}
	}
	for _, m := range s.Spec.Mounts {
		if !m.Plugin {
			continue
		}
		hooks := slices.Contains(site.runner.Policy.Hooks.Plugins, m.Name)
		plugin, leftOut := m.forHosts(hooks)
		if leftOut {
			notes = append(notes, fmt.Sprintf("the hooks of the plugin %s were left out; to run them, name it under hooks.plugins in %s", m.Name, PolicyFile))
		}
		s.Hooks, s.Plugins[m.Name] = s.Hooks || hooks, path.Join(s.shell.kit, "plugins", m.Name)
		err = cmp.Or(err, plugin.write(site.path(path.Join(kitDir, "plugins", m.Name))))
	}
	return notes, err
}

// guard turns a panic in a host into its error.
func guard(err *error) {
	if p := recover(); p != nil {
		*err = fmt.Errorf("the host panicked: %v", p)
	}
}

func (s *Stage) open(ctx context.Context) (err error) {
	defer guard(&err)
	ctx, cancel := context.WithTimeoutCause(ctx, setupLimit, errors.New("the host did not start in time"))
	defer cancel()
	if s.conversation, err = s.agent.Host.Open(ctx, s); err == nil && s.shell.needsProxy() {
		_, err = s.Connect(ctx)
	}
	return err
}

var errTimeout = errors.New("the agent ran out of time")

// play runs one turn, and adds it to s.turns however it ends.
func (s *Stage) play(ctx context.Context, p Prompt) error {
	limit := s.Spec.TurnLimit()
	ctx, cancel := context.WithTimeoutCause(ctx, limit, errTimeout)
	defer cancel()
	ctx, abort := context.WithCancelCause(ctx)
	defer abort(nil)
	calls := func() ([]Call, string) { return nil, "" }
	if s.StubDir != "" {
		var err error
		if calls, err = recordCalls(s.shell.site.path(path.Join(kitDir, callPipe))); err != nil {
			return because(CauseMachine, err)
		}
	}
	s.begin(p, abort)
	endTraffic := func() time.Duration { return 0 }
	if g := s.shell.gateway; g != nil {
		endTraffic = g.Begin(ctx, witness{s}).End
	}

	started := time.Now()
	reply, err := s.ask(ctx, p)
	elapsed := time.Since(started)

	lost := endTraffic()
	made, gap := calls()
	if gap != "" {
		s.Gap(CallsSource, gap)
	}
	if len(reply.Answer) > MaxAnswer {
		reply.Answer, err = "", fmt.Errorf("the answer is longer than %d MiB", MaxAnswer>>20)
	}
	s.end(reply, elapsed, made)
	if cause := context.Cause(ctx); err != nil || !errors.Is(cause, errTimeout) {
		err = cmp.Or(cause, err)
	}
	return cmp.Or(s.blame(err, limit, lost), s.confirmed())
}

func (s *Stage) confirmed() error {
	describe := func(instruments []Instrument) (all []string) {
		for _, i := range instruments {
			all = append(all, fmt.Sprintf("%s (%.8s)", i.ID, digest(i.Configuration)))
		}
		return asSet(all)
	}
	if asked, applied := describe(s.Spec.Instruments), describe(s.turns[len(s.turns)-1].Applied); !slices.Equal(asked, applied) {
		return because(CauseHost, fmt.Errorf("the host was asked for the instrumentation %v, and confirmed %v", asked, applied))
	}
	return nil
}

func (s *Stage) ask(ctx context.Context, p Prompt) (_ Reply, err error) {
	defer guard(&err)
	return s.conversation.Turn(ctx, p)
}

func (s *Stage) begin(p Prompt, abort context.CancelCauseFunc) {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.number, s.abort = s.number+1, abort
	s.turn = &Turn{Prompt: p.Text, Skill: p.Skill, Gaps: map[Source]string{}, Observations: map[Source]json.RawMessage{}}
	t := &s.traffic
	t.requests, t.mainAsked, t.active, t.results, t.fault = 0, false, nil, nil, ""
	s.emit(Event{Type: PromptEvent, Text: p.Text})
}

func (s *Stage) end(reply Reply, elapsed time.Duration, calls []Call) {
	s.mu.Lock()
	defer s.mu.Unlock()
	turn := s.turn
	turn.Answer, turn.DurationMS, turn.Calls = reply.Answer, elapsed.Milliseconds(), calls
	for _, source := range HostSources() {
		if !slices.Contains(s.agent.Profile.Records, source) {
			s.gap(source, fmt.Sprintf("the host %s does not record it", s.Route.Host))
		}
	}
	for model, tokens := range reply.Usage {
		s.spend(model, model, tokens)
	}
	switch {
	case s.Script != nil:
		s.gap(UsageSource, "a scripted agent uses no model")
	case len(turn.Usage.Models) == 0:
		s.gap(UsageSource, "no token was counted")
	}
	if turn.Usage.Complete = turn.Gaps[UsageSource] == ""; turn.Usage.Complete {
		turn.Usage.CostUSD = cmp.Or(cost(turn.Usage.Models, s.shell.site.runner.Policy.Prices), reply.CostUSD)
	}
	s.turns, s.turn, s.abort = append(s.turns, *turn), nil, nil
}

// blame says whose fault it is that a turn ended with err. Running out of time
// is the agent's only if the model service took less than a tenth of that time
// by failing or stalling.
func (s *Stage) blame(err error, limit, lost time.Duration) error {
	failure, provider := errors.AsType[*gateway.Failure](err)
	switch {
	case err == nil && s.traffic.fault != "" && s.traffic.fault != gateway.Abandoned:
		return because(CauseProvider, fmt.Errorf("the agent finished, but its last model request had failed: %s", s.traffic.fault))
	case err == nil:
		return nil
	case s.folder.Err() != nil:
		return because(CauseMachine, fmt.Errorf("writing evidence: %w", s.folder.Err()))
	case provider && failure.Refusal:
		return because(CauseRefusal, err)
	case provider:
		return because(CauseProvider, err)
	case errors.Is(err, errTimeout) && lost > limit/10:
		return because(CauseProvider, fmt.Errorf("the turn reached its limit of %v, but the model service failed or stalled for %v", limit, lost.Round(time.Millisecond)))
	case errors.Is(err, errTimeout):
		return because(CauseTimeout, fmt.Errorf("%w after %v", err, limit))
	case errors.Is(err, ErrRefused):
		return because(CauseRefusal, err)
	case s.traffic.fault != "":
		return because(CauseProvider, fmt.Errorf("%w (the model service: %s)", err, s.traffic.fault))
	}
	return because(CauseHost, err)
}
