package e2e

import (
	"fmt"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"

	"github.com/sevro-go/sevro/engine"
)

// marked returns the place of a marked line of the test binary's source.
func marked(t *testing.T, mark string) string {
	before, _, _ := strings.Cut(readTree(t, "testdata/evals", "")["evals_test.go"], "// marked: "+mark)
	return fmt.Sprintf("evals_test.go:%d: ", strings.Count(before, "\n")+1)
}

func TestGoThresholds(t *testing.T) {
	t.Parallel()
	r := newProject(t, nil).run(shell(), "-run=TestFourOfFive FAILING=2").exits(0)
	assert.Equal(t, "skip", r.test("TestFourOfFive/exec/trial-2").action)

	r = newProject(t, nil).run(shell(), "-run=TestFourOfFive FAILING=2,4").exits(1)
	for _, name := range []string{"TestFourOfFive/exec/trial-2", "TestFourOfFive/exec/trial-4"} {
		trial := r.test(name)
		assert.Equal(t, "fail", trial.action)
		assert.True(t, strings.HasPrefix(trial.output, "    "+marked(t, "assert")), trial.output)
		assert.Contains(t, trial.output, "should not contain")
		assert.NotContains(t, trial.output, "Error Trace")
	}
}

func TestGoBodies(t *testing.T) {
	t.Parallel()
	r := newProject(t, nil).run(shell(), "-run=TestBodies").exits(1)
	trial := func(name string) *test { return r.test("TestBodies/" + name + "/exec/trial-1") }
	for name, want := range map[string]string{
		"helper":                  "fail completed completed failed",
		"groups":                  "fail completed completed failed",
		"custom-after-failure":    "fail completed completed failed",
		"custom-without-evidence": "fail completed error not_assessed",
		"custom-on-partial":       "fail completed unavailable not_assessed",
		"t-in-a-check":            "fail completed completed failed",
		"exec-in-a-check":         "fail completed error not_assessed",
		"partial-in-a-group":      "fail completed unavailable not_assessed",
		"variables":               "pass completed completed passed",
		"partial":                 "fail completed unavailable not_assessed",
		"panic":                   "fail completed error not_assessed",
		"fail-then-panic":         "fail completed error failed",
		"skip-early":              "skip not_run not_requested not_assessed",
		"skip-late":               "fail completed error not_assessed",
		"cleanup":                 "fail completed completed failed",
		"setup-fails":             "fail not_run not_requested not_assessed",
		"assert-in-setup":         "fail not_run not_requested not_assessed",
		"no-turn":                 "fail not_run not_requested not_assessed",
		"missing-file":            "fail completed completed failed",
		"crash":                   "fail failed not_requested not_assessed",
		"log":                     "pass completed completed passed",
		"variable":                "pass completed completed passed",
	} {
		assert.Equal(t, want, trial(name).action+" "+trial(name).states(), name)
	}
	assert.NotContains(t, r.output, "not reached")
	assert.NotContains(t, r.tests, "TestForged")
	assert.Contains(t, trial("helper").output, marked(t, "helper"))
	assert.Len(t, trial("helper").record().Checks, 1)
	assert.Subset(t, trial("groups").statuses(), map[string]engine.Status{"first": engine.Failed, "second": engine.Passed})

	custom := trial("custom-after-failure").record()
	assert.Equal(t, engine.Passed, custom.Checks[1].Status)
	assert.Equal(t, []engine.Source{engine.AnswerSource}, custom.Checks[1].Examined)
	assert.Len(t, custom.Observed, 1)
	assert.Equal(t, []engine.Metric{{Name: "size", Value: new(3.0), Unit: "bytes"}, {Name: "speed"}}, custom.Metrics)
}

func TestGeneratedHistory(t *testing.T) {
	t.Parallel()
	r := newProject(t, nil).run(shell(), "-run=TestHistory").exits(0)
	assert.Equal(t, "2", r.test("TestHistory/exec").attrs["sevro.passed"])
}

func TestCommandsReplacementsAndPolicies(t *testing.T) {
	t.Parallel()
	const source = "agent 'echo HELLO; printf \"1\\n2\\n\" >f; ln -s /etc/passwd link'\n" +
		"# passed: replaced\nanswer hello\n# passed: custom\nlines f xx\n! lines $WORK/f x\nconfined cat f\nstdout ^2$\n" +
		"# failed: custom\nlines f xxx\n# failed: no link comes along\nlines link x\n"
	trial := scenario(t, source).run(once(), "-run=TestExtended").exits(1).only()
	trial.asNamed(source)
	assert.Contains(t, trial.output, "f has 2 lines")
	assert.Contains(t, trial.output, "| counted 2")
	assert.Equal(t, []string{"answer"}, trial.record().Checks[0].Replaced)

	lenient := scenario(t, source).run(once(), "-run=TestExtended LENIENT=1").exits(0).only()
	assert.Equal(t, "lenient", lenient.record().Policy)
	for _, source := range []string{"agent true\nbroken\n", "agent false\n! changed\n", "agent true\n! ran x\n", "require usage\nagent true\n! changed\n"} {
		assert.Equal(t, "not_assessed", scenario(t, source).run(once(), "-run=TestExtended LENIENT=1").exits(1).only().attrs["sevro.verdict"], source)
	}
}

func TestAHostWrittenInGo(t *testing.T) {
	t.Parallel()
	p := newProject(t, files{"sevro.json": `{"prices": {"polly": {"input": 1000, "output": 2000}}}`})
	r := p.run("-run=TestParrot SEVRO_SANDBOX=off SEVRO_HOST=parrot:cheerful,parrot:silent/one,parrot:panics,parrot:refuses").exits(1)
	trial := func(model string) *test { return r.test("TestParrot/parrot:" + model + "/trial-1") }
	assert.Equal(t, "completed completed passed", trial("cheerful").states())
	assert.Subset(t, trial("cheerful").attrs, map[string]string{"sevro.tokens": "11", "sevro.cost_usd": "0.017"})
	assert.Equal(t, "green", trial("cheerful").file("artifacts/feathers.txt"))
	assert.Equal(t, engine.Passed, trial("cheerful").record().Observed[0].Status)
	assert.Equal(t, "completed unavailable not_assessed", trial("silent%2Fone").states())
	assert.Equal(t, "failed not_requested not_assessed", trial("panics").states())
	assert.Equal(t, "failed not_requested failed", trial("refuses").states())
}

func TestWithoutProofOfDispatchNothingIsAssessed(t *testing.T) {
	t.Parallel()
	trial := scenario(t, "agent -skill s hi\nanswer never\n-- skills/s/SKILL.md --\nSweep.\n").run(once(), "SEVRO_HOST=parrot").exits(1).only()
	assert.Equal(t, "completed unavailable not_assessed", trial.states())
	assert.Contains(t, trial.attrs["sevro.reason"], "no proof that parrot dispatched the skill s")
}
