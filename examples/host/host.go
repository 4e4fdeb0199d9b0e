// Package host makes an agent loop of your own into a Sevro host.
//
// The loop runs in the test process, and its commands run in the trial's
// sandbox. To adapt an agent that is a program, run that with [engine.Stage.Run]
// and emit the steps that it prints.
package host

import (
	"context"
	"strings"

	"github.com/sevro-go/sevro/engine"
)

// Shell is an agent with one tool, the shell.
type Shell struct{}

// Describe promises a full record of tool calls, so "ran" and "used-tool" work.
// Checks on what it leaves out, such as "used-skill", are unavailable.
func (Shell) Describe(context.Context, engine.Route) (engine.Profile, error) {
	return engine.Profile{Version: "1", Records: []engine.Source{engine.ToolsSource}}, nil
}

// Open starts one trial's conversation.
func (Shell) Open(_ context.Context, stage *engine.Stage) (engine.Conversation, error) {
	return conversation{stage}, nil
}

type conversation struct{ stage *engine.Stage }

// Turn runs the commands that the prompt calls for, and answers with their output.
func (c conversation) Turn(ctx context.Context, prompt engine.Prompt) (engine.Reply, error) {
	var answer string
	for _, command := range plan(prompt.Text) {
		var out engine.Buffer
		exit, err := c.stage.Run(ctx, engine.Cmd{Args: []string{"sh", "-c", command}, Stdout: &out})
		if err != nil { // a command that fails is not an error
			return engine.Reply{}, err
		}
		c.stage.Emit(engine.Event{
			Type: engine.ToolEvent, Tool: "sh", Kind: engine.ShellTool,
			Input: command, Result: out.String(), Exit: exit, Failed: exit != 0,
		})
		answer += out.String()
	}
	c.stage.Emit(engine.Event{Type: engine.MessageEvent, Text: answer})
	return engine.Reply{Answer: answer}, nil
}

// plan stands where you would ask a model. It takes each line that is not a comment for a command.
func plan(prompt string) (commands []string) {
	for line := range strings.Lines(prompt) {
		if line = strings.TrimSpace(line); line != "" && line[0] != '#' {
			commands = append(commands, line)
		}
	}
	return commands
}
