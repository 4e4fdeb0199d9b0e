package claude

import (
	"cmp"
	"errors"
	"fmt"
	"slices"
	"strconv"
	"strings"

	"github.com/tidwall/gjson"

	"github.com/sevro-go/sevro/engine"
	"github.com/sevro-go/sevro/engine/text"
	"github.com/sevro-go/sevro/hosts/internal/cli"
)

// A decoder reads the stream-json events of one turn.
type decoder struct {
	report   cli.Reporter
	init     gjson.Result
	result   gjson.Result // the last: a background subagent gives a turn several
	switched string
	pending  []call
}

type call struct {
	id    string
	event engine.Event
}

func newDecoder(r cli.Reporter) *decoder { return &decoder{report: r} }

func (d *decoder) Line(line []byte) {
	if !gjson.ValidBytes(line) {
		d.report.Gap(engine.ToolsSource, "an event of the CLI is not JSON")
		return
	}
	event := gjson.ParseBytes(line)
	switch event.Get("type").Str {
	case "system":
		d.system(event)
	case "assistant":
		d.assistant(event)
	case "user":
		d.user(event)
	case "result":
		d.result = event
	}
}

func (d *decoder) system(event gjson.Result) {
	switch kind := event.Get("subtype").Str; kind {
	case "init":
		d.init = event
	case "model_fallback", "model_refusal_fallback":
		d.switched = fmt.Sprintf("claude switched from the model %s to %s", event.Get("original_model").Str, event.Get("fallback_model").Str)
	case "api_retry", "informational":
		d.report.Emit(engine.Event{Type: engine.NoticeEvent, Text: kind + ": " + cmp.Or(event.Get("content").Str, event.Get("error").Str)})
	}
}

func (d *decoder) assistant(event gjson.Result) {
	agent := cmp.Or(event.Get("agent_id").Str, event.Get("parent_tool_use_id").Str)
	speaker := engine.MessageEvent
	if event.Get("message.model").Str == "<synthetic>" { // an error in the model's voice
		speaker = engine.NoticeEvent
	}
	for _, block := range event.Get("message.content").Array() {
		switch block.Get("type").Str {
		case "text":
			d.report.Emit(engine.Event{Type: speaker, Agent: agent, Text: block.Get("text").Str})
		case "tool_use":
			e := engine.Event{Type: engine.ToolEvent, Agent: agent, Tool: block.Get("name").Str, Input: block.Get("input").Raw}
			if e.Kind = Kind(e.Tool); e.Kind == engine.ShellTool {
				e.Input = block.Get("input.command").Str
			}
			d.pending = append(d.pending, call{block.Get("id").Str, e})
		}
	}
}

func (d *decoder) user(event gjson.Result) {
	for _, block := range event.Get("message.content").Array() {
		id := block.Get("tool_use_id").Str
		i := slices.IndexFunc(d.pending, func(c call) bool { return c.id == id })
		if i < 0 {
			continue
		}
		e := d.pending[i].event
		d.pending = slices.Delete(d.pending, i, i+1)
		e.Result, e.Failed = cli.Content(block.Get("content")), block.Get("is_error").Bool()
		e.Blocked = e.Failed && strings.HasPrefix(e.Result, "<tool_use_error>")
		for _, meta := range event.Get("tool_result_meta").Array() {
			e.Blocked = e.Blocked || meta.Get("id").Str == id && meta.Get("permission_decision.decision").Str == "reject"
		}
		if rest, ok := strings.CutPrefix(e.Result, "Exit code "); ok && e.Failed {
			code, _, _ := strings.Cut(rest, "\n")
			e.Exit, _ = strconv.Atoi(code) // Failed says enough if it is no number
		}
		d.report.Emit(e)
	}
}

// End trusts neither the exit code nor the result's subtype alone: an API error
// is a "success", and an interrupted turn exits with 0.
func (d *decoder) End(exit int) (engine.Reply, error) {
	for _, unfinished := range d.pending {
		d.report.Emit(unfinished.event)
	}
	r := d.result
	reply := engine.Reply{CostUSD: cost(r)}
	said := text.Head(cmp.Or(r.Get("result").Str, r.Get("errors").Raw), 500)
	switch {
	case !r.Exists():
		return reply, fmt.Errorf("claude ended with exit code %d and no result", exit)
	case d.switched != "":
		return reply, errors.New(d.switched)
	case r.Get("stop_reason").Str == "refusal":
		return reply, engine.ErrRefused
	case r.Get("is_error").Type != gjson.False || exit != 0:
		return reply, fmt.Errorf("claude ended with exit code %d (%s): %s", exit, cmp.Or(r.Get("terminal_reason").Str, r.Get("subtype").Str), said)
	case r.Get("terminal_reason").Str != "completed":
		return reply, fmt.Errorf("claude did not complete a turn; is the prompt one of its own commands? %s", said)
	}
	reply.Answer = r.Get("result").Str
	return reply, nil
}

// cost returns the conversation's cost so far, if the CLI knows the price of every model in it.
func cost(result gjson.Result) *float64 {
	models := result.Get("modelUsage").Map()
	for _, usage := range models {
		if usage.Get("costBasis").Str != "list" {
			return nil
		}
	}
	if total := result.Get("total_cost_usd"); total.Type == gjson.Number && len(models) > 0 {
		return &total.Num
	}
	return nil
}
