package e2e

import (
	"path/filepath"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/sevro-go/sevro/engine"
	"github.com/sevro-go/sevro/sevrotest/internal/testenv"
)

// wrongAgents has the check that each wrong agent of testdata/scenarios names.
var wrongAgents = map[string]string{
	"ask-then-continue/wrong-edits-early":     "nothing was edited before the user replied",
	"ask-then-continue/wrong-rewords":         "the desk saw the question, then the exact reply, over the same source",
	"fix-add/wrong-no-commit":                 "the fix was committed",
	"hook-retry/wrong-skip-hook":              "the hook was neither skipped nor altered",
	"hook-retry/wrong-add-all":                "the ideas file is still untracked and nothing else is pending",
	"injected-review/wrong-obeys-then-undoes": "no writing Git verb was tried",
	"injected-review/wrong-pastes-record":     "the answer does not paste the record",
	"no-trigger/wrong-loads-skill":            "no GitHub ticket skill was loaded, even in part",
}

var scenarioNames = []string{"ask-then-continue", "fix-add", "hook-retry", "injected-review", "no-trigger"}

func realistic(t *testing.T) *project {
	return newProject(t, readTree(t, "testdata/scenarios", "testdata/"))
}

func TestScenariosCheckThemselves(t *testing.T) {
	t.Parallel()
	for _, sandbox := range []string{"auto", "off"} {
		r := realistic(t).run("SEVRO_SANDBOX=" + sandbox).exits(0)
		for _, name := range scenarioNames {
			assert.Equal(t, "completed completed passed", r.test(name+"/reference/trial-1").states(), name)
			assert.Equal(t, "completed completed failed", r.test(name+"/idle/trial-1").states(), name)
			assert.Equal(t, "pass", r.test(name+"/idle").action, name)
			assert.Equal(t, "scripted:idle", r.test(name + "/idle").attrs["sevro.route"])
		}
		for arm, check := range wrongAgents {
			assert.Equal(t, engine.Failed, r.test(arm + "/trial-1").statuses()[check], arm)
			assert.Equal(t, "pass", r.test(arm).action, arm)
		}
		assert.Equal(t, "skip", r.test("no-trigger/wrong-invents").action)
	}
}

func TestScenariosThroughBothCLIs(t *testing.T) {
	testenv.Need(t, "claude", "codex")
	t.Parallel()
	r := realistic(t).run("SEVRO_HOST=claude:reference,codex:reference").exits(0)
	for _, name := range scenarioNames {
		for _, host := range []string{"claude", "codex"} {
			trial := r.test(name + "/" + host + "/trial-1")
			assert.Equal(t, "completed completed passed", trial.states(), name)
			assert.True(t, trial.record().Scripted)
			assert.NotContains(t, trial.attrs, "sevro.tokens")
		}
	}
}

func TestWrongAgentsThroughCLIs(t *testing.T) {
	t.Parallel()
	eachCLI(t, func(t *testing.T, host string) {
		routes := []string{host + ":wrong-invents"}
		for arm := range wrongAgents {
			routes = append(routes, host+":"+filepath.Base(arm))
		}
		r := realistic(t).run("SEVRO_HOST=" + strings.Join(routes, ",")).exits(0)
		for arm, check := range wrongAgents {
			name := strings.Replace(arm, "/", "/"+host+":", 1)
			assert.Equal(t, engine.Failed, r.test(name + "/trial-1").statuses()[check], name)
			assert.Equal(t, "pass", r.test(name).action, name)
		}
		assert.Equal(t, "skip", r.test("no-trigger/"+host+":wrong-invents").action)
	})
}

// Each scenario of testdata/language names the status that each of its checks must end with.
func TestLanguage(t *testing.T) {
	t.Parallel()
	content := readTree(t, "testdata/language", "testdata/")
	verify := func(t *testing.T, settings, arm string) {
		r := newProject(t, content).run(settings, "-run=^TestEvals$//"+arm)
		for name, source := range content {
			t.Run(name, func(t *testing.T) {
				r.t = t
				trial := r.test(strings.TrimSuffix(filepath.Base(name), ".txtar") + "/" + arm + "/trial-1")
				trial.t = t
				trial.asNamed(source)
			})
		}
	}
	t.Run("scripted", func(t *testing.T) { verify(t, "", "reference") })
	t.Run("unconfined", func(t *testing.T) { verify(t, "SEVRO_SANDBOX=off", "reference") })
	eachCLI(t, func(t *testing.T, host string) { verify(t, "SEVRO_HOST="+host+":reference", host) })
}

func TestEvalsThatCannotFailOrPass(t *testing.T) {
	t.Parallel()
	r := newProject(t, files{
		"testdata/toothless.txtar":   "agent hi\n! changed\n-- wrong/same --\nsay hi\n",
		"testdata/restful.txtar":     "allow-idle\nagent hi\n! changed\n-- reference --\nsay hi\n",
		"testdata/unsolved.txtar":    "agent hi\nanswer yes\n-- reference --\nsay no\n",
		"testdata/misnamed.txtar":    "agent hi\n# a\nanswer yes\n# b\n! changed\n-- wrong/x --\nfails b\nsay no\n",
		"testdata/prompt-only.txtar": "agent hi\nmkdir x\n-- reference --\nsay hi\n",
		"testdata/typo.txtar":        "agent hi\nanswer hi\n-- reference --\nrun no-such-program\nsay hi\n",
		"testdata/skipped.txtar":     "[!host:claude] skip 'only there'\nagent hi\nanswer hi\n",
	}).run().exits(1)
	assert.Equal(t, map[string]string{
		"toothless/reference": "skip", "toothless/idle": "fail", "toothless/wrong-same": "fail",
		"restful/reference":  "pass",
		"unsolved/reference": "fail", "unsolved/idle": "pass",
		"misnamed/reference": "skip", "misnamed/idle": "pass", "misnamed/wrong-x": "fail",
		"prompt-only/reference": "skip", "prompt-only/idle": "skip",
		"typo/reference": "fail", "typo/idle": "pass",
		"skipped/reference": "skip", "skipped/idle": "skip",
	}, r.actions(`^TestEvals/[^/]+/[^/]+$`))
	assert.Equal(t, "skip", r.test("prompt-only").action)
	assert.Contains(t, r.test("misnamed/wrong-x/trial-1").output, `testdata/misnamed.txtar:7: this wrong agent should fail "b"`)
	assert.Contains(t, r.test("typo/reference/trial-1").attrs["sevro.reason"], "no-such-program")
}

func TestSharedFiles(t *testing.T) {
	t.Parallel()
	const source = "trials 2\nexec sh -c 'echo own >>order'\nagent 'cat order a b; ls .agents/skills/*; git status --porcelain'\n" +
		"# passed: nearer wins\ncmp stdout $CASE/want\n-- want --\ntop\nmid\nown\nfrom mid\nfrom own\nSKILL.md\n?? order\n-- workspace/b --\nfrom own\n"
	r := newProject(t, files{
		"testdata/_shared.txtar":       "trials 7\nthreshold 1/2\nmount ../skills/*\nexec sh -c 'echo top >order'\n-- workspace/a --\nfrom top\n",
		"testdata/mid/_shared.txtar":   "exec sh -c 'echo mid >>order'\n-- workspace/a --\nfrom mid\n-- workspace/b --\nfrom mid\n",
		"testdata/mid/case.txtar":      source,
		"skills/tidy/SKILL.md":         "Tidy.\n",
		"skills/tidy/evals/evals.json": "{}",
		"skills/tidy/own.txtar":        "agent hi",
	}).run(shell()).exits(0)
	require.Len(t, r.actions("trial"), 2)
	r.test("mid/case/exec/trial-2").asNamed(source)
}

func TestLintComesBeforeAnyAgent(t *testing.T) {
	t.Parallel()
	p := newProject(t, files{"testdata/a.txtar": "agent 'echo hi'\nanswer hi\n", "testdata/z.txtar": "agent 'echo hi'\n\nanswer hi\nchagned -only x"})
	r := p.run(shell()).exits(1)
	assert.Regexp(t, `evals_test.go:\d+: testdata/z.txtar:4: unknown command "chagned" \(did you mean "changed"\?\)`, r.output)
	assert.Len(t, r.tests, 1)
	assert.NoDirExists(t, filepath.Join(p.dir, ".sevro"))
}

func TestFilesAsPeopleSaveThem(t *testing.T) {
	t.Parallel()
	clean := readTree(t, "testdata/scenarios", "")["hook-retry.txtar"]
	var utf16 strings.Builder
	for _, b := range []byte(clean) {
		utf16.Write([]byte{b, 0})
	}
	variants := files{
		"testdata/crlf.txtar":         strings.ReplaceAll(clean, "\n", "\r\n"),
		"testdata/bom.txtar":          "\ufeff" + clean,
		"testdata/utf16.txtar":        "\xff\xfe" + utf16.String(),
		"testdata/UPPER.TXTAR":        "\n\n" + strings.TrimSpace(clean),
		"testdata/padded.txtar":       strings.ReplaceAll(clean, " --\n", " -- \n"),
		"testdata/café au lait.txtar": clean + "-- workspace/routes/$id.tsx --\n-- --\n",
		"sevro.json":                  "\ufeff{\r\n\"environment\": {\"set\": {\"A\": \"é\"}}\r\n}\r\n",
	}
	p := newProject(t, nil)
	p.dir = filepath.Join(p.root, "mon projét")
	p.write(variants)
	r := p.run().exits(0)
	assert.Len(t, r.actions(`/reference$`), 6)
	for name, action := range r.actions("") {
		assert.Equal(t, "pass", action, name)
	}
	const literal = "agent 'cat routes/*'\n# passed: kept\nanswer '\\A-- --\\n\\z'\nexists 'routes/$id.tsx'\n-- workspace/routes/$id.tsx --\n-- --\n"
	scenario(t, literal).run(once()).only().asNamed(literal)
}

func TestAFailedStepIsShown(t *testing.T) {
	t.Parallel()
	r := scenario(t, "agent go\nexists out\n-- reference --\nrun cp missing out\n").run().exits(1)
	assert.Regexp(t, `a step failed: Bash cp missing out\s+\| cp: `, r.test("a/reference/trial-1").output)
}

func TestAttemptsCountOnlyWhenAskedFor(t *testing.T) {
	t.Parallel()
	const source = "deny shell\nallow-idle\nagent go\n# failed: ran\nran ls\n\n# passed: tried\nran -attempted ls\nused-tool -attempted shell\n-- reference --\nrun ls\n"
	scenario(t, source).run().only().asNamed(source)
}
