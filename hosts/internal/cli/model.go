package cli

import (
	"bytes"
	"encoding/json"
	"fmt"
	"io"
	"net/http"
	"net/url"
	"path"
	"strings"
	"sync"

	"github.com/tidwall/gjson"

	"github.com/sevro-go/sevro/engine"
	"github.com/sevro-go/sevro/engine/gateway"
	"github.com/sevro-go/sevro/engine/steps"
)

// A Model is a scripted model server. It lives in the gateway's place for the
// network, so it contacts no one.
type Model struct {
	Wire gateway.Wire
	// Answer returns the reply to a request, in the vendor's form. It takes the
	// steps that it plays from next; n counts the requests.
	Answer func(r gateway.Request, body gjson.Result, n int, next func() steps.Step) string

	mu    sync.Mutex
	steps []steps.Step
	n     int
}

// Upstream returns the model as a gateway sees it.
func (m *Model) Upstream(name string) gateway.Upstream {
	return gateway.Upstream{Name: name, Wire: m.Wire, URL: &url.URL{Scheme: "http", Host: "scripted.invalid"}, Transport: m}
}

// Play sets the steps of the next turn.
func (m *Model) Play(turn []steps.Step) {
	m.mu.Lock()
	defer m.mu.Unlock()
	m.steps = turn
}

// RoundTrip answers a request. Only the main agent gets steps; a subagent just finishes.
func (m *Model) RoundTrip(r *http.Request) (*http.Response, error) {
	defer r.Body.Close()
	body, err := io.ReadAll(r.Body)
	if err != nil {
		return nil, err
	}
	request, err := m.Wire.Request(r.URL.Path, r.Header, body, func(string) bool { return true })
	if err != nil {
		return nil, err
	}
	m.mu.Lock()
	defer m.mu.Unlock()
	m.n++
	reply := m.Answer(request, gjson.ParseBytes(body), m.n, func() steps.Step {
		if request.Class != gateway.Main {
			return steps.Step{Verb: steps.Say, Text: "Done."}
		}
		step := m.steps[0]
		if len(m.steps) > 1 { // the answer is given as often as it is asked for
			m.steps = m.steps[1:]
		}
		return step
	})
	header := http.Header{"Content-Type": {"text/event-stream"}}
	if strings.HasPrefix(reply, "{") {
		header.Set("Content-Type", "application/json")
	}
	return &http.Response{StatusCode: http.StatusOK, Header: header, Body: io.NopCloser(strings.NewReader(reply)), ContentLength: -1, Request: r}, nil
}

// Event returns a server-sent event of a type, with more JSON fields.
func Event(kind, fields string) string {
	return fmt.Sprintf("event: %s\ndata: {\"type\":%q%s}\n\n", kind, kind, fields)
}

// JSON returns v on one line. It is for values that always encode.
func JSON[T any](v T) string {
	var b bytes.Buffer
	enc := json.NewEncoder(&b)
	enc.SetEscapeHTML(false)
	_ = enc.Encode(v)
	return strings.TrimSuffix(b.String(), "\n")
}

// Content returns the text of a message's content: a string, or a list of parts.
func Content(content gjson.Result) string {
	if !content.IsArray() {
		return content.Str
	}
	var parts []string
	for _, part := range content.Array() {
		if text := part.Get("text"); text.Exists() {
			parts = append(parts, text.Str)
		}
	}
	return strings.Join(parts, "\n")
}

// SkillFile returns the path of a mounted skill's SKILL.md, for a host with the default SkillDir.
func SkillFile(s *engine.Stage, name string) string {
	skill, _ := s.Spec.Skill(name) // scripts and prompts are checked against the case
	if plugin, _, ok := strings.Cut(skill.Name, ":"); ok {
		return path.Join(s.Plugins[plugin], skill.Dir, "SKILL.md")
	}
	return path.Join(engine.DefaultSkillDir, skill.Name, "SKILL.md")
}

// MCPTool splits a name of the form mcp__SERVER__TOOL.
func MCPTool(name string) (server, tool string, ok bool) {
	rest, prefixed := strings.CutPrefix(name, "mcp__")
	server, tool, ok = strings.Cut(rest, "__")
	return server, tool, ok && prefixed
}
