package codex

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
	faults := map[string]string{
		"api-400": "400", "api-401": "401", "api-429": "429", "api-500": "high demand", "no-key": "CODEX_API_KEY", "quota": "Quota", "no-server-bounded": "codex: ",
		"hang-idle-timeout": "before the turn", "no-server": "before the turn", "sigint": "before the turn", "sigterm": "before the turn", "sigterm-tool": "before the turn",
		"resume-missing-name": "new conversation", "sandbox-cannot-nest": "own sandbox", "mcp-sandboxed": "own sandbox",
	}
	answers := map[string]string{"empty": "", "cut-recovered": "ok", "unfinished-command": "d", "shell": "done", "subagent": "done", "unknown-model": "ok"}
	streams := streamtest.Streams(t)
	require.Len(t, streams, 39)
	for name, stream := range streams {
		var report streamtest.Report
		d := &decoder{report: &report}
		if name == "resume-missing-name" {
			d.resumes = "no-such-thread"
		}
		reply, err := streamtest.Decode(d, stream, 0)
		assert.Empty(t, report.Gaps, name)
		if fault, ok := faults[name]; ok {
			assert.ErrorContains(t, err, fault, name)
			continue
		}
		require.NoError(t, err, name)
		if want, ok := answers[name]; ok {
			assert.Equal(t, want, reply.Answer, name)
		} else {
			assert.NotEmpty(t, reply.Answer, name)
		}
		_, err = streamtest.Decode(&decoder{report: &report}, stream, 1)
		assert.Error(t, err, name)
	}
}

func TestToolCalls(t *testing.T) {
	streams := streamtest.Streams(t)
	for name, want := range map[string][]string{
		"shell":              {`shell env | sort | tr "\n" " "`, "shell echo out; echo err >&2; exit 3"},
		"unfinished-command": {"shell sleep 77"},
		"mcp":                {`mcp {"text":"hi"}`, `mcp {"text":"fail"}`},
		"edit":               {`edit [{"path":"/trial/ws/a.txt","kind":"add"}]`, `edit [{"path":"/trial/ws/a.txt","kind":"update"}]`},
	} {
		var report streamtest.Report
		_, err := streamtest.Decode(&decoder{report: &report}, streams[name], 0)
		require.NoError(t, err)
		var got []string
		for _, call := range report.Tools() {
			got = append(got, string(call.Kind)+" "+call.Input)
		}
		assert.Equal(t, want, got)
	}
}

func TestChatCompletions(t *testing.T) {
	r, err := wire{}.Request("/chat/completions", http.Header{}, []byte(`{"model":"m","messages":[{"role":"user","content":"hi"},
		{"role":"assistant","content":"own words","tool_calls":[{"id":"c","function":{"arguments":"cat f"}}]},{"role":"tool","tool_call_id":"c","content":"text"}]}`),
		func(string) bool { return false })
	require.NoError(t, err)
	assert.Equal(t, []gateway.Text{{Key: "/0", Via: gateway.Preloaded, Text: "hi"}, {Key: "c", Via: gateway.Result, Cause: "cat f", Text: "text"}}, r.Texts[1:])

	var reply gateway.Reply
	for _, event := range []string{`{"object":"chat.completion.chunk","model":"m","usage":null}`,
		`{"object":"chat.completion.chunk","usage":{"prompt_tokens":9,"completion_tokens":2,"prompt_tokens_details":{"cached_tokens":4}}}`, `[DONE]`} {
		assert.False(t, reply.Done)
		wire{}.Reply(&reply, []byte(event))
	}
	assert.Equal(t, gateway.Reply{Model: "m", Tokens: engine.Tokens{Input: 9, Cached: 4, Output: 2}, Counted: true, Done: true}, reply)
}

func FuzzEvents(f *testing.F) {
	for _, stream := range streamtest.Streams(f) {
		f.Add(stream)
	}
	f.Fuzz(func(t *testing.T, stream []byte) {
		d := &decoder{report: new(streamtest.Report)}
		d.Stderr(stream)
		if _, err := streamtest.Decode(d, stream, 0); err == nil {
			assert.True(t, d.completed)
		}
	})
}

func FuzzWire(f *testing.F) {
	f.Add([]byte(`{"model":"m","input":[{"type":"function_call","call_id":"1"},{"call_id":"1","output":[{"text":"x"}]},{"id":"2","content":[{"text":"<skill>\n<name>p:s</name>\n<path>/s/SKILL.md</path>"}]}]}`))
	f.Add([]byte(`{"type":"response.completed","response":{"usage":{"input_tokens":1}}}`))
	f.Fuzz(func(t *testing.T, data []byte) {
		r, err := wire{}.Request("/responses", http.Header{}, withoutTools(data), func(string) bool { return false })
		assert.Equal(t, err != nil, len(r.Texts) == 0)
		wire{}.Reply(new(gateway.Reply), data)
	})
}

func TestRepliesThatEndBadlyOrElsewhere(t *testing.T) {
	for event, want := range map[string]gateway.Reply{
		`{"type":"response.failed","response":{"error":{"code":"insufficient_quota","message":"m"}}}`:  {Error: "insufficient_quota: m"},
		`{"type":"error","code":"c","message":"m"}`:                                                    {Error: "error: c: m"},
		`{"type":"response.incomplete","response":{"incomplete_details":{"reason":"content_filter"}}}`: {Error: "the reply is incomplete: content_filter"},
		`{"type":"response.completed","response":{"model":"a","headers":{"openai-model":"b"}}}`:        {Model: "b", Done: true},
	} {
		var got gateway.Reply
		wire{}.Reply(&got, []byte(event))
		assert.Equal(t, want, got)
	}
}
