package claude

import (
	"net/http"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/sevro-go/sevro/engine"
	"github.com/sevro-go/sevro/engine/gateway"
	"github.com/sevro-go/sevro/hosts/internal/streamtest"
)

// Every stream is decoded as if the CLI had exited with 0, so that the events alone must tell.
func TestRecordedStreams(t *testing.T) {
	answers := map[string]string{
		"bad-effort": "ok", "bridged": "done", "disallowed": "done", "edit": "done", "empty": "", "flags": "ok", "recommended": "done", "shell": "done",
		"skill-auto": "done", "skill-explicit": "done", "skill-explicit-midprompt": "done", "skill-explicit-plugin": "done", "skill-explicit-replay": "done",
		"skill-explicit-unknown": "done", "stdin-multi": "ok", "subagent": "done", "subagent-background": "final", "text": "hello", "turn1": "ok",
		"turn2-resume": "ok", "unknown-model": "ok", "skill-auto-default-perms": "done",
	}
	faults := map[string]string{
		"api-400": "switched", "api-401": "api_error", "api-401-default-retries": "api_error", "api-404": "switched", "api-429": "api_error",
		"api-500": "api_error", "api-500-default-retries": "api_error", "api-529": "api_error", "api-timeout": "api_error", "cut": "api_error",
		"max-tokens": "api_error", "model-pinned-404": "api_error", "no-key": "api_error", "max-budget": "budget_exhausted", "max-turns": "max_turns",
		"sigint": "aborted", "sigint-tool": "aborted", "sigterm": "no result", "sigterm-tool": "no result", "resume-missing": "error_during_execution",
		"local-command": "own commands", "model-fallback": "switched", "plugin-missing": "plugin did not load", "mcp": "server bad did not start",
		"denied": "denied its tools", "allowed": "denied its tools", "refusal": engine.ErrRefused.Error(),
	}
	streams := streamtest.Streams(t)
	require.Len(t, streams, len(answers)+len(faults))
	for name, stream := range streams {
		var report streamtest.Report
		reply, err := streamtest.Decode(&decoder{report: &report}, stream, 0)
		assert.Empty(t, report.Gaps, name)
		if fault, ok := faults[name]; ok {
			assert.ErrorContains(t, err, fault, name)
			continue
		}
		require.NoError(t, err, name)
		assert.Equal(t, answers[name], reply.Answer, name)
		_, err = streamtest.Decode(&decoder{report: &report}, stream, 1)
		assert.Error(t, err, name)
	}
}

func TestWhatStreamsShow(t *testing.T) {
	streams := streamtest.Streams(t)
	decode := func(name string) (*streamtest.Report, engine.Reply) {
		report := new(streamtest.Report)
		reply, _ := streamtest.Decode(&decoder{report: report}, streams[name], 0)
		return report, reply
	}
	report, _ := decode("shell")
	assert.Equal(t, engine.Event{Type: engine.ToolEvent, Tool: "Bash", Kind: engine.ShellTool, Input: "echo out; echo err >&2; exit 3",
		Result: "Exit code 3\nout\nerr", Exit: 3, Failed: true}, report.Tools()[1])
	report, _ = decode("subagent")
	assert.Equal(t, "aa3e3d9feb444f94f echo sub", report.Tools()[0].Agent+" "+report.Tools()[0].Input)
	report, _ = decode("disallowed")
	assert.True(t, report.Tools()[0].Blocked)
	report, _ = decode("sigterm-tool")
	assert.Len(t, report.Tools(), 1, "a call that never ended is kept")
	report, _ = decode("api-401")
	assert.Equal(t, engine.NoticeEvent, report.Events[len(report.Events)-1].Type, "an error is not the model's words")

	for name, want := range map[string]*float64{"turn2-resume": new(0.00079), "subagent-background": new(0.00395), "unknown-model": nil, "sigterm": nil} {
		_, reply := decode(name)
		assert.Equal(t, want, reply.CostUSD, name)
	}
}

func FuzzEvents(f *testing.F) {
	for _, stream := range streamtest.Streams(f) {
		f.Add(stream)
	}
	f.Fuzz(func(t *testing.T, stream []byte) {
		d := &decoder{report: new(streamtest.Report)}
		if _, err := streamtest.Decode(d, stream, 0); err == nil {
			assert.Equal(t, "completed", d.result.Get("terminal_reason").Str)
		}
	})
}

func FuzzWire(f *testing.F) {
	f.Add([]byte(`{"model":"m","system":"s","messages":[{"role":"user","content":"Base directory for this skill: /a"},{"role":"assistant","content":[{"id":"1"}]},{"role":"user","content":[{"tool_use_id":"1","content":"x"}]}]}`))
	f.Add([]byte(`{"type":"message_delta","usage":{"output_tokens":7,"cache_read_input_tokens":5}}`))
	f.Fuzz(func(t *testing.T, data []byte) {
		r, err := wire{}.Request("/v1/messages", http.Header{}, data, nil)
		assert.Equal(t, err != nil, len(r.Texts) == 0)
		wire{}.Reply(new(gateway.Reply), data)
	})
}

func TestRepliesWithHiddenWork(t *testing.T) {
	var r gateway.Reply
	wire{}.Reply(&r, []byte(`{"type":"content_block_start","content_block":{"type":"fallback","to":{"model":"other"}}}`))
	wire{}.Reply(&r, []byte(`{"type":"message_delta","usage":{"output_tokens":7,"iterations":[{"type":"compaction"},{"type":"message"}]}}`))
	assert.Equal(t, gateway.Reply{Model: "other", Tokens: engine.Tokens{Output: 7}}, r)
}
