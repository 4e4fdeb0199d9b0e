// Package codex runs the Codex CLI.
package codex

import (
	"cmp"
	"context"
	"fmt"
	"path"
	"regexp"
	"slices"
	"strings"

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

var efforts = []string{"none", "minimal", "low", "medium", "high", "xhigh", "max", "ultra"}

// Describe finds the CLI and its credentials.
func (h *Host) Describe(ctx context.Context, route engine.Route) (p engine.Profile, err error) {
	p = engine.Profile{
		Paid: !h.Scripted, Records: engine.HostSources(), Invokes: true, Plugins: true, MCP: true,
		Denies: []engine.ToolKind{engine.ShellTool, engine.WebTool, engine.SubagentTool},
	}
	if h.program, p.Version, err = cli.Installed(ctx, route, "codex", "@openai/codex", efforts); err != nil {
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
	stage   *engine.Stage
	model   *cli.Model // if scripted
	program string
	flags   []string
	env     []string
	thread  string
	turns   int
	read    map[string]int // lines of each subagent's log that earlier turns took
}

const keyVariable = "SEVRO_CODEX_KEY"

// Open prepares the command line and installs plugins. The CLI starts anew for each turn.
func (h *Host) Open(ctx context.Context, s *engine.Stage) (engine.Conversation, error) {
	c := &conversation{stage: s, program: h.program, read: map[string]int{}}
	upstream := h.service.Upstream
	if s.Script != nil {
		c.model = scriptedModel(s)
		upstream = c.model.Upstream(vendor)
	}
	if s.NoTools {
		upstream.Rewrite = withoutTools
	}
	urls, err := s.Connect(ctx, upstream)
	if err != nil {
		return nil, err
	}
	c.env = []string{keyVariable + "=" + cmp.Or(h.service.token, cli.DummyKey)}
	c.flags = []string{"--json", "--dangerously-bypass-approvals-and-sandbox", "--skip-git-repo-check"}
	if s.Script == nil && s.Route.Model != "" {
		c.flags = append(c.flags, "--model="+s.Route.Model)
	}
	if s.Hooks {
		c.flags = append(c.flags, "--dangerously-bypass-hook-trust")
	}
	for _, setting := range settings(s, urls[vendor], h.service.account) {
		c.flags = append(c.flags, "-c", setting)
	}
	return c, c.installPlugins(ctx)
}

// settings win over the config.toml files of the case's home and workspace. A
// JSON string, or a list of them, is TOML too.
func settings(s *engine.Stage, url, account string) []string {
	var headers string
	if account != "" {
		headers = fmt.Sprintf(`, http_headers={"chatgpt-account-id"=%s}`, cli.JSON(account))
	}
	all := []string{
		`model_provider="sevro"`,
		fmt.Sprintf(`model_providers.sevro={name="sevro", base_url=%s, env_key=%q, wire_api="responses", request_max_retries=0, stream_max_retries=2%s}`,
			cli.JSON(url), keyVariable, headers),
		fmt.Sprintf(`projects={%s={trust_level="trusted"}}`, cli.JSON(s.Work)),
		fmt.Sprintf(`shell_environment_policy.exclude=[%q]`, keyVariable),
		"allow_login_shell=false", "check_for_update_on_startup=false", "analytics.enabled=false",
		"features.apps=false", "features.unbounded_connection_retries=false", "features.enable_request_compression=false",
		"features.omit_skill_descriptions=false", fmt.Sprintf("features.plugins=%v", len(s.Plugins) > 0),
	}
	add := func(wanted bool, settings ...string) {
		if wanted {
			all = append(all, settings...)
		}
	}
	denied := func(kind engine.ToolKind) bool { return s.NoTools || slices.Contains(s.Spec.Deny, kind) }
	add(s.Route.Effort != "", "model_reasoning_effort="+cli.JSON(s.Route.Effort))
	add(s.StubDir != "", "shell_environment_policy.set.PATH="+cli.JSON(s.AgentPath())) // for the agent's commands, not the CLI's own
	add(!s.Web(), `web_search="disabled"`)
	add(denied(engine.ShellTool), "features.shell_tool=false")
	add(denied(engine.SubagentTool), "features.multi_agent=false", "agents.enabled=false")
	add(s.NoTools, "skills.bundled.enabled=false")
	for _, server := range s.Spec.MCP {
		add(true, fmt.Sprintf("mcp_servers.%s={command=%s, args=%s, env={PATH=%s}, required=true}",
			server.Name, cli.JSON(server.Command[0]), cli.JSON(server.Command[1:]), cli.JSON(s.AgentPath())))
	}
	return all
}

// installPlugins goes through a local marketplace, which is the only way in.
func (c *conversation) installPlugins(ctx context.Context) error {
	s := c.stage
	if len(s.Plugins) == 0 {
		return nil
	}
	var entries []string
	var commands [][]string
	for _, name := range text.Keys(s.Plugins) {
		entries = append(entries, fmt.Sprintf(`{"name":%s,"source":{"source":"local","path":%s}}`, cli.JSON(name), cli.JSON("./"+name)))
		commands = append(commands, []string{"add", name + "@sevro"})
	}
	const catalogue = "/.agents/plugins/marketplace.json"
	file, err := s.Provide("plugins"+catalogue, `{"name":"sevro","plugins":[`+strings.Join(entries, ",")+`]}`)
	if err != nil {
		return err
	}
	for _, args := range append([][]string{{"marketplace", "add", strings.TrimSuffix(file, catalogue)}}, commands...) {
		var stderr cli.Tail
		exit, err := s.Run(ctx, engine.Cmd{Args: append([]string{c.program, "plugin"}, args...), Env: []string{"PATH=" + s.Path}, Stderr: &stderr})
		if err != nil || exit != 0 {
			return cmp.Or(err, fmt.Errorf("a plugin did not load: codex plugin %s: exit code %d%s", strings.Join(args, " "), exit, stderr.Quote()))
		}
	}
	return nil
}

func (c *conversation) Turn(ctx context.Context, p engine.Prompt) (engine.Reply, error) {
	s := c.stage
	args := slices.Concat([]string{c.program, "exec"}, c.flags, []string{"-"})
	if c.turns++; c.turns > 1 {
		args = slices.Concat([]string{c.program, "exec", "resume"}, c.flags, []string{c.thread, "-"})
	}
	if skill, err := s.Spec.Skill(p.Skill); err == nil {
		p.Text = "$" + skill.Declared + " " + p.Text
	}
	if c.model != nil {
		c.model.Play(s.Script.Turn(c.turns))
	}
	d := &decoder{report: s, resumes: c.thread}
	reply, err := cli.Turn(ctx, s, engine.Cmd{
		Args: args, Env: append([]string{"PATH=" + s.Path}, c.env...),
		Stdin: strings.NewReader(p.Text), Stderr: &cli.Lines{Each: d.Stderr},
	}, d)
	c.thread = d.thread
	for _, thread := range s.Traffic().Subagents {
		c.readSubagent(ctx, thread)
	}
	cli.KeepLogs(ctx, s, c.logs(), c.turns)
	if err == nil && c.turns == 1 {
		err = c.checkLoaded()
	}
	return reply, err
}

func (c *conversation) logs() string { return path.Join(c.stage.Home, ".codex/sessions") }

var explicitOnly = regexp.MustCompile(`(?m)^\s*allow_implicit_invocation:\s*false`)

// checkLoaded finds a skill that the CLI went on without, which it tells only to stderr.
func (c *conversation) checkLoaded() error {
	for _, m := range c.stage.Spec.Mounts {
		for _, skill := range m.Skills {
			if c.stage.Advertised(skill) == engine.AdvertisedNot && !explicitOnly.MatchString(m.Files[path.Join(skill.Dir, "agents/openai.yaml")]) {
				return fmt.Errorf("codex did not load the skill %s: it needs valid front matter with a name and a description", skill.Name)
			}
		}
	}
	return nil
}
