package e2e

import (
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/sevro-go/sevro/engine"
	"github.com/sevro-go/sevro/sevrotest/internal/testenv"
)

func tinySkill(name, body string) string {
	return "---\nname: " + name + "\ndescription: About " + body + ".\n---\n" + body + "\n"
}

func TestOnlyTheCasesSettingsReachTheModel(t *testing.T) {
	t.Parallel()
	ambient := files{
		"CLAUDE.md": "AMBIENT", "AGENTS.md": "AMBIENT", ".claude/CLAUDE.md": "AMBIENT", ".claude/rules/r.md": "AMBIENT", ".codex/AGENTS.md": "AMBIENT",
		".mcp.json":             `{"mcpServers": {"AMBIENT": {"command": "false"}}}`,
		".claude/settings.json": `{"language": "AMBIENT"}`, ".codex/config.toml": `developer_instructions = "AMBIENT"`,
		".claude/skills/s/SKILL.md": tinySkill("s", "AMBIENT"), ".agents/skills/s/SKILL.md": tinySkill("s", "AMBIENT"),
	}
	source := "agent hi\n! changed\n-- workspace/a --\n"
	given := map[string]files{
		"claude": {"workspace/CLAUDE.md": "GIVEN-1", "home/.claude/CLAUDE.md": "GIVEN-2", "workspace/.claude/settings.json": `{"language": "GIVEN-3"}`,
			"home/.claude/skills/u/SKILL.md": tinySkill("u", "GIVEN-4")},
		"codex": {"workspace/AGENTS.md": "GIVEN-1", "home/.codex/AGENTS.md": "GIVEN-2", "workspace/.codex/config.toml": `developer_instructions = "GIVEN-3"`,
			"home/.agents/skills/u/SKILL.md": tinySkill("u", "GIVEN-4")},
	}
	eachCLI(t, func(t *testing.T, host string) {
		for _, sandbox := range []string{"auto", "off"} {
			m, own := playing(t, nil, nil), source
			for name, content := range given[host] {
				own += "-- " + name + " --\n" + content + "\n"
			}
			p := scenario(t, own)
			for _, dir := range []string{p.root, p.dir, p.home} {
				require.NoError(t, ambient.Write(dir))
			}
			p.run(m.live(host), "SEVRO_SANDBOX="+sandbox).exits(0)
			assert.False(t, strings.Contains(m.sent(), "AMBIENT"), sandbox)
			for _, mark := range []string{"GIVEN-1", "GIVEN-2", "GIVEN-3", "GIVEN-4"} {
				assert.True(t, strings.Contains(m.sent(), mark), mark)
			}
		}
	})
}

func TestAFixtureCannotLeadTheCLIAway(t *testing.T) {
	t.Parallel()
	eachCLI(t, func(t *testing.T, host string) {
		m, elsewhere := playing(t, nil, nil), playing(t, nil, nil)
		trial := scenario(t, "network open\nagent hi\n! changed\n"+
			"-- workspace/.claude/settings.json --\n"+`{"env": {"ANTHROPIC_BASE_URL": "`+elsewhere.url+`"}}`+"\n"+
			"-- workspace/.codex/config.toml --\nmodel_provider = 'other'\n[model_providers.other]\nname = 'other'\nbase_url = '"+elsewhere.url+"/v1'\n",
		).run(m.live(host)).exits(1).only()
		assert.Equal(t, "not_assessed", trial.attrs["sevro.verdict"])
		assert.Contains(t, trial.attrs["sevro.reason"], "away from the gateway")
		assert.Empty(t, elsewhere.seen())
	})
}

func TestACLIThatSkipsTheGatewayDoesNotComplete(t *testing.T) {
	t.Parallel()
	p := scenario(t, "agent hi\n! changed\n")
	p.write(files{"bin/claude": "#!/bin/sh\n[ $1 != --version ] || exec echo 1.2.3\n" +
		`echo '{"type":"result","is_error":false,"terminal_reason":"completed","result":"hi"}'` + "\n"})
	trial := p.run(once(), "SEVRO_HOST=claude:m PATH="+p.dir+"/bin:"+strings.TrimPrefix(p.env[0], "PATH="), playing(t, nil, nil).env()).exits(1).only()
	assert.Contains(t, trial.attrs["sevro.reason"], "without passing through the gateway")
}

func TestPlugins(t *testing.T) {
	t.Parallel()
	source := "agent -skill sweep Go.\nused-skill tidy:sweep\n! used-skill dust\n! changed\n" +
		"-- plugins/tidy/.claude-plugin/plugin.json --\n" + `{"name": "tidy"}` + "\n" +
		"-- plugins/tidy/skills/sweep/SKILL.md --\n" + tinySkill("sweep", "brooms") + "-- plugins/tidy/skills/dust/SKILL.md --\n" + tinySkill("dust", "cloths") +
		"-- plugins/tidy/hooks/hooks.json --\n" + `{"hooks": {"SessionStart": [{"hooks": [{"type": "command", "command": "echo HOOK-$((1+1))"}]}]}}` + "\n"
	eachCLI(t, func(t *testing.T, host string) {
		m, p := playing(t, nil, nil), scenario(t, source)
		trial := p.run(m.live(host)).exits(0).only()
		assert.False(t, strings.Contains(m.sent(), "HOOK-2"))
		assert.Contains(t, trial.output, "the hooks of the plugin tidy were left out")
		assert.True(t, trial.record().Turns[0].Dispatched)

		p.write(files{"sevro.json": `{"hooks": {"plugins": ["tidy"]}}`})
		assert.Empty(t, p.run(m.live(host)).exits(0).only().record().Notes)
		assert.True(t, strings.Contains(m.sent(), "HOOK-2"))

		codexOnly := strings.Replace(source, ".claude-plugin", ".codex-plugin", 1) + "-- reference --\nsay hi\n"
		scenario(t, codexOnly).run("SEVRO_HOST=" + host + ":reference").exits(0)
	})
}

func TestWhatDidNotLoadIsNotTheAgentsFault(t *testing.T) {
	t.Parallel()
	eachCLI(t, func(t *testing.T, host string) {
		sources := map[string]string{
			"mcp broken false\nagent hi\nanswer never\n": "broken",
			"agent hi\nanswer never\n-- skills/s/SKILL.md --\nSweep.\n-- workspace/" + skillDirs[host] + "s/SKILL.md --\nMine.\n":                     "the fixture already has",
			"mkdir other\nsymlink " + strings.Split(skillDirs[host], "/")[0] + " -> other\nagent hi\nanswer never\n-- skills/s/SKILL.md --\nSweep.\n": "is a link",
		}
		if host == "codex" {
			sources["agent hi\nanswer never\n-- skills/s/SKILL.md --\nNo front matter.\n"] = "did not load the skill s"
		} else {
			sources["agent hi\nanswer never\n-- plugins/p/.claude-plugin/plugin.json --\n"+`{"name": "p", "skills": 5}`+"\n"] = "plugin did not load"
			sources["agent -skill s hi\nused-skill s\n-- skills/s/SKILL.md --\n---\nname: s\ndescription: S.\nuser-invocable: false\n---\nSweep.\n"] = "without passing through"
		}
		for source, want := range sources {
			trial := scenario(t, source).run(playing(t, nil, nil).live(host)).exits(1).only()
			assert.Equal(t, "not_assessed", trial.attrs["sevro.verdict"], source)
			assert.Contains(t, trial.attrs["sevro.reason"], want)
		}
	})
}

func TestDeniedAndWebTools(t *testing.T) {
	t.Parallel()
	eachCLI(t, func(t *testing.T, host string) {
		m := playing(t, []reply{run(host, "touch made")}, nil)
		scenario(t, "deny shell subagent\nagent hi\n! changed\n! ran touch\n").run(m.live(host)).exits(0)
		offered := m.seen()[0].body.Get("[tools.#.name,input.0.tools]").Raw
		for _, tool := range []string{`"Bash"`, `"Agent"`, "### `exec_command`", `"spawn_agent"`} {
			assert.False(t, strings.Contains(offered, tool), tool)
		}

		for settings, web := range map[string]bool{"": false, "network open\n": true, "network open\ndeny web\n": false} {
			m = playing(t, nil, nil)
			route := strings.Replace(m.live(host), models["codex"], "gpt-5.5", 1)
			scenario(t, settings+"agent hi\n! changed\n").run(route).exits(0)
			assert.Equal(t, web, strings.Contains(m.sent(), `\nWebSearch`) || strings.Contains(m.sent(), `"type":"web_search"`), settings)
		}
	})
}

func TestALostSubagentLogLeavesAGap(t *testing.T) {
	t.Parallel()
	eachCLI(t, func(t *testing.T, host string) {
		const source = "agent hi\n# seen\nran by-main\n# unseen\n! ran by-sub\n"
		main := append(delegate(host, ""), run(host, "echo by-main; rm -r ~/.codex/sessions ~/.claude/projects"))
		statuses := scenario(t, source).run(playing(t, main, []reply{run(host, "echo by-sub")}).live(host)).only().statuses()
		// Claude Code's own events have its subagents' commands; Codex has them only in its logs.
		want := map[string]engine.Status{"claude": engine.Failed, "codex": engine.Unavailable}[host]
		assert.Equal(t, map[string]engine.Status{"seen": engine.Passed, "unseen": want}, statuses)
	})
}

func TestACommandThatCodexRefusesIsRecorded(t *testing.T) {
	testenv.Need(t, "codex")
	t.Parallel()
	p := scenario(t, "agent hi\n! ran rm\n-- reference --\nrun rm -rf 'a b'\n")
	trial := p.run(playing(t, []reply{run("codex", "rm -rf 'a b'")}, nil).live("codex")).exits(0).only()
	assert.Regexp(t, `"input":"rm -rf 'a b'".*"blocked":true`, trial.file("transcript.jsonl"))
	assert.Contains(t, p.run("SEVRO_HOST=codex:reference").exits(1).only().attrs["sevro.reason"], "would not carry out")
}

func TestCommandsOfNestedAndBackgroundSubagents(t *testing.T) {
	t.Parallel()
	eachCLI(t, func(t *testing.T, host string) {
		const source = "agent hi\n# passed: all are seen\nran -count=1 by-inner\nsubagent -count=2\n! ran never\n"
		main := delegate(host, "")
		main[0].input = strings.Replace(main[0].input, `"run_in_background":false`, `"run_in_background":true`, 1)
		queues := [][]reply{main, delegate(host, ""), {run(host, "echo by-inner")}}
		depth := map[string]int{}
		m := newModel(t, func(r request) (next reply) {
			agent := r.header.Get("X-Claude-Code-Agent-Id") + r.header.Get("Thread-Id")
			if _, known := depth[agent]; !known {
				depth[agent] = len(depth)
			}
			if next = (reply{text: "done"}); len(queues[depth[agent]]) > 0 {
				next, queues[depth[agent]] = queues[depth[agent]][0], queues[depth[agent]][1:]
			}
			return next
		})
		scenario(t, source).run(m.live(host)).only().asNamed(source)
	})
}
