// Package scripted carries out a script itself, with no CLI and no model. It
// reports what a real host would, so the same checks apply.
package scripted

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"

	"github.com/sevro-go/sevro/engine"
	"github.com/sevro-go/sevro/engine/gateway"
	"github.com/sevro-go/sevro/engine/sandbox"
	"github.com/sevro-go/sevro/engine/steps"
	"github.com/sevro-go/sevro/hosts/internal/claude"
	"github.com/sevro-go/sevro/hosts/internal/cli"
)

// Host plays each stage's script.
type Host struct{}

// Describe offers everything that a case can ask for.
func (Host) Describe(context.Context, engine.Route) (engine.Profile, error) {
	return engine.Profile{Records: engine.HostSources(), Denies: engine.ToolKinds(), Invokes: true, Plugins: true, MCP: true}, nil
}

// Open starts nothing: an agent that only speaks needs no sandbox.
func (Host) Open(_ context.Context, s *engine.Stage) (engine.Conversation, error) {
	return &conversation{stage: s}, nil
}

type conversation struct {
	stage     *engine.Stage
	turns     int
	subagents int
}

func (c *conversation) Turn(ctx context.Context, p engine.Prompt) (reply engine.Reply, err error) {
	s := c.stage
	if c.turns++; c.turns == 1 {
		var list strings.Builder
		for _, skill := range s.Spec.Skills() {
			fmt.Fprintf(&list, "- %s: %s\n", skill.Name, skill.Description)
		}
		s.Deliver("", gateway.Text{Via: gateway.Listing, Text: list.String()})
	}
	if p.Skill != "" {
		c.load(p.Skill, gateway.Invocation)
	}
	s.Deliver("", gateway.Text{Via: gateway.Preloaded, Text: p.Text})
	for _, step := range s.Script.Turn(c.turns) {
		if step.Verb == steps.Say {
			reply.Answer = step.Text
			s.Emit(engine.Event{Type: engine.MessageEvent, Text: step.Text})
		} else if err := cmp.Or(context.Cause(ctx), c.play(ctx, step)); err != nil {
			return reply, fmt.Errorf("%s: %w", step.At, err)
		}
	}
	return reply, nil
}

func (c *conversation) load(name string, via gateway.Via) {
	skill, _ := c.stage.Spec.Skill(name) // scripts and prompts are checked against the case
	c.stage.Deliver("", gateway.Text{Via: via, Skill: skill.Name, Text: skill.Body})
}

func (c *conversation) play(ctx context.Context, step steps.Step) (err error) {
	s := c.stage
	e := call(step)
	if e.Blocked = slices.Contains(s.Spec.Deny, e.Kind); e.Blocked {
		e.Failed = true
		s.Emit(e)
		return nil
	}
	switch step.Verb {
	case steps.Skill:
		c.load(step.Arg, gateway.SkillTool)
	case steps.Read:
		var data []byte
		data, err = s.ReadFile(ctx, step.Arg)
		if e.Result = string(data); errors.As(err, new(*sandbox.StartError)) {
			e.Result, e.Failed, err = err.Error(), true, nil
		}
	case steps.Write:
		err = c.shell(ctx, &e, engine.Cmd{Stdin: strings.NewReader(step.Text), Env: []string{"PATH=" + s.Path}}, `mkdir -p -- "$(dirname -- "$0")" && cat >"$0"`, step.Arg)
	case steps.Run:
		err = c.shell(ctx, &e, engine.Cmd{}, step.Text)
	case steps.Subagent:
		c.subagents++
		s.Emit(engine.Event{Type: engine.SubagentEvent, Agent: fmt.Sprint("subagent-", c.subagents), Model: step.Arg})
	default:
		if e.Kind == engine.MCPTool {
			err = callMCP(ctx, s, &e)
		}
	}
	if s.Emit(e); e.Result != "" {
		s.Deliver("", gateway.Text{Via: gateway.Result, Cause: e.Input, Text: e.Result})
	}
	return err
}

// call returns the tool call that stands for a step, under Claude Code's name for it.
func call(step steps.Step) engine.Event {
	e := engine.Event{Type: engine.ToolEvent, Input: `{"path":` + cli.JSON(step.Arg) + `}`}
	switch step.Verb {
	case steps.Read:
		e.Tool = "Read"
	case steps.Write:
		e.Tool = "Write"
	case steps.Run:
		e.Tool, e.Input = "Bash", step.Text
	case steps.Subagent:
		e.Tool, e.Input = "Agent", `{"model":`+cli.JSON(step.Arg)+`}`
	case steps.Skill:
		e.Tool, e.Input = "Skill", `{"skill":`+cli.JSON(step.Arg)+`}`
	default:
		e.Tool, e.Input = step.Arg, step.Text
	}
	e.Kind = claude.Kind(e.Tool)
	return e
}

func (c *conversation) shell(ctx context.Context, e *engine.Event, cmd engine.Cmd, args ...string) (err error) {
	var stdout, stderr engine.Buffer
	cmd.Args, cmd.Stdout, cmd.Stderr = append([]string{"/bin/sh", "-c"}, args...), &stdout, &stderr
	e.Exit, err = c.stage.Run(ctx, cmd)
	e.Result, e.Failed = stdout.String()+stderr.String(), e.Exit != 0
	return err
}
