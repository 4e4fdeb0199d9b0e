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
	report  cli.Reporter
	invoked bool // the prompt names a skill

	usd              float64
	priced, unpriced bool // there is usage whose price the CLI knows, or only guesses
	init             gjson.Result
	result           gjson.Result // the last: a background subagent gives a turn several
	switched         string
	pending          []call
	ended            []string // the ids of calls
}

type call struct {
	id    string
	event engine.Event
}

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
		for _, usage := range event.Get("model_usage_since_last_result").Map() { // the other totals run on across turns
			known := usage.Get("costBasis").Str == "list"
			d.usd, d.priced, d.unpriced = d.usd+usage.Get("costUSD").Num, d.priced || known, d.unpriced || !known
		}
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
		d.pending, d.ended = slices.Delete(d.pending, i, i+1), append(d.ended, strings.Clone(id)) // id holds on to its whole line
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
	var reply engine.Reply
	if d.priced && !d.unpriced {
		reply.CostUSD = &d.usd
	}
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
	case d.invoked && !r.Get("terminal_reason").Exists(): // the skill ran in a subagent, and the main agent not at all
	case r.Get("terminal_reason").Str != "completed":
		return reply, fmt.Errorf("claude did not complete a turn; is the prompt one of its own commands? %s", said)
	}
	reply.Answer = r.Get("result").Str
	return reply, d.handicap()
}

// handicap finds what the CLI went on without, though the case gave it.
func (d *decoder) handicap() error {
	if mode := d.init.Get("permissionMode").Str; mode != "bypassPermissions" && len(d.result.Get("permission_denials").Array()) > 0 {
		return fmt.Errorf("claude ran in the permission mode %q, which denied its tools", mode)
	}
	if problems := d.init.Get("plugin_errors"); len(problems.Array()) > 0 {
		return fmt.Errorf("a plugin did not load: %s", problems.Raw)
	}
	for _, server := range d.init.Get("mcp_servers").Array() {
		if status := server.Get("status").Str; status != "connected" && status != "pending" {
			return fmt.Errorf("the MCP server %s did not start: %s", server.Get("name").Str, status)
		}
	}
	return nil
}
