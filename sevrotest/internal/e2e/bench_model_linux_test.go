package e2e

import (
	"fmt"
	"io"
	"net/http"
	"net/http/httptest"
	"os/exec"
	"path/filepath"
	"strconv"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/sevro-go/sevro/engine/fixture"
	"github.com/sevro-go/sevro/sevrotest/internal/testenv"
)

func BenchmarkRealClaude(b *testing.B) {
	testenv.Need(b, "claude")
	const cases = 20
	skill := tinySkill("skill", "Keep each change small, and say what it was.")
	evals := files{"skill/SKILL.md": skill}
	plugin := files{".claude-plugin/plugin.json": `{"name": "kit"}`, "skills/skill/SKILL.md": skill}
	for i := range cases {
		evals[fmt.Sprintf("testdata/%d.txtar", i)] = "mount ../skill\nagent 'Say hello.'\nanswer hello\n"
		plugin[fmt.Sprintf("evals/%d/prompt.md", i)] = "---\nmax_turns: 3\nallowed_tools: [Skill]\n---\nSay hello.\n"
		plugin[fmt.Sprintf("evals/%d/graders/hello.md", i)] = "---\ntype: regex\npattern: hello\n---\n"
	}
	for _, jobs := range []int{1, 4} {
		b.Run(fmt.Sprint("jobs=", jobs), func(b *testing.B) {
			p, m := newProject(b, evals), newModel(b, func(request) reply { return reply{text: "hello"} })
			claude := func(dir string, args ...string) error {
				cmd := exec.Command(filepath.Join(testenv.Root(), ".ci/node_modules/.bin/claude"), append(args, "--model="+models["claude"])...)
				cmd.Dir, cmd.Env = dir, append(strings.Fields(m.env()), "PATH="+testenv.Path(), "HOME="+b.TempDir(), "TMPDIR="+p.tmp,
					"IS_SANDBOX=1", "CLAUDE_CODE_DISABLE_NONESSENTIAL_TRAFFIC=1", "CLAUDE_CODE_DISABLE_AUTO_MEMORY=1")
				if out, err := cmd.CombinedOutput(); err != nil {
					return fmt.Errorf("%w: %s", err, out)
				}
				return nil
			}
			bareDir, pluginDir := filepath.Join(p.root, "bare"), filepath.Join(p.root, "plugin")
			require.NoError(b, plugin.Write(pluginDir))
			_, err := fixture.Fixture{Files: files{".claude/skills/skill/SKILL.md": skill}}.Build(b.Context(), bareDir)
			require.NoError(b, err)
			var work, bare, peer float64
			for b.Loop() {
				bare += inParallel(b, cases, jobs, func(i int) error {
					return claude(bareDir, "--print", "Say hello.", "--output-format", "stream-json", "--verbose", "--forward-subagent-text",
						"--dangerously-skip-permissions", "--settings", `{"env": {"CLAUDE_CODE_NO_MODEL_FALLBACK": "1"}, "claudeMdExcludes": ["/*.md", "/.claude/**"]}`,
						"--strict-mcp-config", "--disallowedTools=WebFetch,WebSearch", fmt.Sprintf("--session-id=00000000-0000-4000-8000-%012d", i))
				})
				work += p.seconds(cases, m.live("claude"), fmt.Sprint("SEVRO_JOBS=", jobs))
				peer += timed(func() {
					require.NoError(b, claude(pluginDir, "plugin", "eval", ".", "--trust-plugin", "--no-publish", "--runs=1", "--ablation=none", "-j", fmt.Sprint(jobs), "--output-dir", b.TempDir()))
				})
			}
			require.Len(b, m.seen(), 3*cases*b.N)
			compared(b, work, bare)
			added(b, work, bare, cases, "ms/case")
			added(b, peer, bare, cases, "plugin-eval-ms/case")
		})
	}
}

// talker sends 200 requests, each with one more tool result of 10 kB, and prints the seconds that they took.
const talker = `#!/usr/bin/env python3
import http.client, json, os, sys, time, urllib.parse
url = urllib.parse.urlparse(os.environ["ANTHROPIC_BASE_URL"])
link, messages, spent = http.client.HTTPConnection(url.netloc), [json.dumps({"role": "user", "content": "Begin."})], 0
for n in range(200):
    body = ('{"model": "m", "stream": true, "messages": [%s]}' % ",".join(messages)).encode()
    started = time.perf_counter()
    link.request("POST", url.path + "/v1/messages", body, {"x-api-key": "k"})
    assert b"message_stop" in link.getresponse().read()
    spent += time.perf_counter() - started
    result = "".join("line %d of the result %d of this long conversation\n" % (i, n) for i in range(200))
    messages.append(json.dumps({"role": "assistant", "content": [{"type": "tool_use", "id": "t%d" % n, "name": "Bash", "input": {}}]}))
    messages.append(json.dumps({"role": "user", "content": [{"type": "tool_result", "tool_use_id": "t%d" % n, "content": result}]}))
print(spent)
`

func BenchmarkLongConversation(b *testing.B) {
	testenv.Need(b, "bwrap", "python3")
	content := files{"talker": talker, "testdata/a.txtar": "mount ../skills/*\nagent go\n! used-skill s7\n"}
	for i := range 100 {
		var body strings.Builder
		for line := range 100 {
			fmt.Fprintf(&body, "Rule %d of the skill numbered %d says to keep things as they are.\n", line, i)
		}
		content[fmt.Sprintf("skills/s%d/SKILL.md", i)] = tinySkill(fmt.Sprint("s", i), body.String())
	}
	server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		_, _ = io.Copy(io.Discard, r.Body) // the talker notices a broken link
		for _, event := range messageEvents(reply{text: "More.", model: "m"}, 1) {
			fmt.Fprintf(w, "data: %s\n\n", event)
		}
	}))
	defer server.Close()
	p, service := newProject(b, content), "ANTHROPIC_BASE_URL="+server.URL
	seconds := func(printed string) float64 {
		n, err := strconv.ParseFloat(strings.TrimSpace(printed), 64)
		require.NoError(b, err)
		return n
	}
	var work, yardstick, trial, alone float64
	for b.Loop() {
		cmd := exec.Command(filepath.Join(p.dir, "talker"))
		cmd.Env = []string{"PATH=" + testenv.Path(), service}
		alone += timed(func() {
			out, err := cmd.Output()
			require.NoError(b, err)
			yardstick += seconds(string(out))
		})
		record := p.run(service, "ANTHROPIC_API_KEY="+apiKey, "SEVRO_HOST=exec:./talker SEVRO_TRIALS=1").exits(0).only().record()
		work, trial = work+seconds(record.Turns[0].Answer), trial+float64(record.DurationMS)/1000
	}
	compared(b, work, yardstick)
	added(b, work, yardstick, 200, "ms/request")
	added(b, trial, alone, 200, "ms/request-with-grading")
}
