package codex

import (
	"cmp"
	"errors"
	"fmt"
	"regexp"
	"slices"
	"strings"

	"github.com/kballard/go-shellquote"
	"github.com/tidwall/gjson"

	"github.com/sevro-go/sevro/engine"
	"github.com/sevro-go/sevro/hosts/internal/cli"
)

// A decoder reads the events of one turn of codex exec --json.
type decoder struct {
	report  cli.Reporter
	resumes string // the thread that the turn should continue

	thread    string
	answer    string
	completed bool
	failure   string
	started   []gjson.Result
}

func (d *decoder) Line(line []byte) {
	if !gjson.ValidBytes(line) {
		d.report.Gap(engine.ToolsSource, "an event of the CLI is not JSON")
		return
	}
	event := gjson.ParseBytes(line)
	item := event.Get("item")
	switch event.Get("type").Str {
	case "thread.started":
		d.thread = event.Get("thread_id").Str
	case "turn.completed":
		d.completed = true
	case "turn.failed":
		d.failure = cmp.Or(event.Get("error.message").Str, "the turn failed")
	case "error": // a retry, so what the model had said by then is not its answer
		d.answer = ""
		d.report.Emit(engine.Event{Type: engine.NoticeEvent, Text: event.Get("message").Str})
	case "item.started":
		d.started = append(d.started, item)
	case "item.completed":
		d.started = slices.DeleteFunc(d.started, func(s gjson.Result) bool { return s.Get("id").Str == item.Get("id").Str })
		d.item(item)
	}
}

func (d *decoder) item(item gjson.Result) {
	switch said := item.Get("message").Str; item.Get("type").Str {
	case "agent_message":
		d.answer = item.Get("text").Str
	case "error":
		if strings.Contains(said, "project-local config keys") && (strings.Contains(said, "model_provider") || strings.Contains(said, "base_url")) {
			d.failure = "the workspace's settings would lead the CLI away from the gateway; remove them in set-up: " + said
		}
	}
	e, ok := itemEvent(item)
	if !ok {
		return
	}
	unstarted := strings.HasPrefix(e.Result, "bwrap: Creating new namespace failed") && !strings.Contains(e.Input, "bwrap")
	if e.Failed && (unstarted || strings.HasPrefix(e.Result, "MCP tool call requires approval")) {
		d.failure = "its own sandbox kept a tool from running: " + e.Result
	}
	d.report.Emit(e)
}

var rejection = regexp.MustCompile(`error=exec_command failed: CreateProcess \{ message: (".*") \}$`)

// Stderr finds the commands that Codex refuses to run, such as rm -f. They are in no event.
func (d *decoder) Stderr(line []byte) {
	m := rejection.FindSubmatch(line)
	if m == nil {
		return
	}
	said := gjson.ParseBytes(m[1]).Str
	said = cmp.Or(gjson.Parse(strings.TrimPrefix(said, "Rejected(")).Str, said)
	if command, why, ok := strings.Cut(strings.TrimPrefix(said, "`"), "` rejected: "); ok {
		d.report.Emit(engine.Event{
			Type: engine.ToolEvent, Tool: "exec_command", Kind: engine.ShellTool, Failed: true, Blocked: true,
			Input: commandLine(gjson.Result{Type: gjson.String, Str: command}), Result: why,
		})
	}
}

// itemEvent reads an item of the event stream or of a thread's log, which spell the same things differently.
func itemEvent(item gjson.Result) (e engine.Event, ok bool) {
	status := item.Get("status").Str
	e = engine.Event{Type: engine.ToolEvent, Failed: status == "failed" || status == "declined", Blocked: status == "declined"}
	switch kind := item.Get("type").Str; kind {
	case "agent_message", "AgentMessage":
		e = engine.Event{Type: engine.MessageEvent, Text: cmp.Or(item.Get("text").Str, cli.Content(item.Get("content")))}
	case "error":
		e = engine.Event{Type: engine.NoticeEvent, Text: item.Get("message").Str}
	case "command_execution", "CommandExecution":
		e.Tool, e.Kind, e.Input = "exec_command", engine.ShellTool, commandLine(item.Get("command"))
		e.Result, e.Exit = item.Get("aggregated_output").Str, int(item.Get("exit_code").Int())
	case "file_change", "FileChange":
		e.Tool, e.Kind, e.Input = "apply_patch", engine.EditTool, item.Get("changes").Raw
	case "mcp_tool_call", "McpToolCall":
		e.Tool, e.Kind, e.Input = "mcp__"+item.Get("server").Str+"__"+item.Get("tool").Str, engine.MCPTool, item.Get("arguments").Raw
		e.Result = cmp.Or(cli.Content(item.Get("result.content")), item.Get("error.message").Str)
	case "web_search", "WebSearch":
		e.Tool, e.Kind, e.Input = "web_search", engine.WebTool, item.Get("{query,action}").Raw
	case "collab_tool_call", "CollabAgentToolCall":
		if e.Tool, e.Input = item.Get("tool").Str, item.Get("{prompt,receiver_thread_ids}").Raw; e.Tool == "spawn_agent" {
			e.Kind = engine.SubagentTool
		}
	case "SubAgentActivity":
		e.Tool, e.Kind, e.Input = "spawn_agent", engine.SubagentTool, item.Get("{agent_path,agent_thread_id}").Raw
		return e, item.Get("kind").Str == "started"
	default:
		return e, false
	}
	return e, true
}

// commandLine returns what the agent wrote, without the shell that Codex wraps it in.
func commandLine(command gjson.Result) string {
	var args []string
	if command.IsArray() {
		for _, arg := range command.Array() {
			args = append(args, arg.Str)
		}
	} else {
		args, _ = shellquote.Split(command.Str) // what does not split is given as it is
	}
	if len(args) == 3 && (args[1] == "-c" || args[1] == "-lc") && strings.HasSuffix(args[0], "sh") {
		return args[2]
	}
	return cmp.Or(command.Str, shellquote.Join(args...))
}

func (d *decoder) End(exit int) (engine.Reply, error) {
	for _, unfinished := range d.started {
		d.item(unfinished)
	}
	switch {
	case d.failure != "":
		return engine.Reply{}, errors.New("codex: " + d.failure)
	case !d.completed || exit != 0:
		return engine.Reply{}, fmt.Errorf("codex ended with exit code %d before the turn was complete", exit)
	case d.resumes != "" && d.thread != d.resumes:
		return engine.Reply{}, errors.New("codex began a new conversation in place of continuing")
	}
	return engine.Reply{Answer: d.answer}, nil
}
