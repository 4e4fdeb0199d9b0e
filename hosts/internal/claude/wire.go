package claude

import (
	"cmp"
	"errors"
	"fmt"
	"net/http"
	"path"
	"regexp"
	"strings"

	"github.com/tidwall/gjson"

	"github.com/sevro-go/sevro/engine/gateway"
	"github.com/sevro-go/sevro/hosts/internal/cli"
)

// wire is Anthropic's Messages API, with the headers that Claude Code adds.
type wire struct{}

const countPath = "/v1/messages/count_tokens"

func (wire) Accepts(method, path string) bool {
	return method == http.MethodPost && (path == "/v1/messages" || path == countPath)
}

func (wire) Request(path string, header http.Header, body []byte, _ func(string) bool) (gateway.Request, error) {
	r := gateway.Request{Class: gateway.Main, Agent: header.Get("X-Claude-Code-Agent-Id")}
	switch class := header.Get("X-Claude-Code-Request-Class"); {
	case path == countPath:
		r.Class = gateway.Free
	case class == "compaction" || class == "auxiliary":
		r.Class = gateway.Side
	case r.Agent != "" || class == "subagent": // a skill that the user invokes into a subagent has no id
		r.Class = gateway.Subagent
	}
	if !gjson.ValidBytes(body) {
		return r, errors.New("its body is not JSON")
	}
	fields := gjson.ParseBytes(body).Map()
	r.Model, r.Effort = fields["model"].Str, fields["output_config"].Get("effort").Str
	r.Web = len(fields["mcp_servers"].Array()) > 0
	for _, tool := range fields["tools"].Get("#.type").Array() {
		r.Web = r.Web || strings.HasPrefix(tool.Str, "web_")
	}
	r.Texts = append(r.Texts, gateway.Text{Key: r.Agent + "/system", Via: gateway.Preloaded, Text: cli.Content(fields["system"])})

	// Messages have no ids and are not resent byte for byte. What is new is what
	// follows the model's last words, unless the request ends with a prefill.
	messages := fields["messages"].Array()
	from, causes := len(messages), map[string]string{}
	for from > 0 && (from == len(messages) || messages[from-1].Get("role").Str != "assistant") {
		from--
	}
	for i := from - 1; i >= 0 && messages[i].Get("role").Str == "assistant"; i-- {
		for _, block := range messages[i].Get("content").Array() {
			causes[block.Get("id").Str] = block.Get("input").Raw
		}
	}
	for i := from; i < len(messages); i++ {
		if messages[i].Get("role").Str != "assistant" {
			r.Texts = append(r.Texts, texts(messages[i].Get("content"), fmt.Sprint(r.Agent, "/", i), causes)...)
		}
	}
	return r, nil
}

var (
	skillBlock  = regexp.MustCompile(`\ABase directory for this skill: (.*)`)
	pluginSkill = regexp.MustCompile(`/plugins/([^/]+)/skills/([^/]+)$`)
	skillList   = regexp.MustCompile(`The following skills are available for use with the Skill tool:\s*\n(?:.+\n?|\n+- )*`)
)

// texts splits a message. A skill's body is a block of its own, and the block
// before it says how the skill came.
func texts(content gjson.Result, key string, causes map[string]string) (all []gateway.Text) {
	via := gateway.SkillTool
	for _, block := range content.Array() {
		if id := block.Get("tool_use_id").Str; id != "" {
			all = append(all, gateway.Text{Key: id, Via: gateway.Result, Cause: causes[id], Text: cli.Content(block.Get("content"))})
			via = gateway.SkillTool
			continue
		}
		t := gateway.Text{Key: key, Via: gateway.Preloaded, Text: cmp.Or(block.Str, block.Get("text").Str)}
		if m := skillBlock.FindStringSubmatch(t.Text); m != nil {
			if t.Via, t.Skill = via, path.Base(m[1]); pluginSkill.MatchString(m[1]) {
				t.Skill = strings.Join(pluginSkill.FindStringSubmatch(m[1])[1:], ":")
			}
		} else if strings.Contains(t.Text, "<skill-format>") { // named in a subagent's definition
			via = gateway.Preloaded
		} else if strings.Contains(t.Text, "<command-name>") {
			via = gateway.Invocation
		} else if list := skillList.FindString(t.Text); list != "" {
			all = append(all, gateway.Text{Key: key, Via: gateway.Listing, Text: list})
			t.Text = strings.Replace(t.Text, list, "", 1)
		}
		all = append(all, t)
	}
	return all
}

func (wire) Reply(r *gateway.Reply, data []byte) {
	event := gjson.ParseBytes(data)
	switch event.Get("type").Str {
	case "message":
		r.Model, r.Done, r.Counted = event.Get("model").Str, true, count(r, event.Get("usage"))
	case "message_start":
		r.Model = event.Get("message.model").Str
		count(r, event.Get("message.usage"))
	case "content_block_start": // a block of the type "fallback" names the model that takes over
		r.Model = cmp.Or(event.Get("content_block.to.model").Str, r.Model)
	case "message_delta":
		r.Counted = count(r, event.Get("usage"))
	case "message_stop":
		r.Done = true
	case "error":
		r.Error = cmp.Or(gateway.Complaint(event.Get("error")), "the reply failed")
	}
}

// count takes the fields that usage has. Each is a total so far, and
// input_tokens leaves out both kinds of cache tokens.
func count(r *gateway.Reply, usage gjson.Result) bool {
	t := &r.Tokens
	uncached := t.Input - t.Cached - t.CacheWrite
	for name, field := range map[string]*int64{
		"input_tokens": &uncached, "cache_read_input_tokens": &t.Cached, "cache_creation_input_tokens": &t.CacheWrite, "output_tokens": &t.Output,
	} {
		if n := usage.Get(name); n.Type == gjson.Number {
			*field = n.Int()
		}
	}
	t.Input = uncached + t.Cached + t.CacheWrite
	// The totals leave out the service's own compaction and advisor calls.
	extra := usage.Get(`[iterations.#(type=="compaction"),iterations.#(type=="advisor_message")]`).Array()
	return usage.Get("output_tokens").Type == gjson.Number && len(extra) == 0
}
