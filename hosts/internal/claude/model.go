package claude

import (
	"encoding/json"
	"fmt"
	"path"

	"github.com/tidwall/gjson"

	"github.com/sevro-go/sevro/engine"
	"github.com/sevro-go/sevro/engine/gateway"
	"github.com/sevro-go/sevro/engine/steps"
	"github.com/sevro-go/sevro/hosts/internal/cli"
)

// scriptedModel plays each step with the tool that Claude Code has for it.
func scriptedModel(s *engine.Stage) *cli.Model {
	return &cli.Model{Wire: wire{}, Answer: func(r gateway.Request, body gjson.Result, n int, next func() steps.Step) string {
		if r.Class == gateway.Free {
			return fmt.Sprintf(`{"input_tokens":%d}`, len(body.Raw)/4)
		}
		step := next()
		block, delta, stop := `{"type":"text","text":""}`, `{"type":"text_delta","text":`+cli.JSON(step.Text)+`}`, "end_turn"
		if step.Verb != steps.Say {
			name, input := toolCall(s, step)
			block = fmt.Sprintf(`{"type":"tool_use","id":"toolu_%d","name":%s,"input":{}}`, n, cli.JSON(name))
			delta, stop = `{"type":"input_json_delta","partial_json":`+cli.JSON(input)+`}`, "tool_use"
		}
		const usage = `"usage":{"input_tokens":0,"output_tokens":0}`
		return cli.Event("message_start", fmt.Sprintf(`,"message":{"id":"msg_%d","type":"message","role":"assistant","model":%s,"content":[],%s}`, n, cli.JSON(r.Model), usage)) +
			cli.Event("content_block_start", `,"index":0,"content_block":`+block) +
			cli.Event("content_block_delta", `,"index":0,"delta":`+delta) +
			cli.Event("content_block_stop", `,"index":0`) +
			cli.Event("message_delta", fmt.Sprintf(`,"delta":{"stop_reason":%q},%s`, stop, usage)) +
			cli.Event("message_stop", "")
	}}
}

func toolCall(s *engine.Stage, step steps.Step) (name, input string) {
	file := step.Arg
	if !path.IsAbs(file) {
		file = path.Join(s.Work, file)
	}
	switch step.Verb {
	case steps.Skill:
		skill, _ := s.Spec.Skill(step.Arg) // the script was checked against the case
		return "Skill", fmt.Sprintf(`{"skill":%s}`, cli.JSON(skill.Name))
	case steps.Read:
		return "Read", fmt.Sprintf(`{"file_path":%s}`, cli.JSON(file))
	case steps.Write:
		return "Write", fmt.Sprintf(`{"file_path":%s,"content":%s}`, cli.JSON(file), cli.JSON(step.Text))
	case steps.Run:
		return "Bash", fmt.Sprintf(`{"command":%s,"timeout":600000}`, cli.JSON(step.Text))
	case steps.Subagent:
		var model string
		if step.Arg != "" {
			model = `,"model":` + cli.JSON(step.Arg)
		}
		return "Agent", `{"description":"Help","prompt":"Help with the task.","run_in_background":false` + model + `}`
	default:
		return step.Arg, cli.JSON(json.RawMessage(step.Text))
	}
}
