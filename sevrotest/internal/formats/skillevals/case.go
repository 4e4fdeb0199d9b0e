package skillevals

import (
	"cmp"
	"errors"
	"fmt"
	"regexp"
	"slices"
	"strings"
	"time"

	"github.com/tidwall/gjson"

	"github.com/sevro-go/sevro/engine"
	"github.com/sevro-go/sevro/graders"
	"github.com/sevro-go/sevro/sevrotest/internal/formats"
)

var promptKeys = []string{"prompt", "query", "question", "task", "user_prompt", "user_request", "user_message", "user_input", "input", "request"}

const promptFileKey = "prompt_file"

// An eval is one case as it is read.
type eval struct {
	engine.Case
	*file
	value formats.Value
	label string
	size  int64 // of its inputs
	turns []turn
	skill []formats.Check // on which skills were used
}

type turn struct {
	prompt string
	checks []formats.Check
}

// checksWork reports whether a check is about more than the skill's use.
func (t turn) checksWork() bool {
	return slices.ContainsFunc(t.checks, func(c formats.Check) bool { return !c.Lines[0].OnSkill })
}

func (f *file) readCase(v formats.Value) *eval {
	e := &eval{file: f, value: v, Case: engine.Case{Unscripted: true, Notes: slices.Clone(f.notes), Grading: []string{v.Compact()}}}
	e.Spec = engine.Spec{Mounts: []engine.Mount{f.mount}}
	listed := formats.Fold(v.Key)
	if category := formats.Fold(v.Get("category").Str); strings.HasSuffix(category, "trigger") {
		listed = category
	}
	triggers := listed == "shouldtrigger" || listed == "shouldnottrigger"
	if v.Type == gjson.String && triggers {
		e.turns = []turn{{prompt: v.Required().Text()}}
		e.expectUse(v, f.skill.Name, listed == "shouldtrigger")
		return e
	}
	o := v.Fields()
	e.label = label(o)
	if seconds := o.Take("timeout_seconds"); seconds.Given() {
		e.Spec.Timeout = time.Duration(seconds.Whole(24*60*60)) * time.Second
	}
	if e.readSkillUse(o); triggers && len(e.skill) == 0 {
		e.expectUse(v, f.skill.Name, listed == "shouldtrigger")
	}
	inputs := e.readInputs(o)
	e.readTurns(o)
	if len(e.turns) > 0 {
		e.turns[0].prompt = e.place(inputs, e.turns[0].prompt)
	}
	return e
}

func label(o *formats.Object) string {
	id, name := o.Take("id", "eval_id", "case_id").String(), o.Take("name", "eval_name", "slug").String()
	if id != "" && name != "" && strings.Trim(id, "0123456789") == "" {
		return id + "-" + name
	}
	return cmp.Or(id, name)
}

// readTurns reads what is left of a case: its prompt or prompts, and what is asserted after each.
func (e *eval) readTurns(o *formats.Object) {
	turns := o.Take("turns")
	if file := o.Take(promptFileKey); !file.Empty() {
		e.turns = append(e.turns, turn{prompt: e.promptFile(file)})
	} else if prompt := o.Take(promptKeys...); prompt.Given() || !turns.Given() {
		e.turns = append(e.turns, turn{prompt: prompt.Required().Text()})
		o.Rest = slices.DeleteFunc(o.Rest, func(v formats.Value) bool { return v.Raw == prompt.Raw })
	}
	for _, v := range turns.List() {
		if !v.IsObject() {
			e.turns = append(e.turns, turn{prompt: v.Required().Text()})
			continue
		}
		one := v.Fields()
		if role := one.Take("role"); role.Given() && role.Str != "user" {
			role.Problem("only the user's turns can be given")
		}
		e.turns = append(e.turns, turn{prompt: one.Take(append([]string{"content", "user"}, promptKeys...)...).Required().Text()})
		e.readExpectations(one)
	}
	if len(e.turns) == 0 {
		turns.Problem("there is no turn")
		return
	}
	for _, heading := range []string{"Context", "Input"} {
		if more := o.Take(heading); !more.Empty() {
			e.turns[0].prompt += "\n\n" + heading + ": " + plain(more)
		}
	}
	e.readExpectations(o)
}

// readSkillUse reads the fields that say which skill is to be used, and which not.
func (e *eval) readSkillUse(o *formats.Object) {
	own := e.file.skill.Name
	should, expected := o.Take("should_trigger", "should_activate", "expected_trigger"), o.Take("expected_skill", "expected_activation")
	switch {
	case should.Given():
		e.expectUse(should, own, should.Flag())
	case expected.IsBool():
		e.expectUse(expected, own, expected.Bool())
	case expected.Exists() && !e.isOwn(expected.Text()):
		e.expectUse(expected, own, false)
	case expected.Exists():
		e.expectUse(expected, own, true)
	}
	if other := expected.Str; other != "" && !e.isOwn(other) && !strings.EqualFold(other, "none") {
		e.expectOther(expected, true)
	}
	for _, v := range o.Take("must_not_activate").List() {
		if !e.isOwn(v.Text()) {
			e.expectOther(v, false)
		} else if len(e.skill) == 0 {
			e.expectUse(v, own, false)
		}
	}
}

func (e *eval) isOwn(name string) bool {
	name = withoutPlugin(name)
	return strings.EqualFold(name, e.file.skill.Name) || strings.EqualFold(name, e.file.skill.Declared)
}

// expectOther mounts a competing skill, in every arm.
func (e *eval) expectOther(v formats.Value, used bool) {
	dir, err := e.skills.named(ancestors(e.path), v.Str)
	if dir == "" || err != nil {
		e.Notes = append(e.Notes, fmt.Sprintf("%s: the skill %q was not found, so its use is not checked", v.At(), v.Str))
		return
	}
	m, skill, _ := e.skills.load(dir) // named has loaded it
	if m.Keep = true; !slices.ContainsFunc(e.Spec.Mounts, func(have engine.Mount) bool { return have.Name == m.Name }) {
		e.Spec.Mounts = append(e.Spec.Mounts, m)
	}
	e.expectUse(v, skill.Name, used)
}

// expectUse counts a part of a skill as its use: an agent that reads the first page has chosen it.
func (e *eval) expectUse(v formats.Value, skill string, used bool) {
	c := formats.Check{Name: skill + " was used", At: v.At(), Lines: []engine.Check{graders.UsedSkill(skill, graders.Partial)}}
	if !used {
		c.Name, c.Lines[0] = skill+" was not used", graders.Not(c.Lines[0])
	}
	e.skill = append(e.skill, c)
}

// The shares of a query's trials that must pass: a skill triggers if it does so in half of them or more.
var half, overHalf = share("1/2"), share("0.501")

func share(s string) engine.Threshold {
	t, _ := engine.ParseThreshold(s) // the two above are good
	return t
}

func (e *eval) entry() formats.Entry {
	asserts := slices.ContainsFunc(e.turns, func(t turn) bool { return len(t.checks) > 0 })
	switch {
	case asserts:
		e.SkillsOnly = !slices.ContainsFunc(e.turns, turn.checksWork)
	case len(e.skill) == 0:
		e.Notes = append(e.Notes, e.value.At()+": the case asserts nothing, so it can have no verdict")
	default:
		e.SkillsOnly = true
		if e.Threshold = half; e.skill[0].Lines[0].Negated {
			e.Threshold = overHalf
		}
	}
	errs := []error{e.value.Err()}
	for _, t := range e.turns {
		e.Prompts = append(e.Prompts, t.prompt)
		for _, c := range t.checks {
			e.Judged, errs = e.Judged || c.Judged(), append(errs, c.Validate(&e.Spec))
		}
	}
	if err := e.Validate(); err != nil {
		errs = append(errs, fmt.Errorf("%s: %w", e.value.At(), err))
	}
	broken := errors.Join(errs...)
	return formats.Entry{Name: e.Name, For: func(agent engine.Agent) (*engine.Case, error) {
		c := e.Case
		c.Body = func(t *engine.Trial) { e.play(t, agent.Profile.Invokes) }
		return &c, broken
	}}
}

func (e *eval) play(t *engine.Trial, invokes bool) {
	for i, turn := range e.turns {
		prompt := engine.Prompt{Text: turn.prompt}
		if invokes {
			prompt = e.invocation(turn.prompt, i == 0)
		}
		if _, err := t.Agent(prompt); err != nil {
			return
		}
		for _, c := range turn.checks {
			c.Run(t)
		}
	}
	for _, c := range e.skill {
		c.Run(t)
	}
}

var command = regexp.MustCompile(`(?s)^\s*[/$]([\w.:-]+)(?:\s+(.*))?$`)

// invocation has each host invoke the skill in its own syntax, where the prompt
// starts with one host's, or where the agent could not choose the skill itself.
func (e *eval) invocation(prompt string, first bool) engine.Prompt {
	if m := command.FindStringSubmatch(prompt); m != nil && e.isOwn(m[1]) {
		return engine.Prompt{Skill: e.file.skill.Name, Text: m[2]}
	}
	if first && e.file.skill.Manual && len(e.skill) == 0 {
		return engine.Prompt{Skill: e.file.skill.Name, Text: prompt}
	}
	return engine.Prompt{Text: prompt}
}
