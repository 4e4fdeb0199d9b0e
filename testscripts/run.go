package testscripts

import (
	"cmp"
	"fmt"
	"math"
	"strconv"
	"strings"

	"github.com/rogpeppe/go-internal/testscript"

	"github.com/sevro-go/sevro/engine"
)

// A run is a scenario being played in one trial.
type run struct {
	trial    *engine.Trial
	spec     *engine.Spec
	commands map[string]command

	line  *line
	env   map[string]string // as testscript has it
	group *engine.Group
	ended bool // the present check has stopped

	stdin, stdout, stderr string
}

// play gives testscript the lines, each rewritten so that it comes to step
// split and expanded, if its conditions hold.
func play(t *engine.Trial, spec *engine.Spec, lines []*line, commands map[string]command) {
	var script strings.Builder
	for i, l := range lines {
		fmt.Fprintf(&script, "at %d\n%s step %s\n", i, strings.Join(l.conditions, " "), l.command)
	}
	r := &run{trial: t, spec: spec, commands: commands}
	err := runScript(t.Scratch(), script.String(), testscript.Params{
		Condition: func(cond string) (bool, error) { return cond == "host:"+t.Route().Host, nil },
		Cmds: map[string]commandFunc{
			"at": func(ts *testscript.TestScript, _ bool, args []string) {
				i, _ := strconv.Atoi(args[0]) // written above
				r.enter(ts, lines[i])
			},
			"step": func(_ *testscript.TestScript, _ bool, words []string) {
				if err := r.step(words); err != nil {
					t.Break(r.line.at.wrap(err))
				}
			},
		},
	})
	if err != nil {
		t.Break(err)
	}
}

// enter gives testscript the variables of the world that a line runs in.
func (r *run) enter(ts *testscript.TestScript, l *line) {
	if r.line = l; l.check != "" {
		r.group, r.ended = r.trial.Group(l.check), false
		if r.trial.Turns() > 0 {
			r.trial.CheckShell().Return()
		}
	}
	shell := r.trial.SetupShell
	if !l.inSetup && r.trial.Turns() > 0 {
		shell = r.trial.CheckShell
	}
	env := shell().Env()
	for name := range r.env {
		if _, ok := env[name]; !ok {
			ts.Setenv(name, "")
		}
	}
	for name, value := range env {
		if ts.Getenv(name) != value {
			ts.Setenv(name, value)
		}
	}
	r.env = env
}

func (r *run) step(words []string) error {
	c, err := newCall(words, r.commands)
	if err != nil {
		return err
	}
	c.spec, c.caseDir, c.run = r.spec, r.env["CASE"], r
	check, err := c.build()
	if err != nil {
		return err
	}
	t := r.trial
	check.Name, check.At = r.line.text, r.line.at.String()
	switch {
	case c.cmd.kind == turn:
		played, _ := t.Agent(c.prompt) // after an error the trial ignores every line
		r.stdin, r.stdout, r.stderr = "", played.Answer, ""
	case c.cmd.kind == ending:
		t.Skip(cmp.Or(c.arg(0), "skipped at "+check.At))
	case c.cmd.kind == measure:
		if r.ended || t.Err() != nil {
			c.value = math.NaN()
		}
		t.Metric(c.args[0], c.value, c.arg(2))
	case r.line.inSetup:
		t.Setup(check)
	default:
		if r.ended && c.name == "exec" { // what is there is not this command's output
			r.stdout, r.stderr = "", ""
		}
		if r.ended = !r.group.Add(check); r.ended {
			r.stdin = ""
		}
	}
	return nil
}
