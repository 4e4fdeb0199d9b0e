package codex

import (
	"fmt"
	"path"
	"regexp"
	"strings"

	"github.com/kballard/go-shellquote"
	"github.com/tidwall/gjson"

	"github.com/sevro-go/sevro/engine"
	"github.com/sevro-go/sevro/engine/gateway"
	"github.com/sevro-go/sevro/engine/steps"
	"github.com/sevro-go/sevro/hosts/internal/cli"
)

var stillRunning = regexp.MustCompile(`\AChunk ID: .*\nWall time: .*\nProcess running with session ID (\d+)`)

// scriptedModel plays each step with the tool that Codex has for it.
func scriptedModel(s *engine.Stage) *cli.Model {
	return &cli.Model{Wire: wire{}, Answer: func(r gateway.Request, body gjson.Result, n int, next func() steps.Step) string {
		item := unfinished(body, n)
		if item == "" {
			item = stepItem(s, next(), n)
		}
		return cli.Event("response.created", fmt.Sprintf(`,"response":{"id":"resp_%d"}`, n)) +
			cli.Event("response.output_item.done", `,"item":`+item) +
			cli.Event("response.completed", fmt.Sprintf(`,"response":{"id":"resp_%d","model":%s,"usage":{"input_tokens":0,"output_tokens":0,"total_tokens":0}}`, n, cli.JSON(r.Model)))
	}}
}

// unfinished returns a call that waits for the last step, if that is still going on.
func unfinished(body gjson.Result, n int) string {
	input := body.Get("input").Array()
	for i := len(input) - 1; i > 0 && input[i].Get("role").Str != "user"; i-- {
		if input[i].Get("type").Str == "agent_message" {
			break // a subagent has reported
		}
		output := input[i].Get("output")
		if m := stillRunning.FindStringSubmatch(output.Str); m != nil {
			return function("", "write_stdin", `{"session_id":`+m[1]+`,"chars":"","yield_time_ms":300000}`, n)
		} else if strings.HasPrefix(output.Str, `{"task_name"`) {
			return function("collaboration", "wait_agent", `{}`, n)
		} else if output.Exists() {
			break
		}
	}
	return ""
}

func function(namespace, name, arguments string, n int) string {
	if namespace != "" {
		namespace = `"namespace":` + cli.JSON(namespace) + ","
	}
	return fmt.Sprintf(`{"type":"function_call","call_id":"call_%d",%s"name":%s,"arguments":%s}`, n, namespace, cli.JSON(name), cli.JSON(arguments))
}

func stepItem(s *engine.Stage, step steps.Step, n int) string {
	run := func(line string) string {
		return function("", "exec_command", `{"cmd":`+cli.JSON(line)+`,"yield_time_ms":30000}`, n)
	}
	switch step.Verb {
	case steps.Skill:
		return run(shellquote.Join("cat", cli.SkillFile(s, step.Arg)))
	case steps.Read:
		return run(shellquote.Join("cat", path.Clean(step.Arg)))
	case steps.Run:
		return run(step.Text)
	case steps.Write:
		var patch strings.Builder
		for line := range strings.Lines(step.Text) {
			patch.WriteString("+" + strings.TrimSuffix(line, "\n") + "\n")
		}
		return fmt.Sprintf(`{"type":"custom_tool_call","call_id":"call_%d","name":"apply_patch","input":%s}`,
			n, cli.JSON("*** Begin Patch\n*** Add File: "+step.Arg+"\n"+patch.String()+"*** End Patch\n"))
	case steps.Subagent:
		var model string
		if step.Arg != "" {
			model = `,"model":` + cli.JSON(step.Arg)
		}
		return function("collaboration", "spawn_agent", fmt.Sprintf(`{"task_name":"help_%d","message":"Help with the task.","fork_turns":"none"%s}`, n, model), n)
	case steps.Tool:
		if server, tool, ok := cli.MCPTool(step.Arg); ok {
			return function("mcp__"+strings.ReplaceAll(server, "-", "_"), strings.ReplaceAll(tool, "-", "_"), step.Text, n)
		}
		return function("", step.Arg, step.Text, n)
	default:
		return fmt.Sprintf(`{"type":"message","role":"assistant","id":"msg_%d","content":[{"type":"output_text","text":%s}]}`, n, cli.JSON(step.Text))
	}
}
