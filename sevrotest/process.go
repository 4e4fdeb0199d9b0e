package sevrotest

import (
	"cmp"
	"context"
	"errors"
	"flag"
	"fmt"
	"os"
	"path/filepath"
	"runtime"
	"slices"
	"sync"
	"sync/atomic"
	"time"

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
	evidence *evidence.Writer
	replay   evidence.Run
	secrets  evidence.Secrets
	slots    *evidence.Slots

	mu        sync.Mutex
	baselines map[string]*engine.Baseline // by revision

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
	p := &process{baselines: map[string]*engine.Baseline{}}
	p.ctx, p.stop = context.WithCancelCause(context.Background())
	consults := s.judge != nil || s.reviewer != nil
	config := engine.Config{
		Project: s.project, Results: s.results, Policy: s.policy, Sandbox: sandbox.Kind(s.sandbox),
		Live: s.live() || consults, Diagnostics: s.diagnostics, JudgeLimit: cmp.Or(s.judgeLimit, 5*time.Minute),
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

	if config.Jobs = cmp.Or(s.jobs, runtime.NumCPU()); s.jobs == 0 && s.live() {
		config.Jobs = 4
	}
	p.secrets = evidence.Secrets{}.Add(config.Secrets...)
	if err := cmp.Or(s.checkPrices(p.agents, config.Judge, config.Reviewer), s.findRuns(p)); err != nil {
		return nil, err
	}
	results, counting := s.counting()
	if !counting {
		results = s.results
	}
	var err error
	if p.evidence, err = evidence.Join(results, s.run, config.Live && !s.dry); err != nil {
		return nil, fmt.Errorf("the results folder: %w", err)
	}
	// A budget is each shard's own, since shards need not share a disk.
	config.Ledger = engine.NewLedger(filepath.Join(p.evidence.Dir, fmt.Sprintf("spend-%d.jsonl", s.shard)), p.evidence.Call(), s.budget, s.policy.Prices)
	p.slots = p.evidence.Slots(config.Jobs)
	p.runner, err = engine.NewRunner(p.ctx, config)
	return p, err
}

// checkPrices refuses a budget in dollars that could not be kept. A program's
// models are not known until it asks for them, so its requests are checked then.
func (s *settings) checkPrices(agents []engine.Agent, more ...*engine.Agent) (err error) {
	for _, agent := range more {
		if agent != nil {
			agents = append(slices.Clip(agents), *agent)
		}
	}
	for _, agent := range agents {
		if agent.Profile.Paid && (agent.Route.Host != "exec" || len(s.policy.Prices) == 0) {
			err = cmp.Or(err, s.budget.Counts(agent.Route.Model, s.policy.Prices))
		}
	}
	return err
}

func (s *settings) findRuns(p *process) (err error) {
	if s.replay != "" {
		if p.replay, err = s.findLive(s.replay); err == nil && p.replay.Name == s.run {
			err = errors.New("a replay leaves its run as it is: give SEVRO_RUN another name")
		}
	}
	if s.resume != "" {
		var run evidence.Run
		run, err = s.findLive(s.resume)
		if s.run = run.Name; err == nil && filepath.Dir(run.Dir) != s.results {
			err = fmt.Errorf("to resume %s, set SEVRO_RESULTS to the folder that holds it", run.Dir)
		}
	}
	return err
}

func (s *settings) findLive(name string) (evidence.Run, error) {
	run, err := evidence.Find(s.results, name, evidence.IsLive)
	if err != nil && name == evidence.Latest {
		err = fmt.Errorf("%s has no run of a real agent yet; scripted agents are free, and are simply run again", s.results)
	}
	return run, err
}

func (p *process) baseline(project, rev string) (b *engine.Baseline, err error) {
	p.mu.Lock()
	defer p.mu.Unlock()
	if b = p.baselines[rev]; b == nil {
		b, err = engine.NewBaseline(p.ctx, project, rev)
		p.baselines[rev] = b
	}
	return b, err
}

// uncache keeps this test binary's result out of Go's test cache, which cannot
// see what agents and sandboxed commands read. The go command caches no result
// whose log of inputs is missing.
func uncache() {
	if log := flag.Lookup("test.testlogfile"); log != nil && log.Value.String() != "" {
		_ = os.Remove(log.Value.String()) // an earlier eval may have done it
	}
}
