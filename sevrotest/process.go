package sevrotest

import (
	"cmp"
	"context"
	"errors"
	"flag"
	"fmt"
	"os"
	"runtime"
	"sync"
	"sync/atomic"

	"github.com/sevro-go/sevro/engine"
	"github.com/sevro-go/sevro/engine/evidence"
	"github.com/sevro-go/sevro/engine/sandbox"
	"github.com/sevro-go/sevro/hosts"
)

// A process is what all the evals of one test binary share.
type process struct {
	runner   *engine.Runner
	agents   []engine.Agent // by route
	scripted engine.Agent
	evidence *evidence.Run
	secrets  evidence.Secrets
	slots    chan struct{}

	ctx     context.Context // ends when the run is stopped
	stop    context.CancelCauseFunc
	blamed  atomic.Bool  // the reason for the stop has been shown
	longest atomic.Int64 // milliseconds, of any paid trial so far
}

var processes = struct {
	sync.Mutex
	start map[string]func() (*process, error)
}{start: map[string]func() (*process, error){}}

// process is made once, unless a test changes the settings.
func (s *settings) process() (*process, error) {
	processes.Lock()
	start := processes.start[s.key]
	if start == nil {
		start = sync.OnceValues(s.newProcess)
		processes.start[s.key] = start
	}
	processes.Unlock()
	return start()
}

func (s *settings) newProcess() (*process, error) {
	p := new(process)
	p.ctx, p.stop = context.WithCancelCause(context.Background())
	consults := s.judge != nil || s.reviewer != nil
	config := engine.Config{
		Project: s.project, Results: s.results, Policy: s.policy, Sandbox: sandbox.Kind(s.sandbox),
		Live: s.live() || consults, Dry: s.dry, Diagnostics: s.diagnostics,
	}
	var errs []error
	describe := func(route *engine.Route, host engine.Host) *engine.Agent {
		if route == nil {
			return nil
		}
		if host == nil {
			host = s.newHost(*route)
		}
		profile, err := host.Describe(p.ctx, *route)
		if err != nil && (!s.dry || !errors.Is(err, engine.ErrNoCredentials)) {
			errs = append(errs, fmt.Errorf("%s: %w", route, err))
		}
		config.Secrets = append(config.Secrets, profile.Secrets...)
		return &engine.Agent{Route: *route, Host: host, Profile: profile}
	}
	for _, route := range s.routes {
		p.agents = append(p.agents, *describe(&route, nil))
	}
	p.scripted = *describe(&engine.Route{Host: scriptedHost}, hosts.Scripted())
	config.Judge, config.Reviewer = describe(s.judge, nil), describe(s.reviewer, nil)
	if err := errors.Join(errs...); err != nil {
		return nil, err
	}

	jobs := runtime.NumCPU()
	if s.live() {
		jobs = 4
	}
	p.slots, p.secrets = make(chan struct{}, cmp.Or(s.jobs, jobs)), evidence.Secrets{}.Add(config.Secrets...)
	var err error
	if p.evidence, err = evidence.OpenRun(s.results, config.Live && !s.dry); err != nil {
		return nil, fmt.Errorf("the results folder: %w", err)
	}
	p.runner, err = engine.NewRunner(p.ctx, config)
	return p, err
}

// uncache keeps this test binary's result out of Go's test cache, which cannot
// see what agents and sandboxed commands read. The go command caches no result
// whose log of inputs is missing.
func uncache() {
	if log := flag.Lookup("test.testlogfile"); log != nil && log.Value.String() != "" {
		_ = os.Remove(log.Value.String()) // an earlier eval may have done it
	}
}
