// Package hosttest checks that a host keeps the contract of [engine.Host].
package hosttest

import (
	"context"
	"errors"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/sevro-go/sevro/engine"
	"github.com/sevro-go/sevro/engine/fixture"
	"github.com/sevro-go/sevro/engine/sandbox"
	"github.com/sevro-go/sevro/engine/steps"
	"github.com/sevro-go/sevro/graders"
)

// Run takes a host through a few small trials, each a subtest, in the best sandbox there is.
//
// The host's agent must do as it is told, in either of two ways: by playing the
// stage's Script, or by running each prompt, which is a shell script, and
// answering with its output. Evidence is tested only where the host's profile
// claims it.
func Run(t *testing.T, host engine.Host, route engine.Route) {
	t.Helper()
	profile, err := host.Describe(t.Context(), route)
	if err != nil {
		t.Fatal(err)
	}
	results := t.TempDir()
	runner, err := engine.NewRunner(t.Context(), engine.Config{Project: t.TempDir(), Results: results, Sandbox: sandbox.Auto, Live: profile.Paid, Secrets: profile.Secrets})
	if err != nil {
		t.Fatal(err)
	}
	for _, c := range contracts(profile) {
		t.Run(c.name, func(t *testing.T) {
			ctx, cancel := context.WithCancelCause(t.Context())
			defer cancel(nil)
			if c.cause == engine.CauseCancelled {
				defer time.AfterFunc(time.Second, func() { cancel(errors.New("cancelled")) }).Stop()
			}
			prepared := runner.Prepare(ctx, c.build(t))
			defer prepared.Close()
			record, _ := prepared.Run(ctx, engine.TrialPlan{ // the record holds any error too
				Agent: engine.Agent{Route: route, Host: host, Profile: profile, Script: c.script()}, Number: 1,
				Dir: filepath.Join(results, c.name), Keep: func(engine.Record) bool { return false },
			})
			c.verify(t, record)
		})
	}
}

type turn struct {
	commands []string
	answer   string
	skill    string
	checks   []engine.Check
}

type contract struct {
	name    string
	turns   []turn
	timeout time.Duration
	cause   engine.Cause
	mayLack bool // a host that says why its evidence is partial keeps the contract
}

func contracts(p engine.Profile) []contract {
	all := []contract{
		{name: "answer", turns: []turn{{answer: "héllo, wörld", checks: []engine.Check{graders.Answer(`\Ahéllo, wörld\s*\z`), graders.Not(graders.Changed())}}}},
		{name: "workspace", turns: []turn{{commands: []string{"echo new >notes.txt && git commit -qam Change"}, answer: "done",
			checks: []engine.Check{graders.ChangedOnly("notes.txt"), graders.HeadChanged()}}}},
		{name: "turns", turns: []turn{
			{commands: []string{`echo one >"$HOME/log"`}, answer: "first", checks: []engine.Check{graders.Answer("first")}},
			{commands: []string{`cp "$HOME/log" log`}, answer: "second", checks: []engine.Check{graders.Not(graders.Answer("first")), graders.Matches(graders.File("log"), "one")}},
		}},
		{name: "stubs", turns: []turn{{commands: []string{"gh pr list", "git status >/dev/null"}, answer: "done",
			checks: []engine.Check{graders.Called("gh", `\Apr list\z`, 1), graders.Called("git", "", 1)}}}},
		{name: "timeout", timeout: 3 * time.Second, cause: engine.CauseTimeout, turns: []turn{{commands: []string{"sleep 600"}}}},
		{name: "cancel", cause: engine.CauseCancelled, turns: []turn{{commands: []string{"sleep 600"}}}},
	}
	if slices.Contains(p.Records, engine.ToolsSource) {
		all = append(all, contract{name: "tools", turns: []turn{{commands: []string{`echo "it's" >/dev/null; false`}, answer: "done",
			checks: []engine.Check{graders.Ran(`\Aecho "it's" >/dev/null; false\z`, 1), graders.Not(graders.UsedTool("edit", ""))}}}})
	}
	if slices.Contains(p.Records, engine.ContextSource) {
		all = append(all, contract{name: "context", mayLack: true, turns: []turn{{commands: []string{"ls; cat notes.txt"}, answer: "done",
			checks: []engine.Check{graders.Read("notes.txt"), graders.Not(graders.Read("other.txt")), graders.Not(graders.UsedSkill("tidy"))}}}})
	}
	if p.Invokes {
		all = append(all, contract{name: "invoke", turns: []turn{{skill: "tidy", answer: "done",
			checks: []engine.Check{graders.UsedSkill("tidy"), graders.Not(graders.UsedSkill("tidy", graders.Auto))}}}})
	}
	return all
}

func (c contract) script() *steps.Script {
	var script steps.Script
	for _, turn := range c.turns {
		for _, command := range turn.commands {
			script.Steps = append(script.Steps, steps.Step{Verb: steps.Run, Text: command})
		}
		script.Steps = append(script.Steps, steps.Step{Verb: steps.Say, Text: turn.answer})
	}
	return &script
}

func (c contract) build(t *testing.T) *engine.Case {
	skill, err := engine.NewMount("tidy", fixture.Files{"SKILL.md": "---\nname: tidy\ndescription: Tidy a repository.\n---\nRemove what nothing refers to any longer.\n"})
	if err != nil {
		t.Fatal(err)
	}
	return &engine.Case{
		Name: c.name,
		Spec: engine.Spec{
			Fixture: fixture.Fixture{Files: fixture.Files{"notes.txt": "The kiln cools for nine hours.\n", "other.txt": "Glazes are mixed on Mondays only.\n"}},
			Stubs:   fixture.Files{"gh": "#!/bin/sh\n"}, Spies: []string{"git"}, Mounts: []engine.Mount{skill}, Timeout: c.timeout,
		},
		Body: func(trial *engine.Trial) {
			for _, turn := range c.turns {
				prompt := "# Run this script, and answer with its output.\n" + strings.Join(turn.commands, "\n") + "\necho '" + turn.answer + "'\n"
				_, _ = trial.Agent(engine.Prompt{Text: prompt, Skill: turn.skill}) // the record says how it went
				for _, check := range turn.checks {
					trial.Check(check)
				}
			}
		},
	}
}

func (c contract) verify(t *testing.T, r engine.Record) {
	if r.Cause != c.cause {
		t.Fatalf("the trial ended with the cause %q, want %q: %s", r.Cause, c.cause, r.Reason)
	}
	for _, check := range r.Checks {
		if check.Status != engine.Passed && (check.Status != engine.Unavailable || !c.mayLack) {
			t.Errorf("%s: %s: %q", check.Name, check.Status, check.Detail)
		}
	}
}
