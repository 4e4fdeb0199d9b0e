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
)

// A Trial is one run of a case, as its body sees it. Its methods must not be
// called concurrently. Once it has stopped, they do nothing.
type Trial struct {
	ctx    context.Context
	c      *Prepared
	plan   TrialPlan
	folder *evidence.Folder
	record Record

	site   *site
	work   *workspace
	stage  *Stage
	setup  *Shell
	checks *Shell

	setupTime time.Duration // spent since the last turn
	noted     int           // the turn that the checks' notes are of
	groups    []*Group
	skills    map[int][]SkillEvidence // by first turn; for the present last turn

	stopped error
	lasting error // a judge's failure that should stop the run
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
	p.Skill = skill.Name
	return cmp.Or(err, t.plan.Agent.Accepts(&Case{Invokes: true}))
}

// finishSetup gives the checks their copy of what set-up left, and the agent its mounts.
func (t *Trial) finishSetup() error {
	if err := t.copyHome(); err != nil {
		return err
	}
	if err := t.work.mount(t.c.Spec.Mounts, cmp.Or(t.plan.Agent.Profile.SkillDir, DefaultSkillDir)); err != nil {
		return because(CauseSetup, err)
	}
	notes, err := t.stage.equip()
	if t.record.Notes = notes; err != nil {
		return err
	}
	if t.c.runner.Dry {
		return because(CauseDry, errors.New("dry run: no agent was started"))
	}
	return because(CauseHost, t.stage.open(t.ctx))
}

// DefaultSkillDir is where skills are mounted for a host that names no place.
const DefaultSkillDir = ".agents/skills"

func (t *Trial) turn(p Prompt) error {
	if err := cmp.Or(t.leaveShells(), t.work.beginTurn(t.ctx)); err != nil {
		return err
	}
	t.setupTime, t.skills, t.stage.Path = 0, nil, t.stage.shell.env["PATH"]
	played := t.Turns()
	err := t.stage.play(t.ctx, p)
	if t.Turns() == played {
		return err
	}
	turn := &t.stage.turns[played]
	head, saveErr := t.work.endTurn(t.ctx)
	if turn.Head = head; err == nil && saveErr == nil && p.Skill != "" && !turn.Dispatched {
		return because(CauseEvidence, fmt.Errorf("there is no proof that %s dispatched the skill %s", t.Route().Host, p.Skill))
	}
	return cmp.Or(err, saveErr)
}
