package engine

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"path/filepath"
	"runtime/debug"
	"slices"
	"time"

	"github.com/sevro-go/sevro/engine/evidence"
	"github.com/sevro-go/sevro/engine/gateway"
	"github.com/sevro-go/sevro/engine/text"
)

// A TrialPlan says which trial to run, and where its evidence goes.
type TrialPlan struct {
	Agent    Agent
	Number   int
	Dir      string
	Identity Identity
	// Objects, if set, is where to store what a replay needs.
	Objects string
	// Replay, if set, is graded again in place of running the agent.
	Replay *Kept
	// Baseline, if not nil, is mounted in place of the case's mounts.
	Baseline []Mount
	// Lift asks for the verdict without used-skill lines too.
	Lift bool
	// Body, if set, is run in place of the case's.
	Body func(*Trial)
	// Progress, if set, hears of each stage that the trial enters.
	Progress func(stage string)
	// Keep says whether the workspace is worth a look.
	Keep func(Record) bool
	// Dry prepares the trial, and starts no agent.
	Dry bool
	// Frugal leaves out the review, and the judge once a check has failed.
	Frugal bool
}

// Run takes one trial through its life. The record says how it went, whatever
// went wrong; an error besides means that no other trial would fare better.
func (p *Prepared) Run(ctx context.Context, plan TrialPlan) (Record, error) {
	t := p.newTrial(ctx, plan)
	defer t.cleanUp()
	t.step(t.admit)
	t.step(t.prepare)
	t.step(t.runBody)
	t.step(t.askJudge)
	t.step(t.requireEvidence)
	t.settle()
	t.review()
	t.store()
	if failure, ok := errors.AsType[*gateway.Failure](t.stopped); ok && failure.Lasting {
		return t.record, failure
	}
	return t.record, t.lasting
}

func (p *Prepared) newTrial(ctx context.Context, plan TrialPlan) *Trial {
	r := p.runner
	t := &Trial{ctx: ctx, c: p, spec: p.Spec, plan: plan, folder: evidence.NewFolder(plan.Dir, r.secrets)}
	if plan.Baseline != nil {
		t.spec.Mounts = plan.Baseline
	}
	t.record = Record{
		Format: evidence.Format, Case: p.Name, Trial: plan.Number, Route: plan.Agent.Route.String(), Scripted: plan.Agent.Script != nil,
		Version: plan.Agent.Profile.Version, Sandbox: string(r.sandbox.Kind()), Started: time.Now(), Checks: []CheckRecord{}, Turns: []Turn{},
		Identity: plan.Identity, Instruments: p.Spec.Instruments, Notes: slices.Clip(p.Notes),
	}
	if kept := plan.Replay; kept != nil {
		t.record.ReplayOf, t.record.Version = cmp.Or(kept.ReplayOf, kept.Run.Name), kept.Version
	}
	for _, cache := range r.Policy.Runtime.Shared {
		t.record.SharedCaches = append(t.record.SharedCaches, cache.Target)
	}
	return t
}

// step does the next part of a trial, unless the trial has stopped.
func (t *Trial) step(do func() error) {
	if t.Err() == nil {
		t.stop(CauseMachine, do())
	}
}

func (t *Trial) enter(stage string) {
	if t.plan.Progress != nil {
		t.plan.Progress(stage)
	}
}

func (t *Trial) admit() (err error) {
	if ledger := t.c.runner.Ledger; ledger != nil && t.plan.Replay == nil && (t.plan.Agent.Profile.Paid || ledger.budget.Amount > 0) {
		err = ledger.begin(t.plan.Dir)
		t.admitted = err == nil
	}
	return err
}

func (t *Trial) prepare() error {
	if err := t.folder.Err(); err != nil {
		return fmt.Errorf("writing evidence: %w", err)
	}
	t.enter("set-up")
	template := t.c.template
	err := template.build(t.ctx, t.spec.Fixture)
	if err == nil {
		t.site, err = t.c.runner.newSite(template.scratch.Dir)
	}
	if err != nil {
		return err
	}
	if !t.plan.Dry {
		t.site.goCache = t.c.goCache()
	}
	t.stage = newStage(t.plan.Agent, t.spec, t.site.newShell(agentRole, "agent", homeDir), t.folder, "")
	t.stage.Trial = t.plan.Number
	t.work = &workspace{site: t.site, git: t.stage.shell, known: template.state}
	files := template.files
	if t.plan.Replay != nil {
		files = files.Dated(beforeAnyRun)
	}
	t.stored.work, t.replayed.work = files, files
	t.work.now, err = files.Write(t.work.dir(), nil)
	return cmp.Or(err, t.c.Spec.Home.Write(t.site.path(homeDir)))
}

func (t *Trial) runBody() (err error) {
	defer func() {
		if p := recover(); p != nil {
			t.Break(fmt.Errorf("panic: %v\n%s", p, debug.Stack()))
		}
	}()
	body := t.plan.Body
	if body == nil {
		body = t.c.Body
	}
	if body(t); t.Turns() == 0 {
		return because(CauseSetup, errors.New("the case gives the agent no turn"))
	}
	return nil
}

func (t *Trial) requireEvidence() error {
	for _, source := range t.c.Requires {
		if gap := t.newEvidence(nil).Gap(source); gap != "" && t.plan.Agent.Script == nil {
			return because(CauseEvidence, fmt.Errorf("the case requires the evidence %q: %s", source, gap))
		}
	}
	return nil
}

// settle completes the record, verdict included.
func (t *Trial) settle() {
	r := &t.record
	var unaided []CheckRecord
	for _, g := range t.groups {
		if check, ok := g.record(g.lines); ok && g.observed {
			r.Observed = append(r.Observed, check)
		} else if ok {
			r.Checks = append(r.Checks, check)
		}
		if check, ok := g.record(slices.DeleteFunc(slices.Clone(g.lines), (*line).onSkill)); ok && !g.observed {
			unaided = append(unaided, check)
		}
	}
	if t.Turns() > 0 {
		r.Turns, r.Usage, r.Skills = t.stage.turns, totalUsage(t.stage.turns), t.newEvidence(nil).skills()
	}
	if t.conclude(); r.Scripted && r.Verdict == VerdictFailed {
		r.Notes = append(r.Notes, t.failedSteps()...)
	}
	if t.plan.Lift {
		without := *r
		without.Checks = unaided
		without.conclude(t.c.Policy)
		r.Unaided = without.Verdict
	}
}

// failedSteps may explain why a scripted agent, which goes on after one, did not pass.
func (t *Trial) failedSteps() (notes []string) {
	for event := range evidence.Lines[Event](t.folder, transcriptFile) {
		if event.Failed {
			notes = append(notes, fmt.Sprintf("a step failed: %s %s%s", event.Tool, text.Head(event.Input, 200), text.Quote(text.Tail(event.Result, 500))))
		}
	}
	return notes
}

func (t *Trial) conclude() {
	r := &t.record
	if t.stopped != nil {
		r.Cause, r.Reason = t.cause(), t.stopped.Error()
	}
	switch {
	case r.Cause == CauseCancelled:
		r.Execution = ExecutionCancelled
	case t.Turns() == 0:
		r.Execution = ExecutionNotRun
	case r.Cause == "" || r.Cause == CauseEvidence || r.Cause == CauseGrading:
		r.Execution = ExecutionCompleted
	default:
		r.Execution = ExecutionFailed
	}
	if r.conclude(t.c.Policy); r.Reason == "" && r.Grading == GradingNotRequested {
		r.Reason = "nothing was asserted"
	}
}

// store writes the evidence. A trial whose evidence is lost is not assessed.
func (t *Trial) store() {
	r := &t.record
	if t.Turns() > 0 {
		t.keepWork()
	}
	lose := func(err error) {
		r.Cause, r.Reason, r.Grading, r.Verdict = CauseMachine, "writing evidence: "+err.Error(), GradingError, VerdictNotAssessed
		r.Unaided = ""
	}
	var err error
	if r.Files, err = t.folder.Close(t.plan.Agent.Profile.Paid); err != nil {
		lose(err)
	}
	r.DurationMS = time.Since(r.Started).Milliseconds()
	if *r, err = evidence.Redacted(t.c.runner.secrets, *r); err == nil {
		err = evidence.WriteJSON(filepath.Join(t.plan.Dir, RecordFile), r)
	}
	if err != nil {
		lose(err)
	}
}

func (t *Trial) cleanUp() {
	if t.admitted {
		t.c.runner.Ledger.end(t.plan.Dir)
	}
	if t.site != nil {
		t.c.busy.Go(t.site.close)
	}
}
