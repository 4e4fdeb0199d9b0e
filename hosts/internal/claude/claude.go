// Package claude runs Claude Code.
package claude

import (
	"cmp"
	"context"
	"crypto/rand"
	"fmt"
	"path"
	"slices"
	"strings"

	"github.com/kballard/go-shellquote"
	"github.com/tidwall/gjson"

	"github.com/sevro-go/sevro/engine"
	"github.com/sevro-go/sevro/engine/text"
	"github.com/sevro-go/sevro/hosts/internal/cli"
)

// A Host serves one route.
type Host struct {
	Login, Scripted bool

	program string
	service Service
}

// tools are Claude Code's own, by kind.
var tools = map[engine.ToolKind][]string{
	engine.ShellTool:    {"Bash", "Monitor", "PowerShell"},
	engine.ReadTool:     {"Read", "Glob", "Grep"},
	engine.EditTool:     {"Edit", "Write", "NotebookEdit"},
	engine.WebTool:      {"WebFetch", "WebSearch"},
	engine.SubagentTool: {"Agent", "Task", "Workflow"},
	engine.MCPTool:      {"mcp__*"},
}

// Kind returns the kind of one of Claude Code's tools.
func Kind(tool string) engine.ToolKind {
	for kind, names := range tools {
		if slices.Contains(names, tool) || kind == engine.MCPTool && strings.HasPrefix(tool, "mcp__") {
			return kind
		}
	}
	return ""
}

var efforts = []string{"low", "medium", "high", "xhigh", "max"}

// Describe finds the CLI and its credentials.
func (h *Host) Describe(ctx context.Context, route engine.Route) (p engine.Profile, err error) {
	p = engine.Profile{
		SkillDir: ".claude/skills", Paid: !h.Scripted,
		Records: engine.HostSources(), Denies: engine.ToolKinds(), Invokes: true, Plugins: true, MCP: true,
	}
	if h.program, p.Version, err = cli.Installed(ctx, route, "claude", "@anthropic-ai/claude-code", efforts); err != nil {
		return p, err
	}
	switch p.Program = h.program; {
	case h.Scripted:
	case h.Login:
		h.service, err = loginService()
	default:
		h.service, err = KeyService()
	}
	p.Secrets = h.service.Secrets
	return p, err
}

type conversation struct {
	stage *engine.Stage
	model *cli.Model // if scripted
	cmd   engine.Cmd
	id    string
	turns int
}

// Open prepares the command line. The CLI starts anew for each turn.
func (h *Host) Open(ctx context.Context, s *engine.Stage) (engine.Conversation, error) {
	if err := refuseRedirects(ctx, s); err != nil {
		return nil, err
	}
	c := &conversation{stage: s, id: newUUID()}
	upstream := h.service.Upstream
	if s.Script != nil {
		c.model = scriptedModel(s)
		upstream = c.model.Upstream(vendor)
	}
	urls, err := s.Connect(ctx, upstream)
	if err != nil {
		return nil, err
	}
	env := map[string]string{
		"ANTHROPIC_BASE_URL": urls[vendor], "CLAUDE_CODE_GATEWAY_HINT_HEADERS": "1", "CLAUDE_CODE_NO_MODEL_FALLBACK": "1",
		"CLAUDE_CODE_DISABLE_NONESSENTIAL_TRAFFIC": "1", "CLAUDE_CODE_DISABLE_AUTO_MEMORY": "1", "CLAUDE_CODE_MAX_RETRIES": "2",
	}
	if s.Script != nil { // each step starts in the workspace, as on every host
		env["CLAUDE_BASH_MAINTAIN_PROJECT_WORKING_DIR"] = "1"
	}
	if s.StubDir != "" { // sourced before each of the agent's commands, and none of the CLI's own
		script := fmt.Sprintf("export PATH=%s:\"$PATH\"\nunset -f %s 2>/dev/null || :\n", shellquote.Join(s.StubDir), shellquote.Join(s.Spec.Recorded()...))
		if env["CLAUDE_ENV_FILE"], err = s.Provide("claude-env.sh", script); err != nil {
			return nil, err
		}
	}
	c.cmd.Env = []string{"IS_SANDBOX=1", "CLAUDE_CODE_TMPDIR=" + s.Temp, cmp.Or(h.service.token, "ANTHROPIC_API_KEY="+cli.DummyKey)}
	for name, value := range env {
		c.cmd.Env = append(c.cmd.Env, name+"="+value)
	}
	c.cmd.Args = append([]string{h.program}, arguments(ctx, s, env)...)
	return c, nil
}

func arguments(ctx context.Context, s *engine.Stage, env map[string]string) []string {
	// Settings given here win over the workspace's. Instructions above the workspace are not the case's.
	settings := struct {
		Env      map[string]string `json:"env"`
		Excludes []string          `json:"claudeMdExcludes"`
	}{Env: env}
	for dir := s.Work; dir != "/"; {
		dir = path.Dir(dir)
		settings.Excludes = append(settings.Excludes, path.Join(dir, "*.md"), path.Join(dir, ".claude/**"))
	}
	args := []string{"--print", "--output-format", "stream-json", "--verbose", "--forward-subagent-text", "--dangerously-skip-permissions",
		"--settings", cli.JSON(settings), "--strict-mcp-config"}
	if s.Script == nil && s.Route.Model != "" {
		args = append(args, "--model="+s.Route.Model)
	}
	if s.Route.Effort != "" {
		args = append(args, "--effort="+s.Route.Effort)
	}
	if s.NoTools {
		return append(args, "--tools", "", "--disable-slash-commands")
	}
	for _, kind := range engine.ToolKinds() {
		if slices.Contains(s.Spec.Deny, kind) || kind == engine.WebTool && !s.Web() {
			args = append(args, "--disallowedTools="+strings.Join(tools[kind], ","))
		}
	}
	for _, name := range text.Keys(s.Plugins) {
		args = append(args, "--plugin-dir="+s.Plugins[name])
	}
	if _, err := s.ReadFile(ctx, ".mcp.json"); err == nil {
		args = append(args, "--mcp-config="+path.Join(s.Work, ".mcp.json"))
	}
	for _, server := range s.Spec.MCP {
		args = append(args, fmt.Sprintf(`--mcp-config={"mcpServers":{%q:{"command":%s,"args":%s,"env":{"PATH":%s}}}}`,
			server.Name, cli.JSON(server.Command[0]), cli.JSON(server.Command[1:]), cli.JSON(s.AgentPath())))
	}
	return args
}

// refuseRedirects keeps a case from seeming to test a service that it never reaches.
func refuseRedirects(ctx context.Context, s *engine.Stage) error {
	for _, file := range []string{".claude/settings.json", ".claude/settings.local.json", s.Home + "/.claude/settings.json"} {
		settings, _ := s.ReadFile(ctx, file) // most cases have none
		for _, name := range []string{"ANTHROPIC_BASE_URL", "ANTHROPIC_UNIX_SOCKET", "CLAUDE_CODE_USE_BEDROCK", "CLAUDE_CODE_USE_VERTEX", "CLAUDE_CODE_USE_FOUNDRY"} {
			if gjson.GetBytes(settings, "env."+name).Exists() {
				return fmt.Errorf("%s sets %s, which would lead the CLI away from the gateway: remove it in set-up", file, name)
			}
		}
	}
	return nil
}

func newUUID() string {
	var b [16]byte
	rand.Read(b[:])
	b[6], b[8] = b[6]&0x0f|0x40, b[8]&0x3f|0x80
	return fmt.Sprintf("%x-%x-%x-%x-%x", b[:4], b[4:6], b[6:8], b[8:10], b[10:])
}

func (c *conversation) Turn(ctx context.Context, p engine.Prompt) (engine.Reply, error) {
	s, cmd := c.stage, c.cmd
	flag := "--resume="
	if c.turns++; c.turns == 1 {
		flag = "--session-id="
	}
	if p.Skill != "" {
		p.Text = "/" + p.Skill + " " + p.Text
	}
	if c.model != nil {
		c.model.Play(s.Script.Turn(c.turns))
	}
	cmd.Args, cmd.Env = append(slices.Clip(cmd.Args), flag+c.id), append(slices.Clip(cmd.Env), "PATH="+s.Path)
	cmd.Stdin = strings.NewReader(p.Text)
	d := &decoder{report: s, invoked: p.Skill != ""}
	reply, err := cli.Turn(ctx, s, cmd, d)
	slices.Sort(d.ended)
	for _, id := range s.Traffic().Results {
		if _, shown := slices.BinarySearch(d.ended, id); !shown {
			s.Gap(engine.ToolsSource, "a model got the result of a tool call that the CLI's events do not show")
		}
	}
	cli.KeepLogs(ctx, s, s.Home+"/.claude/projects", c.turns)
	if err == nil && c.turns == 1 {
		err = c.checkLoaded(d.init.Get("skills").Array())
	}
	return reply, err
}

// checkLoaded finds a skill that the CLI went on without: one that it offered
// neither to the model nor to the user.
func (c *conversation) checkLoaded(invocable []gjson.Result) error {
	for _, skill := range c.stage.Spec.Skills() {
		named := func(r gjson.Result) bool { return r.Str == skill.Name || r.Str == skill.Declared }
		if !skill.Conditional && c.stage.Advertised(skill) == engine.AdvertisedNot && !slices.ContainsFunc(invocable, named) {
			return fmt.Errorf("claude did not load the skill %s", skill.Name)
		}
	}
	return nil
}
