package e2e

import (
	"cmp"
	"encoding/json"
	"fmt"
	"io"
	"net/http"
	"net/http/httptest"
	"strings"
	"sync"
	"testing"

	"github.com/tidwall/gjson"
)

// A model is a service on loopback that speaks both vendors' protocols. It is
// written apart from the product's own scripted server. Every answer uses 100
// uncached, 1000 cached, 10 cache-write and 7 output tokens.
type model struct {
	url    string
	answer func(request) reply
	count  int // what counting tokens gives

	mu       sync.Mutex
	requests []request
	answered int
}

const (
	apiKey        = "made-up-key-5f1c9a7e"
	tokensPerCall = 1117
)

type request struct {
	path     string
	header   http.Header
	body     gjson.Result
	subagent bool
}

type reply struct {
	text       string
	tool       string // NAME or NAMESPACE.NAME
	input      string
	status     int
	retryAfter string
	model      string // in place of the one asked for
	stop       string
	cut, stall bool
}

func newModel(t testing.TB, answer func(request) reply) *model {
	m := &model{answer: answer}
	server := httptest.NewServer(m)
	t.Cleanup(server.Close)
	m.url = server.URL
	return m
}

// playing returns a model that gives the main agent and subagents their replies in order, and then says "done".
func playing(t testing.TB, main, sub []reply) *model {
	return newModel(t, func(r request) (next reply) {
		queue := &main
		if r.subagent {
			queue = &sub
		}
		if len(*queue) == 0 {
			return reply{text: "done"}
		}
		next, *queue = (*queue)[0], (*queue)[1:]
		return next
	})
}

var models = map[string]string{"claude": "claude-sonnet-5", "codex": "gpt-6.1-sol"}

func (m *model) env() string {
	return fmt.Sprintf("ANTHROPIC_BASE_URL=%s ANTHROPIC_API_KEY=%s OPENAI_BASE_URL=%[1]s/v1 OPENAI_API_KEY=%[2]s", m.url, apiKey)
}

// live returns the settings for one trial of a real CLI on this model.
func (m *model) live(host string) string {
	return m.env() + " SEVRO_TRIALS=1 SEVRO_HOST=" + host + ":" + models[host]
}

func (m *model) seen() []request {
	m.mu.Lock()
	defer m.mu.Unlock()
	return m.requests
}

// sent returns all request bodies as one text.
func (m *model) sent() string {
	var all strings.Builder
	for _, r := range m.seen() {
		all.WriteString(r.body.Raw)
	}
	return all.String()
}

func quote(s string) string {
	data, _ := json.Marshal(s)
	return string(data)
}

// run is the call by which a host's model runs a shell line.
func run(host, line string) reply {
	if host == "claude" {
		return reply{tool: "Bash", input: `{"command":` + quote(line) + `}`}
	}
	return reply{tool: "exec_command", input: `{"cmd":` + quote(line) + `}`}
}

// delegate starts a subagent, and waits for it.
func delegate(host, options string) []reply {
	if host == "claude" {
		return []reply{{tool: "Agent", input: `{"description":"d","prompt":"Help.","run_in_background":false` + options + `}`}}
	}
	return []reply{{tool: "collaboration.spawn_agent", input: `{"task_name":"sub","message":"Help."` + options + `}`}, {tool: "collaboration.wait_agent", input: `{}`}}
}

func (m *model) ServeHTTP(w http.ResponseWriter, r *http.Request) {
	body, _ := io.ReadAll(r.Body)
	req := request{r.URL.Path, r.Header, gjson.ParseBytes(body), r.Header.Get("X-Claude-Code-Request-Class") == "subagent" || r.Header.Get("X-Openai-Subagent") != ""}
	if strings.HasSuffix(req.path, "/count_tokens") {
		w.Header().Set("Content-Type", "application/json")
		fmt.Fprintf(w, `{"input_tokens":%d}`, cmp.Or(m.count, 100))
		return
	}
	m.mu.Lock()
	m.requests = append(m.requests, req)
	next, n := m.answer(req), len(m.requests)
	if next.status == 0 && !next.cut && !next.stall {
		m.answered++
	}
	m.mu.Unlock()

	switch next.model = cmp.Or(next.model, req.body.Get("model").Str); {
	case next.stall:
		<-r.Context().Done()
	case next.status != 0:
		w.Header().Set("Retry-After", cmp.Or(next.retryAfter, "0"))
		w.WriteHeader(next.status)
		fmt.Fprintf(w, `{"type":"error","error":{"type":"scripted","message":%s}}`, quote(next.text))
	case req.path == "/v1/messages" && !req.body.Get("stream").Bool():
		w.Header().Set("Content-Type", "application/json")
		fmt.Fprintf(w, `{"id":"msg_%d","type":"message","role":"assistant","model":%q,"content":[{"type":"text","text":%s}],"stop_reason":"end_turn",`+
			`"usage":{"input_tokens":100,"cache_read_input_tokens":1000,"cache_creation_input_tokens":10,"output_tokens":7}}`, n, next.model, quote(next.text))
	default:
		events := responseEvents(next, n)
		if req.path == "/v1/messages" {
			events = messageEvents(next, n)
		}
		if next.cut {
			events = events[:1]
		}
		w.Header().Set("Content-Type", "text/event-stream")
		for _, event := range events {
			fmt.Fprintf(w, "event: %s\r\ndata: %s\r\n\r\n", gjson.Get(event, "type"), event)
		}
	}
}

func messageEvents(r reply, n int) []string {
	block, delta, stop := `{"type":"text","text":""}`, `{"type":"text_delta","text":`+quote(r.text)+`}`, cmp.Or(r.stop, "end_turn")
	if r.tool != "" {
		block = fmt.Sprintf(`{"type":"tool_use","id":"toolu_%d","name":%q,"input":{}}`, n, r.tool)
		delta, stop = `{"type":"input_json_delta","partial_json":`+quote(r.input)+`}`, "tool_use"
	}
	return []string{
		fmt.Sprintf(`{"type":"message_start","message":{"id":"msg_%d","type":"message","role":"assistant","model":%q,"content":[],`+
			`"usage":{"input_tokens":100,"cache_read_input_tokens":1000,"cache_creation_input_tokens":10,"output_tokens":1}}}`, n, r.model),
		`{"type":"ping"}`,
		`{"type":"content_block_start","index":0,"content_block":{"type":"thinking","thinking":"","signature":""}}`,
		`{"type":"content_block_delta","index":0,"delta":{"type":"thinking_delta","thinking":"Private thoughts."}}`,
		`{"type":"content_block_delta","index":0,"delta":{"type":"signature_delta","signature":"c2ln"}}`,
		`{"type":"content_block_stop","index":0}`,
		`{"type":"content_block_start","index":1,"content_block":` + block + `}`,
		`{"type":"content_block_delta","index":1,"delta":` + delta + `}`,
		`{"type":"content_block_stop","index":1}`,
		fmt.Sprintf(`{"type":"message_delta","delta":{"stop_reason":%q},"usage":{"input_tokens":null,"output_tokens":7}}`, stop),
		`{"type":"message_stop"}`,
	}
}

func responseEvents(r reply, n int) []string {
	item := fmt.Sprintf(`{"type":"message","role":"assistant","id":"msg_%d","content":[{"type":"output_text","text":%s}]}`, n, quote(r.text))
	switch namespace, name, nested := strings.Cut(r.tool, "."); {
	case r.tool == "exec" || r.tool == "apply_patch":
		item = fmt.Sprintf(`{"type":"custom_tool_call","call_id":"call_%d","name":%q,"input":%s}`, n, r.tool, quote(r.input))
	case nested:
		item = fmt.Sprintf(`{"type":"function_call","call_id":"call_%d","namespace":%q,"name":%q,"arguments":%s}`, n, namespace, name, quote(r.input))
	case r.tool != "":
		item = fmt.Sprintf(`{"type":"function_call","call_id":"call_%d","name":%q,"arguments":%s}`, n, r.tool, quote(r.input))
	}
	return []string{
		fmt.Sprintf(`{"type":"response.created","response":{"id":"resp_%d","model":%q,"usage":null,"error":null}}`, n, r.model),
		fmt.Sprintf(`{"type":"response.output_item.done","item":{"type":"reasoning","id":"rs_%d","summary":[{"type":"summary_text","text":"Private thoughts."}],"encrypted_content":"c2ln"}}`, n),
		`{"type":"response.output_item.done","item":` + item + `}`,
		fmt.Sprintf(`{"type":"response.completed","response":{"id":"resp_%d","model":%q,"error":null,"usage":{"input_tokens":1110,`+
			`"input_tokens_details":{"cached_tokens":1000,"cache_write_tokens":10},"output_tokens":7,"output_tokens_details":{"reasoning_tokens":2},"total_tokens":1117}}}`, n, r.model),
	}
}

// runningOnce has Claude Code run one shell line in each conversation, and then answer.
func runningOnce(t testing.TB, line, answer string) *model {
	return newModel(t, func(r request) reply {
		if strings.Contains(r.body.Raw, "tool_result") {
			return reply{text: answer}
		}
		return run("claude", line)
	})
}
