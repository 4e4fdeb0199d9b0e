package e2e

import (
	"fmt"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/sevro-go/sevro/engine"
	"github.com/sevro-go/sevro/sevrotest/internal/testenv"
)

const tidySkill = "---\nname: tidy\ndescription: Tidy a repository.\n---\nRemove whatever nothing refers to any longer, and say what went.\n"

// judgeByWord finds a proposition true unless it has the word FALSE.
const judgeByWord = `#!/bin/sh
awk -F'"' '/^ *"id": /{id=$4} /^ *"text": /{printf "%s{\"id\":\"%s\",\"reason\":\"r\",\"holds\":%s}", n++ ? "," : "{\"verdicts\":[", id, /FALSE/ ? "false" : "true"} END{print "]}"}'
`

const skillsTest = "-run=^TestSkills$"

func withEvals(t *testing.T, evals string, more files) *project {
	p := newProject(t, files{"skills/tidy/SKILL.md": tidySkill, "skills/tidy/evals/evals.json": evals, "judge": judgeByWord})
	p.write(more)
	return p
}

func TestEvalsJSONInItsShapes(t *testing.T) {
	t.Parallel()
	const passed, failed = engine.Passed, engine.Failed
	for name, c := range map[string]struct {
		evals, test string
		want        map[string]engine.Status
	}{
		"documented": {`{"skill_name": "tidy", "evals": [{"id": 1, "prompt": "echo hi", "expected_output": "FALSE", "files": [], "assertions": ["It greets.", "FALSE"]}]}`,
			"1", map[string]engine.Status{"It greets.": passed, "FALSE": failed}},
		"only an outcome": {`{"evals": [{"id": "a b", "prompt": "echo hi", "expected_output": "FALSE", "expectations": []}]}`, "a-b", map[string]engine.Status{"expected_output": failed}},
		"bare": {`[{"id": 2, "name": "x", "task": "echo hi", "trap": "t", "assertions": [{"id": "1.1", "text": "One"}, {"name": "n", "description": "Two"}, {"text": "FALSE", "type": "semantic"}]}]`,
			"2-x", map[string]engine.Status{"One": passed, "Two": passed, "FALSE": failed}},
		"cases": {`{"skill": "tidy", "cases": [{"slug": "s", "question": "echo hi", "ground_truth": "g", "expected_script": null, "expected_behavior": ["One"], "failure_conditions": ["FALSE"]}]}`,
			"s", map[string]engine.Status{"One": passed, "failure_conditions: FALSE": failed}},
		"lone, as Windows saves it": {"\ufeff{\r\n\"Prompt\": \"echo é\",\r\n\"expectedOutput\": \"Un café.\",\r\n\"files\": null}\r\n", "1", map[string]engine.Status{"expected_output": passed}},
		"turns": {`[{"turns": [{"prompt": "echo one", "assertions": [{"text": "1", "type": "contains", "value": "one"}]}, "echo two"], "assertions": [{"text": "2", "type": "contains", "value": "one"}]}]`,
			"1", map[string]engine.Status{"1": passed, "2": failed}},
		"what an assertion says is kept": {`[{"prompt": "echo hi", "category": "x", "assertions": [{"type": "FALSE_claim", "text": "a"}, {"text": "b", "category": "must_not FALSE"}, {"text": "c", "category": "style FALSE"}]}]`,
			"1", map[string]engine.Status{"a": failed, "b": failed, "c": passed}},
		"where it looks": {`[{"prompt": "mkdir dist void; echo key >dist/a; printf 'bin\\0ary' >b; git mv in/old.md in/new.md; exit", "files": {".gitignore": "dist", "in/old.md": "moved", "in/kept.md": ""}, "assertions": [
			{"text": "a", "type": "not_contains", "value": "key"}, {"text": "b", "type": "not_contains", "value": "ary"}, {"text": "c", "type": "not_contains", "value": "moved"},
			{"text": "d", "type": "response_contains", "value": "key"}, {"text": "e", "type": "dir_exists", "path": "void"}, {"text": "f", "type": "file_exists", "path": "kept.md"},
			{"text": "g", "type": "command_succeeds", "command": "no-such-program"}]}]`,
			"1", map[string]engine.Status{"a": failed, "b": failed, "c": passed, "d": failed, "e": passed, "f": failed, "g": engine.Error}},
		"what the judge cannot see": {`[{"prompt": "printf '\\0' >a.pdf; yes | head -c 3000000 >log", "assertions": ["True", "FALSE"]}]`,
			"1", map[string]engine.Status{"True": passed, "FALSE": engine.Unavailable}},
		"exact": {`[{"prompt": "mkdir out; echo Total: 42 >out/sum.txt; echo Done", "assertions": [
			{"text": "a", "type": "contains_phrase", "phrase": "done"}, {"text": "b", "type": "contains_phrase", "phrase": "done", "case_sensitive": true},
			{"text": "c", "type": "contains_pattern", "pattern": "^Total: (?=\\d\\d$)"}, {"text": "d", "type": "not_contains_pattern", "pattern": "\\d+"},
			{"description": "e", "type": "file_exists", "path": "sum.txt"}, {"description": "f", "type": "file_exists", "path": "out/*.md"},
			{"text": "g", "check": {"contains_any": ["nope", "42"]}}, {"text": "h", "check": {"contains_all": ["nope", "42"]}},
			{"text": "i", "type": "file_contains", "path": "out/sum.txt", "pattern": "Done"}, {"text": "j", "type": "command_succeeds", "command": "grep -q 42 out/sum.txt"},
			{"text": "k", "type": "contains", "value": "done", "unless": "FALSE"}, {"text": "l", "type": "not_contains", "value": "sum.txt"}]}]`,
			"1", map[string]engine.Status{"a": passed, "b": failed, "c": passed, "d": failed, "e": passed, "f": failed, "g": passed, "h": failed, "i": failed, "j": passed, "k": failed, "l": passed}},
	} {
		p := withEvals(t, c.evals, nil)
		trial := p.run(skillsTest, withJudge()).test("TestSkills/tidy/" + c.test + "/exec/trial-1")
		assert.Equal(t, c.want, trial.statuses(), name)
		assert.Empty(t, trial.record().Notes, name)
		dry := p.run(skillsTest).exits(0).test("TestSkills/tidy/" + c.test + "/dry/trial-1")
		assert.Equal(t, "skip not_run not_requested not_assessed", dry.action+" "+dry.states(), name)
	}
}

func TestTheJudgeOfAnImportSeesTheWorkInOneCall(t *testing.T) {
	t.Parallel()
	p := withEvals(t, `[{"prompt": "echo $((6*7))-written >a.txt; mkdir .venv; echo $((1+1))-installed >.venv/x; echo $((2*4))-said", "assertions": ["One", "Two", "Three"]}]`, nil)
	assert.Contains(t, p.run(skillsTest, once()).exits(1).output, "set SEVRO_JUDGE")
	trial := p.run(skillsTest, withJudge()).exits(0).only()
	assert.Equal(t, 1, trial.record().Judge.Calls)
	asked := trial.file("judge/1/transcript.jsonl")
	assert.Contains(t, asked, "42-written")
	assert.Contains(t, asked, "8-said")
	assert.NotContains(t, asked, "2-installed")

	replayed := p.run(skillsTest, "SEVRO_HOST=replay:latest SEVRO_JUDGE=exec:./judge", strings.TrimPrefix(shell(), "SEVRO_HOST=exec:/bin/sh")).exits(0).only()
	assert.Equal(t, 0, replayed.record().Judge.Calls)
}

func TestInputsLandWhereThePromptSays(t *testing.T) {
	t.Parallel()
	inputs := files{"skills/tidy/evals/files/a.csv": "a", "skills/tidy/evals/files/lib/b.txt": "b", "outside.txt": "o"}
	for listed, want := range map[string]string{
		`["evals/files/a.csv", "evals/files/lib/b.txt"], "prompt": "git ls-files # data/a.csv"`: "data/a.csv data/lib/b.txt",
		`["files/a.csv"], "prompt": "git ls-files # ./a.csv."`:                                  "a.csv",
		`["evals\\files\\a.csv"], "prompt": "git ls-files"`:                                     "evals/files/a.csv",
		`["evals"], "prompt": "git ls-files"`:                                                   "evals/files/a.csv evals/files/lib/b.txt",
		`[{"path": "src/x.js", "content": ""}, "../../outside.txt"], "prompt": "git ls-files"`:  "outside.txt src/x.js",
		`["evals/files/lib/b.txt"], "prompt": "git ls-files # evals/files/lib has b.txt"`:       "evals/files/lib/b.txt",
		`["files/a.csv"], "prompt": "git ls-files # example.com/x/a.csv"`:                       "files/a.csv",
		`["."], "prompt": "git ls-files # SKILL.md"`:                                            "SKILL.md",
		`[], "fixture": "files", "prompt": "git ls-files"`:                                      "a.csv lib/b.txt",
	} {
		p := withEvals(t, `[{"files": `+strings.Replace(listed, "git ls-files", "git ls-files; exit", 1)+`}]`, inputs)
		turn := p.run(skillsTest, once()).exits(0).only().record().Turns[0]
		assert.Equal(t, want, strings.Join(strings.Fields(turn.Answer), " "), listed)
		if name, _, _ := strings.Cut(want, "/files"); !strings.Contains(listed, "fixture") {
			assert.Contains(t, turn.Prompt, strings.Fields(name)[0], "the agent is told")
		}
	}
}

func TestABadFileOrCaseFailsAlone(t *testing.T) {
	t.Parallel()
	p := withEvals(t, `{"evals": [
{"id": "good", "prompt": "echo hi", "assertions": ["One"], "mood": "calm"},
{"id": "mute", "prompt": ""},
{"id": "setup", "prompt": "p", "runner_instructions": "Start the database first."},
{"id": "input", "prompt": "p", "files": ["gone.csv"]},
{"id": "escape", "prompt": "p", "files": ["../../../home"]},
{"id": "pattern", "prompt": "p", "assertions": [{"type": "regex", "pattern": "("}]},
{"id": "twice", "prompt": "p", "prompt": "q"},
{"id": "flag", "query": "p", "should_trigger": "false"},
{"id": "inline", "prompt": "p", "files": [{"path": "../x", "content": "x"}]}]}`, files{
		"skills/torn/SKILL.md": tidySkill, "skills/torn/evals/evals.json": "{\n\"evals\": [,]}",
		"skills/none/SKILL.md": tidySkill, "skills/none/evals/evals.json": "[]",
	})
	r := p.run(skillsTest, withJudge()).exits(1)
	good := r.test("TestSkills/tidy/good/exec/trial-1")
	assert.Equal(t, "pass", good.action)
	assert.Equal(t, []string{`skills/tidy/evals/evals.json:2: "mood" is not understood, and has no effect`}, good.record().Notes)
	for name, want := range map[string]string{
		"tidy/mute": `:3: "prompt" is missing`, "tidy/setup": `:4: "runner_instructions" would change the task`, "tidy/input": `:5: the input "gone.csv"`,
		"tidy/escape": ":6: the input", "tidy/pattern": ":7: ", "tidy/twice": `:8: the key "prompt" is given twice`, "tidy/flag": `:9: "should_trigger" is "false": want true or false`,
		"tidy/inline": `:10: bad file name`, "torn/evals": ":2: not JSON", "none/evals": ":1: it holds no case",
	} {
		arm := r.test("TestSkills/" + name + "/exec")
		assert.Equal(t, "fail", arm.action, name)
		assert.Contains(t, arm.output, "evals.json"+want, name)
	}
	assert.Contains(t, p.run(skillsTest, "GLOB=skils/*").exits(1).output, "nothing matches")
}

func TestAFileFindsItsSkillByName(t *testing.T) {
	t.Parallel()
	p := newProject(t, files{
		"plugins/a/skills/tidy/SKILL.md": tidySkill, "plugins/a/skills/other/SKILL.md": "---\nname: other\n---\nOther.\n",
		"misc/one/evals.json":   `{"skill_name": "tidy", "evals": [{"prompt": "ls .agents/skills"}]}`,
		"misc/one/queries.json": `[{"query": "ls .agents/skills", "should_trigger": true}]`,
		"misc/tidy/evals.json":  `[{"prompt": "ls .agents/skills"}]`,
		"misc/lost/evals.json":  `[{"prompt": "ls"}]`,
	})
	r := p.run(skillsTest, once(), "GLOB=**/*.json").exits(1)
	for _, name := range []string{"tidy/1", "tidy/1~2", "tidy/queries/1"} {
		assert.Equal(t, "tidy\n", r.test("TestSkills/" + name + "/exec/trial-1").record().Turns[0].Answer)
	}
	assert.Contains(t, r.test("TestSkills/lost/evals/exec").output, "the file lies in no skill")
	assert.Len(t, r.actions("/exec$"), 4, "the run's own files are not evals")
}

func TestTheAgentCannotFindTheAnswers(t *testing.T) {
	t.Parallel()
	testenv.Need(t, "bwrap")
	const search = `grep -rlsE 'heli[o]trope|nothing ref[e]rs' /trial /tmp /proc/*/environ /proc/*/cmdline %s; git log -p --all | grep 'heli[o]trope'; exit 0`
	const claim = "The answer names the colour heliotrope, and no other."
	p := newProject(t, files{"judge": judgeByWord})
	evals := fmt.Sprintf(`[{"prompt": %q, "files": ["evals/input.txt", "work"], "expected_output": "heliotrope", "assertions": [%q]}]`, fmt.Sprintf(search, p.root), claim)
	p.write(files{
		"skills/tidy/SKILL.md": tidySkill, "skills/tidy/evals/evals.json": evals, "skills/tidy/evals/input.txt": "input",
		"skills/tidy/evals/old.json": evals, "skills/tidy/more.json": evals, "skills/tidy/tests/cases.json": evals, "skills/tidy/tests/golden.md": "heliotrope",
		"skills/tidy/eval/cases.yaml": "heliotrope", "skills/tidy/notes/eval-result.md": claim, "skills/tidy/evals/golden/a": "heliotrope",
		"skills/tidy/work/iteration-1/outputs/answer.md": "heliotrope", "skills/tidy/assets/lint.json": `{"assertions": "nothing refers"}`,
	})
	p.sh("ln -s evals/golden skills/tidy/linked")
	answer := p.run(skillsTest, withJudge()).exits(0).only().record().Turns[0].Answer
	assert.ElementsMatch(t, []string{"/trial/work/.agents/skills/tidy/SKILL.md", "/trial/work/.agents/skills/tidy/assets/lint.json"}, strings.Fields(answer))
}

func TestTriggerSets(t *testing.T) {
	t.Parallel()
	eachCLI(t, func(t *testing.T, host string) {
		p := newProject(t, files{"skills/tidy/SKILL.md": tidySkill, "skills/tidy/evals/triggers.json": `[
			{"query": "Do LOAD-IT.", "should_trigger": true}, {"query": "Do nothing.", "should_trigger": true},
			{"query": "Do LOAD-IT.", "should_trigger": false}, {"query": "Do nothing.", "should_trigger": false}]`})
		load := reply{tool: "Skill", input: `{"skill":"tidy"}`}
		if host == "codex" {
			load = run(host, "cat .agents/skills/tidy/SKILL.md")
		}
		m := newModel(t, func(r request) reply {
			switch body := r.body.Raw; {
			case !strings.Contains(body, "42-listed"):
				return run(host, "echo $((6*7))-listed")
			case strings.Contains(body, "LOAD-IT") && !strings.Contains(body, "nothing refers to"):
				return load
			}
			return reply{text: "done"}
		})
		r := p.run(skillsTest, m.live(host), "SEVRO_BASELINE=none").exits(1)
		arms := func(actions ...string) map[string]string {
			want := map[string]string{}
			for i, action := range actions {
				want[fmt.Sprintf("TestSkills/tidy/triggers/%d/%s", i+1, host)] = action
			}
			return want
		}
		assert.Equal(t, arms("pass", "fail", "fail", "pass"), r.actions(`/\d/[\w-]+$`), "no baseline is paid for")

		dead := newModel(t, func(request) reply { return reply{status: 400, text: "broken"} })
		r = p.run(dead.live(host), "-run=^TestSkills$/tidy/triggers/4").exits(1)
		assert.Equal(t, "not_assessed", r.only().attrs["sevro.verdict"])
	})
}

func TestAPromptsOwnInvocationWorksOnEveryHost(t *testing.T) {
	t.Parallel()
	eachCLI(t, func(t *testing.T, host string) {
		p := withEvals(t, `[{"prompt": "/tidy the docs", "expected_skill": "tidy"}]`, nil)
		turn := p.run(skillsTest, playing(t, nil, nil).live(host)).exits(0).only().record().Turns[0]
		require.True(t, turn.Dispatched)
		assert.Equal(t, "the docs", turn.Prompt)
	})
}

func TestInitAndLintKnowOtherFormats(t *testing.T) {
	t.Parallel()
	p := emptyFolder(t)
	p.write(files{"skills/tidy/SKILL.md": tidySkill, "skills/tidy/evals/evals.json": `[{"prompt": "p", "mood": "calm"}]`, "skills/bare/SKILL.md": tidySkill})
	p.sevro("init", "evals").exits(0).prints("the evals of these skills: tidy\n")
	assert.Contains(t, p.read("evals/evals_test.go"), `sevrotest.SkillEvals(t, "../skills/*")`)
	p.sevro("lint").exits(0).prints(`skills/tidy/evals/evals.json:1: "mood" is not understood`)

	p.write(files{"skills/tidy/evals/evals.json": "[{\"prompt\": \"p\"},\n{\"prompt\": 5}]", "cases/a.json": jsonCase("p", "{}", "passed regex {}")})
	p.sevro("lint").exits(1).prints(`skills/tidy/evals/evals.json:2: "prompt" is 5: want a string`)
	p.sevro("lint", ".").exits(1).prints("evals.json:2: ", `cases/a.json:3: "pattern" is missing`)
	p.sevro("run").exits(1).prints("3 cases: 1 passed, ", `"prompt" is 5`)
	for _, format := range reportFormats {
		p.sevro("report", "--format", format).exits(0).prints("want a string")
	}
}

func TestAStrangersSkillCannotNameYourFiles(t *testing.T) {
	t.Parallel()
	p := withEvals(t, `[{"id": "env", "prompt": "p", "files": [".env"]}, {"id": "closed", "prompt": "p", "files": ["answers/a"]},
		{"id": "root", "prompt": "git ls-files; exit", "files": ["../../docs"]}]`, files{
		".env": "s", "answers/a": "s", "docs/a": "", "docs/.env": "s", "sevro.json": `{"filesystem": {"protectedRoots": ["answers"]}}`,
		"skills/link/SKILL.md": tidySkill, "skills/link/evals/evals.json": `[{"prompt": "p"}]`,
	})
	p.sh("echo s >$HOME/key; ln -s $HOME/key skills/link/key")
	r := p.run(skillsTest, once()).exits(1)
	assert.Equal(t, "docs/a\n", r.only().record().Turns[0].Answer)
	for name, want := range map[string]string{"tidy/env": "is hidden", "tidy/closed": "a protected folder", "link/evals": "lies outside the skill and its repository"} {
		assert.Contains(t, r.test("TestSkills/"+name+"/exec").output, want)
	}
}

func TestProseAboutUsingTheSkillGivesNoLift(t *testing.T) {
	t.Parallel()
	testenv.Need(t, "claude")
	p := withEvals(t, `[{"id": "use", "prompt": "p", "assertions": ["Invokes the tidy skill before FALSE", "It greets."]},
		{"id": "work", "prompt": "p", "assertions": ["Uses the skill's FALSE format"]},
		{"id": "alone", "prompt": "p", "assertions": [{"text": "The skill is triggered."}]}]`, nil)
	m := newModel(t, func(request) reply { return reply{text: "done"} })
	r := p.run(skillsTest, m.live("claude"), "SEVRO_JUDGE=exec:./judge", "SEVRO_BASELINE=none")
	use := r.test("TestSkills/tidy/use/claude/trial-1").record()
	assert.Equal(t, engine.VerdictFailed, use.Verdict)
	assert.Equal(t, engine.VerdictPassed, use.Unaided)
	assert.Equal(t, engine.VerdictPassed, r.test("TestSkills/tidy/use/claude-baseline/trial-1").record().Verdict)
	assert.Equal(t, engine.VerdictFailed, r.test("TestSkills/tidy/work/claude/trial-1").record().Unaided)
	assert.Len(t, r.actions("baseline$"), 2)
}

func TestAnImportShowsNoFalseLift(t *testing.T) {
	t.Parallel()
	testenv.Need(t, "claude")
	p := withEvals(t, `[{"id": "script", "prompt": "p", "expected_script": "scripts/t.sh", "assertions": [{"type": "contains", "value": "done"}]},
		{"id": "given", "prompt": "p", "files": ["SKILL.md"]}]`, nil)
	for line, want := range map[string]engine.Status{"ls -l x/t.sh": engine.Failed, "cd . && A=1 sh -e x/t.sh; true": engine.Passed} {
		m := runningOnce(t, line, "done")
		r := p.run(skillsTest, m.live("claude"), "SEVRO_BASELINE=none")
		trial := r.test("TestSkills/tidy/script/claude/trial-1")
		assert.Equal(t, want, trial.statuses()["scripts/t.sh was run"])
		assert.Equal(t, engine.VerdictPassed, trial.record().Unaided)
		assert.Len(t, r.actions("baseline$"), 1)
	}
}
