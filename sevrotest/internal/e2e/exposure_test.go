package e2e

import (
	"fmt"
	"slices"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/sevro-go/sevro/engine"
	"github.com/sevro-go/sevro/sevrotest/internal/testenv"
)

// skill returns a skill of about size bytes, with all that hosts escape or replace.
func skill(name, front string, lines, size int) string {
	var b strings.Builder
	fmt.Fprintf(&b, "-- skills/%s/SKILL.md --\n---\nname: %[1]s\ndescription: The %[1]s skill, for long jobs.\n%s---\n", name, front)
	b.WriteString("Apply this to $ARGUMENTS, with awk '{print $1}' and ${CLAUDE_SKILL_DIR}/tool, after !`echo now`.\n")
	for i := range lines {
		line := fmt.Sprintf("%s %d:\tsay \"é\" in C:\\new\\table ", name, i)
		b.WriteString(line + strings.Repeat("w", max(size/lines-len(line)-1, 0)) + "\n")
	}
	return b.String() + "Stop.\n"
}

// A route is one way for a skill's text to travel to the model.
type route struct {
	name         string
	flags        string // of the agent line
	main, sub    func(name, file string) []reply
	count        int
	small, large engine.Exposure
	via          string
	bySubagent   bool
}

const full, partial, none = engine.ExposureFull, engine.ExposurePartial, engine.ExposureNone

func shellLine(host, format string) func(_, file string) []reply {
	return func(_, file string) []reply { return []reply{run(host, fmt.Sprintf(format, file))} }
}

func commonRoutes(host string) []route {
	return []route{
		{name: "explicit", flags: "-skill", small: full, large: full, via: "explicit"},
		{name: "pages", small: full, large: full, via: "read", main: func(_, file string) (pages []reply) {
			for from := 1; from < 1000; from += 200 {
				pages = append(pages, run(host, fmt.Sprintf("sed -n %d,%dp %s", from, from+199, file)))
			}
			return pages
		}},
		{name: "subagent", small: full, large: partial, via: "read", bySubagent: true,
			main: func(_, _ string) []reply { return delegate(host, "") }, sub: shellLine(host, "cat %s")},
		{name: "listing", small: none, large: none, main: shellLine(host, "ls -l %[1]s; head -4 %[1]s; wc %[1]s")},
		{name: "grep", small: partial, large: partial, via: "read", main: shellLine(host, "grep -r ' 7:' $(dirname %s)")},
	}
}

func claudeRoutes() []route {
	read := func(_, file string) []reply {
		return []reply{{tool: "Read", input: `{"file_path":` + quote(file) + `}`}}
	}
	return []route{
		{name: "skill-tool", small: full, large: full, via: "skill-tool", main: func(name, _ string) []reply {
			return []reply{{tool: "Skill", input: `{"skill":` + quote(name) + `,"args":"x y"}`}}
		}},
		{name: "read", small: full, large: full, via: "read", main: read},
		{name: "read-first-page", count: 30000, small: full, large: partial, via: "read", main: read},
		{name: "cat", small: full, large: partial, via: "read", main: shellLine("claude", "cat %s")},
		{name: "nl", small: full, large: partial, via: "read", main: shellLine("claude", "nl %s")},
		{name: "cat-and-fail", small: partial, large: partial, via: "read", main: shellLine("claude", "cat %s; false")},
	}
}

func codexRoutes() []route {
	code := func(format, program string) func(_, file string) []reply {
		return func(_, file string) []reply {
			return []reply{{tool: "exec", input: fmt.Sprintf("const result = await tools.exec_command({cmd: %q}); %s", program+" "+file, format)}}
		}
	}
	return []route{
		{name: "escaped-once", small: full, large: partial, via: "read", main: code("text(result)", "cat")},
		{name: "escaped-once-nl", small: full, large: partial, via: "read", main: code("text(result)", "nl")},
		{name: "escaped-twice", small: full, large: partial, via: "read", main: code("text([JSON.stringify(result)])", "cat")},
		{name: "raw", small: full, large: partial, via: "read", main: code("text(result.output)", "cat")},
		{name: "exec-command", small: full, large: partial, via: "read", main: shellLine("codex", "cat %s")},
		{name: "never-shown", small: none, large: none, main: code("", "cat")},
	}
}

var skillDirs = map[string]string{"claude": ".claude/skills/", "codex": ".agents/skills/"}

func TestWhatReachesTheModel(t *testing.T) {
	t.Parallel()
	skills := skill("small", "", 300, 12_800) + skill("large", "", 900, 60_500)
	eachCLI(t, func(t *testing.T, host string) {
		own := map[string][]route{"claude": claudeRoutes(), "codex": codexRoutes()}[host]
		for _, route := range slices.Concat(commonRoutes(host), own) {
			for name, want := range map[string]engine.Exposure{"small": route.small, "large": route.large} {
				t.Run(route.name+"/"+name, func(t *testing.T) {
					var replies [2][]reply
					for i, f := range []func(string, string) []reply{route.main, route.sub} {
						if f != nil {
							replies[i] = f(name, skillDirs[host]+name+"/SKILL.md")
						}
					}
					m := playing(t, replies[0], replies[1])
					m.count = route.count
					flags := strings.Replace(route.flags, "-skill", "-skill "+name, 1)
					trial := scenario(t, "agent "+flags+" 'Go on.'\nused-skill "+name+"\n! used-skill "+name+"\n\n! used-skill "+name+"\n"+skills).run(m.live(host)).only()
					r := trial.record()
					require.Equal(t, engine.ExecutionCompleted, r.Execution, r.Reason)
					assert.Equal(t, want == none, r.Checks[1].Status == engine.Passed, "! used-skill passes only with none of it")
					for _, s := range r.Skills {
						assert.True(t, s.Complete)
						assert.Equal(t, engine.AdvertisedDescribed, s.Advertised)
						if s.Name != name {
							assert.Equal(t, none, s.Exposure)
							continue
						}
						assert.Equal(t, want, s.Exposure)
						for _, sighting := range s.Sightings {
							assert.EqualValues(t, route.via, sighting.Via)
							assert.Equal(t, route.bySubagent, sighting.Agent != "")
						}
					}
				})
			}
		}
	})
}

func TestTwoSkillsWithOneBody(t *testing.T) {
	t.Parallel()
	eachCLI(t, func(t *testing.T, host string) {
		const body = "---\nSweep the floor before you load the kiln.\n"
		const source = "agent Go.\n# unavailable: whose is it\n! used-skill one\n" +
			"-- skills/one/SKILL.md --\n---\nname: one\ndescription: One.\n" + body + "-- skills/two/SKILL.md --\n---\nname: two\ndescription: Two.\n" + body
		trial := scenario(t, source).run(playing(t, []reply{run(host, "cd "+skillDirs[host]+"o*; tail -1 S*")}, nil).live(host)).only()
		trial.asNamed(source)
		assert.Equal(t, engine.ExposureAmbiguous, trial.record().Skills[1].Exposure)
	})
}

func TestClaudeSkillsInSubagents(t *testing.T) {
	const host = "claude"
	testenv.Need(t, host)
	t.Parallel()
	files := skill("forked", "context: fork\n", 5, 300) + skill("kept", "", 5, 300) +
		"-- workspace/.claude/agents/keeper.md --\n---\nname: keeper\ndescription: Keeps.\nskills: [kept]\n---\nKeep.\n"
	for _, c := range []struct {
		line, name, via string
		main            []reply
	}{
		{"agent Go.", "forked", "skill-tool", []reply{{tool: "Skill", input: `{"skill":"forked"}`}}},
		{"agent -skill forked Go.", "forked", "explicit", nil},
		{"agent -skill forked Go.\nagent -skill forked Go.", "forked", "explicit", nil},
		{"agent Go.", "kept", "preloaded", delegate(host, `,"subagent_type":"keeper"`)},
	} {
		r := scenario(t, c.line+"\nused-skill "+c.name+"\nran -count=1 by-sub\n"+files).run(playing(t, c.main, []reply{run(host, "echo by-sub")}).live(host)).exits(0).only().record()
		first := r.Skills[slices.IndexFunc(r.Skills, func(s engine.SkillEvidence) bool { return s.Name == c.name })].Sightings[0]
		assert.EqualValues(t, c.via, first.Via, c.line)
		assert.NotEmpty(t, first.Agent, c.line)
	}
}
