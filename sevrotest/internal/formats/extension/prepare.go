package extension

import (
	"cmp"
	"encoding/json"
	"errors"
	"fmt"
	"path"
	"slices"
	"strings"

	"github.com/sevro-go/sevro/engine"
	"github.com/sevro-go/sevro/graders"
	"github.com/sevro-go/sevro/sevrotest/internal/formats"
	"github.com/sevro-go/sevro/sevrotest/internal/formats/jsoncases"
)

// A prepared is one case, ready for one agent.
type prepared struct {
	*session
	*jsoncases.Declared
	setup     *engine.Check
	artifacts []artifact
	data      json.RawMessage // the extension's own, for evaluate
	receipt   string          // the observation of its explicit invocation
}

func (s *session) prepare(name, id string) (*engine.Case, error) {
	v, ok := s.cases[id]
	if !ok {
		return nil, nil
	}
	v, sources := v.Apart(), jsoncases.NearestSources(".")
	p := &prepared{session: s, Declared: jsoncases.Declare(v, sources, s.graders)}
	s.need(v.Fields().Take("followUpPrompt"), continuation)
	if err := errors.Join(v.Err(), p.Check()); err != nil {
		return nil, err
	}
	condition := "passive"
	if s.Enforced {
		condition = "enforced"
	}
	o, err := call(s.ctx, s.client, "prepare", struct {
		Case          json.RawMessage `json:"case"`
		Host          host            `json:"host"`
		Condition     string          `json:"condition"`
		Configuration json.RawMessage `json:"configuration"`
	}{json.RawMessage(v.Raw), s.host, condition, json.RawMessage(s.Configuration)})
	if err != nil {
		return nil, err
	}
	p.data = json.RawMessage(cmp.Or(o.Take("extensionData").Fields().Compact(), p.ExtensionData.Compact(), "{}"))
	p.readSetup(o.Take("fixtureSetup"))
	p.readInstruments(o.Take("requestedInstrumentation"))
	p.readArtifacts(o, sources)
	o.Done()

	c := p.Case
	c.Name, c.Body = name, p.play
	c.Grading = append(c.Grading, s.portable(fmt.Sprint(s.id, s.version, s.Command, s.code, s.Configuration, condition, s.Replace, string(p.data))))
	c.Notes = append(c.Notes, p.replace(v)...)
	if s.Policy != "" {
		c.Policy = &engine.VerdictPolicy{Name: s.Policy, Passes: recommended}
	}
	return c, errors.Join(v.Err(), o.Err(), c.Validate())
}

func (s *session) portable(text string) string {
	return strings.ReplaceAll(text, s.project, "$PROJECT")
}

// replace takes out the checks of the replaced graders, and returns a note on each.
func (p *prepared) replace(v formats.Value) (notes []string) {
	p.Judged = false
	p.Checks = slices.DeleteFunc(p.Checks, func(c jsoncases.Check) bool {
		replaced := slices.Contains(p.Config.Replace, c.Grader)
		if p.Judged = p.Judged || !replaced && c.Judged(); replaced {
			notes = append(notes, fmt.Sprintf("the extension %s replaces %s, so the check %q is not run", p.id, c.Grader, c.Name))
		}
		return replaced
	})
	if len(notes) > 0 && !slices.ContainsFunc(p.Checks, func(c jsoncases.Check) bool { return c.Lines == nil }) {
		v.Problem("a grader is replaced, but the case has no check of the extension's to stand in for it")
	}
	return notes
}

func (p *prepared) readSetup(v formats.Value) {
	if !p.need(v, fixtureSetup) {
		return
	}
	o := v.Fields()
	command := o.Take("command", "argv").Required().Texts()
	if len(command) == 0 || !path.IsAbs(command[0]) {
		v.Problem("the command of fixtureSetup must start with an absolute path")
	}
	words := []string{"/usr/bin/env", "--"}
	for _, variable := range o.Take("environment", "env").Fields().Rest {
		words = append(words, variable.Key+"="+variable.Text())
	}
	o.Done()
	// The shell only keeps env from taking a program with "=" in its path for a variable.
	words = slices.Concat(words, []string{"/bin/sh", "-c", `exec "$@"`, "sh"}, command)
	for _, word := range words {
		p.Setup = append(p.Setup, strings.ReplaceAll(p.portable(word), "{{sevro.project}}", "$PROJECT"))
	}
	c := graders.Custom(strings.Join(command, " "), func(e *engine.Evidence) engine.Result {
		env := e.Shell().Env()
		inside := strings.NewReplacer("{{sevro.project}}", env["PROJECT"], p.project+"/", env["PROJECT"]+"/", "{{sevro.workspace}}", env["WORK"])
		args := slices.Clone(words)
		for i := range args {
			args[i] = strings.TrimSuffix(inside.Replace(args[i]+"/"), "/")
		}
		return graders.Exited(e.Exec("", args...))
	})
	c.At, p.setup = "the extension's fixtureSetup", &c
}

func (p *prepared) readInstruments(v formats.Value) {
	for _, item := range v.List() {
		o := item.Fields()
		id := o.Take("id").Required()
		p.Spec.Instruments = append(p.Spec.Instruments, engine.Instrument{ID: id.Text(), Configuration: json.RawMessage(cmp.Or(o.Take("configuration").Fields().Compact(), "{}"))})
		if o.Done(); p.agent.Host != nil { // otherwise no agent is to run, and the host is not known
			p.need(id, id.Str)
		}
		if p.agent.Profile.Instruments[id.Str] && !p.Enforced {
			id.Problem("%s changes how the agent works, so a passive trial cannot have it", id.Str)
		}
	}
}

func (p *prepared) play(t *engine.Trial) {
	if err := p.unchanged(); err != nil {
		t.Halt(err)
	}
	if p.setup != nil {
		t.Setup(*p.setup)
	}
	p.Play(t)
	checks := t.Results()
	if t.Err() == nil && !slices.ContainsFunc(checks, func(c engine.CheckRecord) bool { return c.Status == engine.Error }) {
		p.evaluate(t, checks)
	}
}
