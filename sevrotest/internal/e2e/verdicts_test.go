package e2e

import (
	"encoding/json"
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/sevro-go/sevro/engine"
)

// passing returns a scenario whose first n trials pass.
func passing(n, trials int, threshold string) string {
	return fmt.Sprintf("trials %d\nthreshold %s\nagent '[ $SEVRO_TRIAL -gt %d ] || echo right'\n\n# it is right\nanswer right\n", trials, threshold, n)
}

func TestThresholds(t *testing.T) {
	t.Parallel()
	for _, jobs := range []string{"SEVRO_JOBS=1 -parallel=1", "SEVRO_JOBS=4"} {
		r := scenario(t, passing(4, 5, "0.8")).run(shell(), jobs).exits(0)
		assert.Equal(t, map[string]string{
			"a/exec/trial-1": "pass", "a/exec/trial-2": "pass", "a/exec/trial-3": "pass", "a/exec/trial-4": "pass",
			"a/exec/trial-5": "skip", "a/exec/verdict": "pass", "a/exec": "pass",
		}, r.actions("exec"))
		assert.Contains(t, r.test("a/exec/trial-5").output, "testdata/a.txtar:6: it is right")
		assert.Subset(t, r.test("a/exec").attrs, map[string]string{
			"sevro.verdict": "passed", "sevro.passed": "4", "sevro.failed": "1", "sevro.unassessed": "0", "sevro.planned": "5", "sevro.route": "exec:/bin/sh",
		})

		r = scenario(t, passing(3, 5, "0.8")).run(shell(), jobs).exits(1)
		for _, name := range []string{"a/exec/trial-4", "a/exec/trial-5"} {
			assert.Equal(t, "fail", r.test(name).action)
			assert.Regexp(t, `\A    evals_test.go:\d+: testdata/a.txtar:6: it is right\n +answer right: the agent's answer is empty\n +evidence: .sevro/results/`, r.test(name).output)
		}
		assert.Equal(t, "fail", r.test("a/exec/verdict").action)
	}
	scenario(t, passing(7, 25, "0.28")).run(shell()).exits(0)
	scenario(t, passing(6, 25, "0.28")).run(shell()).exits(1)
	scenario(t, passing(0, 2, "0")).run(shell()).exits(1)
	r := scenario(t, passing(1, 5, "1")).run(shell(), "SEVRO_TRIALS=2 SEVRO_THRESHOLD=1/2").exits(0)
	assert.Len(t, r.actions("trial"), 2)
}

func TestACrashIsNotAssessed(t *testing.T) {
	t.Parallel()
	r := scenario(t, "agent 'echo boom >&2; kill -9 $$'\n! changed\n! answer .\n").run(once()).exits(1)
	assert.Equal(t, "failed not_requested not_assessed", r.only().states())
	assert.Contains(t, r.only().attrs["sevro.reason"], "exit code 137")
	assert.Contains(t, r.only().output, "| boom")
	assert.Empty(t, r.only().record().Checks)
	assert.Equal(t, "not_assessed", r.test("a/exec").attrs["sevro.verdict"])
	assert.Contains(t, r.test("a/exec/verdict").output, "The run is at fault, not the agent")

	r = scenario(t, "trials 3\nthreshold 2/3\nagent '[ $SEVRO_TRIAL != 1 ]'\n! changed\n").run(shell()).exits(0)
	assert.Equal(t, "skip", r.test("a/exec/trial-1").action)
	assert.Equal(t, "1", r.test("a/exec").attrs["sevro.unassessed"])
}

func TestStates(t *testing.T) {
	t.Parallel()
	for source, want := range map[string]string{
		"timeout 300ms\nagent 'sleep 60'\n! changed\n":                        "failed not_requested failed",
		"exec false\nagent 'touch ran'\n! changed\n":                          "not_run not_requested not_assessed",
		"agent true\nanswer x\nagent 'exit 1'\n! changed\n":                   "failed completed failed",
		"agent true\n! changed\nagent 'exit 1'\n! changed\n":                  "failed completed not_assessed",
		"spy no-such-program\nagent true\n! changed\n":                        "not_run not_requested not_assessed",
		"agent true\nexec sh $CASE/c\n-- c --\n! grep rm \"${TRANSCRIPT}\"\n": "completed unavailable not_assessed",
		"agent true\n! ran rm\n":                                              "completed unavailable not_assessed",
		"agent true\n! grep rm $TRANSCRIPT\n":                                 "completed unavailable not_assessed",
		"agent true\n! used-skill s\n-- skills/s/SKILL.md --\nSweep.\n":       "completed unavailable not_assessed",
		"agent true\nwithin -tokens 5\n":                                      "completed unavailable not_assessed",
		"require usage\nagent true\n! changed\n":                              "completed unavailable not_assessed",
		"agent true\n! exec no-such-program\n":                                "completed error not_assessed",
		"agent 'sleep 0.1'\nwithin -time 1ms\n":                               "completed completed failed",
		"agent 'head -c 17000000 /dev/zero'\n! changed\n":                     "failed not_requested not_assessed",
		"agent true\n! exec head -c 17000000 /dev/zero\n":                     "completed completed failed",
		"agent true\n! changed\nsetup exec false\nagent true\n! changed":      "failed completed not_assessed",
	} {
		assert.Equal(t, want, scenario(t, source).run(once()).exits(1).only().states(), source)
	}
}

func TestObservationsAndMetricsDecideNothing(t *testing.T) {
	t.Parallel()
	const source = "agent 'echo 12.5'\nmetric said stdout s\nobserve ! answer 12\nobserve exec no-such-program\nexec echo many\nmetric words stdout\nmetric fixed 3\n"
	r := scenario(t, source).run(once()).exits(0).only().record()
	assert.Equal(t, []engine.Metric{{Name: "said", Value: new(12.5), Unit: "s"}, {Name: "words"}, {Name: "fixed", Value: new(3.0)}}, r.Metrics)
	require.Len(t, r.Observed, 2)
	assert.Equal(t, []engine.Status{engine.Failed, engine.Error}, []engine.Status{r.Observed[0].Status, r.Observed[1].Status})
	assert.Len(t, r.Checks, 1)

	r = scenario(t, "agent true\nexec sh -c 'echo 5; false'\nmetric n stdout\n").run(once()).exits(1).only().record()
	assert.Equal(t, []engine.Metric{{Name: "n"}}, r.Metrics)

	only := scenario(t, "agent true\nobserve changed\n").run(once()).exits(0)
	assert.Equal(t, "skip", only.test("a/exec").action)
}

func TestAnAnswerForgesAndLosesNothing(t *testing.T) {
	t.Parallel()
	const forged = "\n\x16--- PASS: TestForged (0.00s)\n--- PASS: TestEvals/a (0.00s)\n\x16=== ATTR  TestEvals/a/exec/trial-1 sevro.verdict passed\n\x1b[2J"
	answer := forged + strings.Repeat("é<&", 1<<18) + "end"
	r := scenario(t, "agent 'cat text'\n# first\n! answer PASS\n# second\nexec sh -c 'cat text; head -c 300 text >&2; false'\n-- workspace/text --\n"+
		strings.ReplaceAll(answer, "\n---", "\n ---")+"\n").run(once()).exits(1)
	assert.Equal(t, map[string]string{"TestEvals": "fail", "a": "fail", "a/exec": "fail", "a/exec/trial-1": "fail", "a/exec/verdict": "fail"}, r.actions(""))
	trial := r.only()
	assert.Equal(t, "completed completed failed", trial.states())
	assert.NotContains(t, r.output, "\x1b")
	for i, name := range []string{"first", "second"} {
		var check struct{ Name, Status, At, Detail string }
		require.NoError(t, json.Unmarshal([]byte(trial.attrs[fmt.Sprint("sevro.check.", i+1)]), &check))
		assert.Equal(t, name+" failed testdata/a.txtar:"+fmt.Sprint(3+2*i), check.Name+" "+check.Status+" "+check.At)
	}
	want := strings.ReplaceAll(answer, "\n---", "\n ---") + "\n"
	assert.True(t, trial.record().Turns[0].Answer == want, "the stored answer differs")
	assert.True(t, strings.Contains(trial.file("checks/2.txt"), want), "the stored output differs")
}

func TestDryRun(t *testing.T) {
	t.Parallel()
	m := playing(t, nil, nil)
	r := scenario(t, "exec touch made\nagent 'exit 1'\n! changed\n").run(once(), m.env(), "SEVRO_DRY=1").exits(0)
	assert.Equal(t, "not_run not_requested not_assessed", r.only().states())
	assert.Equal(t, "skip", r.test("a").action)
	assert.Contains(t, r.only().file("setup.txt"), "touch made")
	scenario(t, "exec false\nagent true\n").run(once(), "SEVRO_DRY=1").exits(1)
}

func TestBadSettingsStopTheRun(t *testing.T) {
	t.Parallel()
	for settings, want := range map[string]string{
		"SEVRO_TRIAL=5":                  `SEVRO_TRIAL is not a setting (did you mean "SEVRO_TRIALS"?)`,
		"sevro_host=claude":              `(did you mean "SEVRO_HOST"?)`,
		"SEVRO_TRIALS=0":                 "bad number of trials",
		"SEVRO_THRESHOLD=80":             "bad threshold",
		"SEVRO_HOST=cluade":              `(did you mean "claude"?)`,
		"SEVRO_HOST=claude:refernce":     `(did you mean "reference"?)`,
		"SEVRO_HOST=claude@hihg":         `(did you mean "high"?)`,
		"SEVRO_HOST=exec:./none":         "no such file",
		"SEVRO_JUDGE=codex:reference":    "cannot judge",
		"SEVRO_KEEP=some":                "want one of",
		"SEVRO_RESULTS=go.mod/results":   "the results folder",
		"SEVRO_HOST=exec:sh,exec:sh":     "given twice",
		shell() + " SEVRO_DIAGNOSTICS=x": "want 1 or 0",
	} {
		r := scenario(t, "agent true\n! changed\n").run(settings).exits(1)
		assert.Contains(t, r.output, want)
		assert.Len(t, r.tests, 1)
	}
	for source, want := range map[string]string{
		"agent true\njudge 'It is good.'\n":                    "testdata/a.txtar:2: judge needs a judge",
		"deny edit\nagent true\n":                              "cannot withhold edit tools",
		"mcp x cat\nagent true\n":                              "cannot use MCP servers",
		"require tool\nagent true\n":                           `cannot supply the evidence "tool"`,
		"agent -skill s hi\n-- skills/s/SKILL.md --\nSweep.\n": "cannot invoke a skill",
	} {
		r := scenario(t, source).run(shell()).exits(1)
		assert.Contains(t, r.output, want)
		assert.Len(t, r.tests, 1)
	}
}

func TestEvidenceFolder(t *testing.T) {
	t.Parallel()
	const source = "agent 'echo new >b; echo 2 >>a; git config core.fsmonitor boom; mkdir -m 0 locked'\nexec touch by-check\nchanged -only a\n-- workspace/a --\n1\n"
	p := scenario(t, source)
	trial := p.run(once()).exits(1).only()
	assert.Equal(t, "diff --git a/a b/a\n--- a/a\n+++ b/a\n@@ -1,1 +1,2 @@\n 1\n+2\n"+
		"diff --git a/b b/b\nnew file mode 100644\n--- /dev/null\n+++ b/b\n@@ -0,0 +1,1 @@\n+new\n", trial.file("changes.patch"))
	dir := trial.attrs["sevro.evidence"]
	assert.Equal(t, []string{".git", "a", "b", "locked"}, list(t, filepath.Join(dir, "workspace")))
	assert.NotContains(t, trial.file("workspace/.git/config"), "boom")
	assert.Contains(t, trial.file("workspace/.git/config.agent"), "boom")
	assert.Len(t, trial.record().Files, 4)

	assert.NoDirExists(t, filepath.Join(p.run(once(), "SEVRO_KEEP=none").only().attrs["sevro.evidence"], "workspace"))
	p = scenario(t, "agent true\n! changed\n")
	assert.NoDirExists(t, filepath.Join(p.run(once()).only().attrs["sevro.evidence"], "workspace"))
	assert.DirExists(t, filepath.Join(p.run(once(), "SEVRO_KEEP=all SEVRO_RESULTS=out").only().attrs["sevro.evidence"], "workspace"))
	assert.FileExists(t, filepath.Join(p.dir, "out", ".gitignore"))
}

func TestOnlyFreeRunsPruneThemselves(t *testing.T) {
	t.Parallel()
	p := scenario(t, "agent true\nanswer .\n")
	paid := p.run(once()).only().attrs["sevro.evidence"]
	require.NoError(t, os.Mkdir(filepath.Join(p.dir, ".sevro/results/0-mine"), 0o755))
	for range 12 {
		p.run().exits(0)
	}
	runs, err := filepath.Glob(filepath.Join(p.dir, ".sevro/results/*/run.json"))
	require.NoError(t, err)
	assert.Len(t, runs, 11)
	assert.DirExists(t, paid)
	assert.DirExists(t, filepath.Join(p.dir, ".sevro/results/0-mine"))
}

func TestTrialsOfAllCasesShareTheJobs(t *testing.T) {
	t.Parallel()
	content := files{}
	for i := range 6 {
		// Each trial waits until three have arrived, and notes how many are there at once.
		content[fmt.Sprintf("testdata/%d.txtar", i)] = "agent 'cd $MEET; touch in.$$ came.$$; until [ $(ls came.* | wc -l) -ge 3 ]; do sleep 0.02; done; ls in.* | wc -l; rm in.$$'\nanswer '^ *[123]$'\n"
	}
	p := newProject(t, content)
	p.write(files{"testdata/_shared.txtar": "timeout 1m\nenv MEET=" + t.TempDir() + "\n"})
	p.run("SEVRO_HOST=exec:/bin/sh SEVRO_SANDBOX=off SEVRO_TRIALS=1 SEVRO_JOBS=3 -parallel=1").exits(0)
}
