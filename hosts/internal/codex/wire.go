package codex

import (
	"cmp"
	"encoding/json"
	"errors"
	"fmt"
	"net/http"
	"regexp"
	"slices"
	"strings"

	"github.com/tidwall/gjson"

	"github.com/sevro-go/sevro/engine/gateway"
	"github.com/sevro-go/sevro/hosts/internal/cli"
)

// wire is OpenAI's Responses API, with the headers that Codex adds, and its
// Chat Completions API, which other programs use.
type wire struct{}

func (wire) Accepts(method, path string) bool {
	return method == http.MethodPost && (path == "/responses" || path == "/responses/compact" || path == "/chat/completions")
}

func (wire) Request(path string, header http.Header, body []byte, seen func(string) bool) (gateway.Request, error) {
	r := gateway.Request{Class: gateway.Main}
	meta := gjson.Parse(header.Get("X-Codex-Turn-Metadata"))
	if meta.Get("thread_source").Str == "subagent" {
		r.Class, r.Agent = gateway.Subagent, meta.Get("thread_id").Str
	}
	if kind := meta.Get("request_kind").Str; kind != "" && kind != "turn" || path == "/responses/compact" {
		r.Class = gateway.Side
	}
	if !gjson.ValidBytes(body) {
		return r, errors.New("its body is not plain JSON")
	}
	fields := gjson.ParseBytes(body).Map()
	r.Model, r.Effort = fields["model"].Str, cmp.Or(fields["reasoning"].Get("effort").Str, fields["reasoning_effort"].Str)
	r.Web = fields["web_search_options"].Exists() || offersWeb(fields["tools"])
	r.Texts = []gateway.Text{{Key: r.Agent + "/instructions", Via: gateway.Preloaded, Text: fields["instructions"].Str}}

	causes := map[string]string{}
	for i, item := range slices.Concat(fields["input"].Array(), fields["messages"].Array()) {
		f := item.Map()
		call := cmp.Or(f["call_id"].Str, f["tool_call_id"].Str)
		// An id is the same when an item is resent, after a resume and in a forked subagent too.
		id := cmp.Or(f["id"].Str, call)
		key := cmp.Or(id, fmt.Sprint(r.Agent, "/", i))
		switch {
		case f["type"].Str == "additional_tools":
			r.Web = r.Web || offersWeb(f["tools"])
		case strings.HasSuffix(f["type"].Str, "_call") || f["role"].Str == "assistant":
			causes[call] = cmp.Or(f["arguments"].Str, f["input"].Str)
			for _, c := range f["tool_calls"].Array() {
				causes[c.Get("id").Str] = c.Get("function.arguments").Str
			}
		case id != "" && seen(key) || f["type"].Str == "reasoning":
		case call != "":
			r.Texts = append(r.Texts, gateway.Text{Key: key, Via: gateway.Result, Cause: causes[call], Text: cli.Content(f["output"]) + cli.Content(f["content"])})
		case item.Type == gjson.String:
			r.Texts = append(r.Texts, message(key, item.Str))
		default:
			for _, part := range f["content"].Array() {
				r.Texts = append(r.Texts, message(key, cmp.Or(part.Str, part.Get("text").Str)))
			}
		}
	}
	return r, nil
}

func offersWeb(tools gjson.Result) bool {
	return slices.ContainsFunc(tools.Get("#.type").Array(), func(t gjson.Result) bool {
		return strings.HasPrefix(t.Str, "web_search") || t.Str == "mcp"
	})
}

var skillMessage = regexp.MustCompile(`\A<skill>\n<name>([^<:]+:)?.*</name>\n<path>.*/([^/]+)/SKILL\.md</path>`)

func message(key, text string) gateway.Text {
	t := gateway.Text{Key: key, Via: gateway.Preloaded, Text: text}
	if m := skillMessage.FindStringSubmatch(text); m != nil {
		t.Via, t.Skill = gateway.Invocation, m[1]+m[2]
	} else if strings.HasPrefix(text, "<skills_instructions>") {
		t.Via = gateway.Listing
	}
	return t
}

func (wire) Reply(r *gateway.Reply, data []byte) {
	event := gjson.ParseBytes(data)
	kind, object, response := event.Get("type").Str, event.Get("object").Str, event.Get("response")
	if kind == "" { // a whole reply, or a chunk of a chat
		response = event
	}
	r.Model = cmp.Or(event.Get("[response.headers.openai-model,headers.openai-model].0").Str, r.Model, response.Get("model").Str)
	if usage := response.Get("usage"); usage.IsObject() {
		details := usage.Get("[input_tokens_details,prompt_tokens_details].0")
		r.Counted, r.Tokens = true, gateway.Tokens{
			Input: usage.Get("[input_tokens,prompt_tokens].0").Int(), Output: usage.Get("[output_tokens,completion_tokens].0").Int(),
			Cached: details.Get("cached_tokens").Int(), CacheWrite: details.Get("cache_write_tokens").Int(),
		}
	}
	switch {
	case kind == "error" || kind == "response.failed" || response.Get("error").IsObject():
		r.Error = cmp.Or(gateway.Complaint(event.Get("[response.error,error,@this].0")), "the reply failed")
	case kind == "response.incomplete":
		r.Error = "the reply is incomplete: " + response.Get("incomplete_details.reason").Str
	case kind == "response.completed" || string(data) == "[DONE]",
		kind == "" && object != "" && object != "chat.completion.chunk":
		r.Done = true
	}
}

// withoutTools takes from a request the tools that no setting of Codex turns off.
func withoutTools(body []byte) []byte {
	var fields map[string]json.RawMessage
	if json.Unmarshal(body, &fields) != nil || fields == nil {
		return body
	}
	var input []json.RawMessage
	for _, item := range gjson.ParseBytes(fields["input"]).Array() {
		if item.Get("type").Str != "additional_tools" {
			input = append(input, json.RawMessage(item.Raw))
		}
	}
	delete(fields, "tools")
	fields["input"], fields["tool_choice"] = json.RawMessage(cli.JSON(input)), json.RawMessage(`"none"`)
	return []byte(cli.JSON(fields))
}
