package engine

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"math"
	"strings"
	"time"

	"github.com/sevro-go/sevro/engine/evidence"
	"github.com/sevro-go/sevro/engine/internal/tree"
)

// A Trial is one run of a case, as its body sees it. Its methods must not be
// called concurrently. Once it has stopped, they do nothing.
type Trial struct {
	ctx    context.Context
	c      *Prepared
	plan   TrialPlan
	folder *evidence.Folder
	record Record

	spec   Spec // the case's, with a baseline's mounts
	site   *site
	work   *workspace
	stage  *Stage
	setup  *Shell
	checks *Shell

	setupTime time.Duration // spent since the last turn
	noted     int           // the turn that the checks' notes are of
	groups    []*Group
	judge     *consultant
	skills    map[int][]SkillEvidence // by first turn; for the present last turn

	given            []string // what set-up has run since the last turn
	stored, replayed history

	admitted bool // by the ledger
	stopped  error
	lasting  error // a fault that should stop the run
}

// Context ends when the run is stopped.
func (t *Trial) Context() context.Context { return t.ctx }

// Route returns the agent's route.
func (t *Trial) Route() Route { return t.plan.Agent.Route }

// Scratch returns a folder that no sandbox can see, and that goes with the trial.
func (t *Trial) Scratch() string { return t.site.root }

// Turns returns how many turns have been played.
func (t *Trial) Turns() int {
	if t.stage == nil {
		return 0
	}
	return len(t.stage.turns)
}

// Err returns why the trial has stopped, or nil.
func (t *Trial) Err() error {
	t.stop(CauseCancelled, context.Cause(t.ctx))
	return t.stopped
}

// stop keeps the first error. One that comes while the run is being stopped is put down to that.
func (t *Trial) stop(cause Cause, err error) {
	if t.stopped != nil || err == nil {
		return
	}
	if t.stopped = because(cause, err); t.ctx.Err() != nil {
		t.stopped = &stop{CauseCancelled, context.Cause(t.ctx)}
	}
}

// Skip ends a trial that has had no turn. After a turn it is a grading error.
func (t *Trial) Skip(why string) {
	if t.Turns() > 0 {
		t.Break(fmt.Errorf("skipped after a turn: %s", why))
	}
	t.stop(CauseSkipped, errors.New(why))
}

// Break ends the trial for a fault in the case's own code. Earlier failures stand.
func (t *Trial) Break(err error) {
	if t.Turns() > 0 {
		t.stop(CauseGrading, err)
	}
	t.stop(CauseSetup, fmt.Errorf("set-up: %w", err))
}

// Halt is Break for a fault that every trial would meet. It stops the run.
func (t *Trial) Halt(err error) {
	t.lasting = err
	t.Break(err)
}

// Metric records a number. NaN and the infinities stand for "not measured".
func (t *Trial) Metric(name string, value float64, unit string) {
	m := Metric{Name: name, Unit: unit}
	if !math.IsNaN(value) && !math.IsInf(value, 0) {
		m.Value = &value
	}
	t.record.Metrics = append(t.record.Metrics, m)
}

// Agent plays one turn. An error means that the trial has stopped.
func (t *Trial) Agent(p Prompt) (Turn, error) {
	t.step(func() error { return because(CauseSetup, t.resolve(&p)) })
	t.step(t.work.forAgent)
	if t.Turns() == 0 {
		t.step(t.finishSetup)
	}
	t.step(func() error { return t.turn(p) })
	if t.Err() != nil {
		return Turn{}, t.Err()
	}
	return t.stage.turns[t.Turns()-1], nil
}

func (t *Trial) resolve(p *Prompt) error {
	if p.Skill == "" {
		if strings.TrimSpace(p.Text) == "" {
			return errors.New("the prompt is empty")
		}
		return nil
	}
	skill, err := t.c.Spec.Skill(p.Skill)
	if _, absent := t.spec.Skill(skill.Name); err == nil && absent != nil { // a baseline without the skill
		p.Skill, p.Text = "", cmp.Or(p.Text, skill.Description)
		return nil //nolint:nilerr // the plain prompt stands in
	}
	if p.Skill = skill.Name; t.plan.Replay != nil {
		return err
	}
	return cmp.Or(err, t.plan.Agent.Accepts(&Case{Invokes: true}))
}

// finishSetup gives the checks their copy of what set-up left, and the agent its mounts.
func (t *Trial) finishSetup() error {
	if err := t.copyHome(); err != nil {
		return err
	}
	if t.plan.Replay != nil {
		return t.openReplay()
	}
	if err := t.work.mount(t.spec.Mounts, cmp.Or(t.plan.Agent.Profile.SkillDir, DefaultSkillDir), t.spec.Late); err != nil {
		return because(CauseSetup, err)
	}
	notes, err := t.stage.equip()
	if t.record.Notes = append(t.record.Notes, notes...); err != nil {
		return err
	}
	if t.plan.Dry {
		return because(CauseDry, errors.New("dry run: no agent was started"))
	}
	return because(CauseHost, t.stage.open(t.ctx))
}

// DefaultSkillDir is where skills are mounted for a host that names no place.
const DefaultSkillDir = ".agents/skills"

func (t *Trial) turn(p Prompt) error {
	n, given := t.Turns()+1, t.takeGiven(p)
	play := func() error { return t.stage.play(t.ctx, p) }
	err := t.leaveShells()
	if t.plan.Replay != nil {
		if err := cmp.Or(err, t.admitReplay(given)); err != nil {
			return err
		}
		play, err = t.replayTurn, t.restore(n, false)
	}
	if err = cmp.Or(err, t.work.beginTurn(t.ctx)); err == nil {
		err = t.keepState(n, false)
	}
	if err != nil {
		return err
	}
	t.setupTime, t.skills, t.stage.Path = 0, nil, t.stage.shell.env["PATH"]
	t.enter(fmt.Sprint("turn ", n))
	defer t.enter("checks")
	if t.stop(CauseHost, play()); t.Turns() < n {
		return nil
	}
	turn := &t.stage.turns[n-1]
	turn.Given = given
	if turn.Head, err = t.work.endTurn(t.ctx); err == nil && t.stopped == nil && t.wasEmpty(turn) {
		t.stop(CauseProvider, errors.New("the model's replies were empty: it said and did nothing, so there is nothing to grade"))
	}
	if err == nil && t.stopped == nil {
		err = t.keepState(n, true)
	}
	if t.stop(CauseMachine, err); t.stopped != nil {
		turn.Cause, turn.Reason = t.cause(), t.stopped.Error()
	} else if p.Skill != "" && !turn.Dispatched {
		return because(CauseEvidence, fmt.Errorf("there is no proof that %s dispatched the skill %s", t.Route().Host, p.Skill))
	}
	return nil
}

// wasEmpty tells a dead model, which would pass every negative check, from an agent that finished without a word.
func (t *Trial) wasEmpty(turn *Turn) bool {
	traffic, work := t.stage.Traffic(), t.work.turns[len(t.work.turns)-1]
	return t.plan.Agent.Script == nil && traffic.Requests > 0 && len(traffic.Results) == 0 && strings.TrimSpace(turn.Answer) == "" &&
		len(turn.Calls) == 0 && len(tree.Changed(work.before.files, work.after.files)) == 0
}

// takeGiven sums what a Go eval has given the agent for this turn, which its identity cannot know.
func (t *Trial) takeGiven(p Prompt) string {
	lines := t.given
	if t.given = nil; !t.c.Opaque {
		return ""
	}
	return digest([]string{p.Skill, p.Text, digest(lines), digest(t.spec.reads(lines))})
}

func (t *Trial) cause() Cause {
	if s, ok := errors.AsType[*stop](t.stopped); ok {
		return s.cause
	}
	return ""
}
