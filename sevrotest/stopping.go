package sevrotest

import (
	"context"
	"errors"
	"fmt"
	"os"
	"os/signal"
	"syscall"
	"time"

	"github.com/sevro-go/sevro/engine"
)

const deadlineAdvice = "go test's time limit is near: run with -timeout 0"

// watch stops the run on a signal, and shortly before go test's deadline, at
// which the binary would panic with its trials unrecorded. A second signal kills.
func (s *suite) watch() (unwatch func()) {
	signals := make(chan os.Signal, 1)
	signal.Notify(signals, os.Interrupt, syscall.SIGTERM, syscall.SIGHUP)
	done := make(chan struct{})
	go func() {
		defer close(done)
		if sig, ok := <-signals; ok {
			s.proc.stop(fmt.Errorf("the run was stopped by a signal (%v)", sig))
			signal.Stop(signals)
		}
	}()
	stopTimer := func() bool { return false }
	if deadline, ok := s.t.Deadline(); ok {
		s.cutoff = deadline.Add(-min(time.Until(deadline)/5, 15*time.Second))
		stopTimer = time.AfterFunc(time.Until(s.cutoff), func() { s.proc.stop(errors.New(deadlineAdvice)) }).Stop
	}
	return func() {
		stopTimer()
		signal.Stop(signals)
		close(signals)
		<-done
	}
}

// trialContext is already over for a trial that should not start.
func (s *suite) trialContext(c *engine.Case, agent engine.Agent) context.Context {
	p := s.proc
	if why := p.evidence.Halted(); why != "" {
		p.stop(errors.New(why))
	}
	if s.cutoff.IsZero() || !agent.Profile.Paid || s.dry {
		return p.ctx
	}
	likely := time.Duration(p.longest.Load()) * time.Millisecond
	if likely == 0 {
		likely = min(time.Minute, c.Spec.TurnLimit())
	}
	if time.Until(s.cutoff) > likely {
		return p.ctx
	}
	s.cutShort.Store(new("some trials were not started, since " + deadlineAdvice))
	ctx, cancel := context.WithCancelCause(p.ctx)
	cancel(errors.New("not started, since it was unlikely to finish: " + deadlineAdvice))
	return ctx
}

// took notes how long a paid trial lasted.
func (p *process) took(r engine.Record) {
	for old := p.longest.Load(); r.DurationMS > old && !p.longest.CompareAndSwap(old, r.DurationMS); {
		old = p.longest.Load()
	}
}

var errHalted = errors.New("the run was stopped, since no trial could succeed")

// halt stops the run for a fault that every trial would meet. It reports
// whether the caller is the first, and so the one to show it.
func (p *process) halt(why error) (first bool) {
	if first = p.blamed.CompareAndSwap(false, true); first {
		p.stop(errHalted)
		p.evidence.Halt(errHalted.Error() + ": " + string(p.secrets.Redact([]byte(why.Error()))))
	}
	return first
}
