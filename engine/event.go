package engine

import (
	"fmt"
	"slices"

	"github.com/sevro-go/sevro/engine/text"
)

// An Event is one line of a transcript, in the same form for every host.
type Event struct {
	Turn  int       `json:"turn"`
	Type  EventType `json:"type"`
	Agent string    `json:"agent,omitempty"` // a subagent's identifier; empty for the main agent
	Text  string    `json:"text,omitempty"`  // of a prompt, message or notice

	// For a tool call.
	Tool    string   `json:"tool,omitempty"` // the host's name for it; mcp__SERVER__TOOL for MCP
	Kind    ToolKind `json:"kind,omitempty"`
	Input   string   `json:"input,omitempty"` // a shell's command line; otherwise JSON
	Result  string   `json:"result,omitempty"`
	Exit    int      `json:"exit,omitempty"`
	Failed  bool     `json:"failed,omitempty"`
	Blocked bool     `json:"blocked,omitempty"` // the host did not carry it out

	// For a subagent.
	Model  string `json:"model,omitempty"`
	Effort string `json:"effort,omitempty"`
}

// An EventType says what an event is.
type EventType string

// The types of event. The engine adds prompts, and subagents that it sees at the gateway.
const (
	PromptEvent   EventType = "prompt"
	MessageEvent  EventType = "message"
	ToolEvent     EventType = "tool" // given when the call ends
	SubagentEvent EventType = "subagent"
	NoticeEvent   EventType = "notice" // the host's own words
)

// A ToolKind means the same on every host. Other tools have none.
type ToolKind string

// The kinds of tool.
const (
	ShellTool    ToolKind = "shell"
	ReadTool     ToolKind = "read"
	EditTool     ToolKind = "edit"
	WebTool      ToolKind = "web"
	SubagentTool ToolKind = "subagent"
	MCPTool      ToolKind = "mcp"
)

// ToolKinds returns every kind.
func ToolKinds() []ToolKind {
	return []ToolKind{ShellTool, ReadTool, EditTool, WebTool, SubagentTool, MCPTool}
}

// Check refuses what is not a kind.
func (k ToolKind) Check() error {
	if !slices.Contains(ToolKinds(), k) {
		return fmt.Errorf("unknown kind of tool %q%s: want one of %v", k, text.Suggest(string(k), ToolKinds()), ToolKinds())
	}
	return nil
}

// A Source is a kind of evidence: one of these, or the name of a host's own observation.
type Source string

// The sources of evidence. The engine itself collects the first three.
const (
	AnswerSource    Source = "answer"
	WorkspaceSource Source = "workspace"
	CallsSource     Source = "calls"     // of stubs and spies
	ToolsSource     Source = "tools"     // tool calls, shell commands among them
	ContextSource   Source = "context"   // what reached the model
	SubagentsSource Source = "subagents" // which ran, on what model
	UsageSource     Source = "usage"
)

// HostSources returns the sources that depend on the host.
func HostSources() []Source {
	return []Source{ToolsSource, ContextSource, SubagentsSource, UsageSource}
}
