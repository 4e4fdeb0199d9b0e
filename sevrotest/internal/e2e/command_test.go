package e2e

import (
	"bytes"
	"encoding/json"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"sync"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/sevro-go/sevro/sevrotest/internal/report"
	"github.com/sevro-go/sevro/sevrotest/internal/testenv"
)

var sevroProgram = sync.OnceValues(func() (string, error) {
	program := filepath.Join(filepath.Dir(binary), "sevro")
	if out, err := exec.Command("go", "build", "-o", program, "../../cmd/sevro").CombinedOutput(); err != nil {
		return "", fmt.Errorf("%w\n%s", err, out)
	}
	return program, nil
})

// An answer is how a call of the sevro command ended.
type answer struct {
	t              testing.TB
	exit           int
	stdout, stderr string
}

func (p *project) sevroCommand(args ...string) *exec.Cmd {
	p.t.Helper()
	program, err := sevroProgram()
	require.NoError(p.t, err)
	require.NoError(p.t, files{".config/go/telemetry/mode": "off"}.Write(p.home))
	cmd := exec.Command(program, args...)
	cmd.Dir, cmd.Env, cmd.Stdout, cmd.Stderr = p.dir, slices.Concat(goEnv, p.env), new(bytes.Buffer), new(bytes.Buffer)
	return cmd
}

func (p *project) answerOf(cmd *exec.Cmd) *answer {
	_ = cmd.Wait() // the exit code is part of the answer
	return &answer{p.t, cmd.ProcessState.ExitCode(), fmt.Sprint(cmd.Stdout), fmt.Sprint(cmd.Stderr)}
}

func (p *project) sevro(args ...string) *answer {
	p.t.Helper()
	cmd := p.sevroCommand(args...)
	require.NoError(p.t, cmd.Start())
	return p.answerOf(cmd)
}

func (a *answer) exits(want int) *answer {
	a.t.Helper()
	require.Equal(a.t, want, a.exit, "%.10000s\n%.10000s", a.stdout, a.stderr)
	return a
}

// prints asserts what is on stdout, and warns what is on stderr.
func (a *answer) prints(texts ...string) *answer { a.t.Helper(); return a.holds(a.stdout, texts) }
func (a *answer) warns(texts ...string) *answer  { a.t.Helper(); return a.holds(a.stderr, texts) }

func (a *answer) holds(output string, texts []string) *answer {
	a.t.Helper()
	for _, text := range texts {
		assert.Contains(a.t, output, text)
	}
	return a
}

// report holds stdout to being one JSON report and nothing else.
func (a *answer) report() (r report.Report) {
	a.t.Helper()
	require.NoError(a.t, json.Unmarshal([]byte(a.stdout), &r), "%.5000s", a.stdout)
	assert.NoError(a.t, conforms(a.t, "report", a.stdout))
	return r
}

func (p *project) read(name string) string {
	p.t.Helper()
	data, err := os.ReadFile(filepath.Join(p.dir, name))
	require.NoError(p.t, err)
	return string(data)
}

func emptyFolder(t *testing.T) *project {
	p := newProject(t, nil)
	require.NoError(t, os.Remove(filepath.Join(p.dir, "go.mod")))
	return p
}

func TestFirstFiveMinutes(t *testing.T) {
	t.Parallel()
	p := emptyFolder(t)
	assert.Equal(t, "sevro: there is no Go module here: sevro init evals makes one, with a first eval\n", p.sevro("run").exits(64).stderr)
	p.sevro("report").exits(64).warns("start one with sevro run")
	p.sevro("init", "evals").exits(0).prints("wrote evals/testdata/fix-add.txtar", "sevro run")
	assert.Contains(t, p.read("go.mod"), "tool github.com/sevro-go/sevro/sevrotest/cmd/sevro")
	p.sevro("lint").exits(0).warns("no problems in evals/testdata")

	a := p.sevro("run").exits(0).prints("idle/trial-1: failed, as it should", "1 case: 1 passed.", "no model's result", "sevro run --host")
	assert.Regexp(t, `^host +scripted agents, at no cost\n(?s:.*)\n3 trials in 1 package\n\[1/3\]`, a.stdout)

	const file = "evals/testdata/fix-add.txtar"
	broken := strings.Replace(p.read(file), "write add.sh fixed.sh\n", "", 1)
	p.write(files{file: broken})
	failure := []string{"the reference agent does not pass", "testdata/fix-add.txtar:7: the hidden test passes", "add 2 3 gives -1", "1 case: 1 failed."}
	p.sevro("run").exits(1).prints(failure...).prints("reference/trial-1: failed, NOT as it should")
	hint := regexp.MustCompile(`sevro show (\S+)`).FindStringSubmatch(p.sevro("report").exits(0).prints(failure...).stdout)
	require.NotNil(t, hint)
	p.sevro("show", hint[1]).exits(0).prints("scripted:reference, trial 1: failed", "add 2 3 gives -1", "add gives wrong sums")

	require.NoError(t, os.Remove(filepath.Join(p.dir, "evals/evals_test.go")))
	p.sevro("init", "evals").exits(64).warns(file + " already exists")
	assert.Equal(t, broken, p.read(file))
	assert.NoFileExists(t, filepath.Join(p.dir, "evals/evals_test.go"))
	assert.Empty(t, list(t, p.tmp))
}

func TestInitTemplates(t *testing.T) {
	t.Parallel()
	p := newProject(t, files{"go.mod": "module example.com/project\n\ngo 1.22\n", "a/own.go": "package own\n"})
	p.sevro("init", "--template", "poem", "a").exits(64).warns("want response, coding or skill")
	p.sevro("init", "--template", "response", "a").exits(0)
	p.sevro("init", "--template", "skill", "b").exits(0)
	assert.Contains(t, p.read("go.mod"), "module example.com/project\n")

	r := p.sevro("run", "--json").exits(0).warns("6 trials in 2 packages").report()
	ended := map[string]string{}
	for _, a := range r.Cases {
		ended[a.Case+"/"+a.Name] = a.Test
	}
	assert.Equal(t, map[string]string{
		"a/TestEvals/port/reference": "pass", "a/TestEvals/port/idle": "pass", "a/TestEvals/port/wrong-guesses": "pass",
		"b/TestEvals/commit/reference": "pass", "b/TestEvals/commit/idle": "pass", "b/TestEvals/commit/wrong-own-style": "pass",
	}, ended)
}

func TestInitInARepository(t *testing.T) {
	t.Parallel()
	p := emptyFolder(t)
	p.write(files{".git/HEAD": "ref: refs/heads/main\n", "deep/file": ""})
	cmd := p.sevroCommand("init", "evals")
	cmd.Dir = filepath.Join(p.dir, "deep")
	p.answerOf(started(t, cmd)).exits(0)
	assert.FileExists(t, filepath.Join(p.dir, "go.mod"))
}

func TestDemo(t *testing.T) {
	t.Parallel()
	p := newProject(t, files{"sevro.json": "not JSON"})
	p.env = append(p.env, "SEVRO_HOST=claude:dear", "SEVRO_MISSPELT=1")
	hint := regexp.MustCompile(`sevro show (\S+)`).FindStringSubmatch(p.sevro("demo").exits(0).prints("passed, as it should", "sevro init").stdout)
	require.NotNil(t, hint)
	p.sevro("show", hint[1]).exits(0).prints("reference, trial 1: passed")

	r := p.sevro("demo", "--json").exits(0).report()
	assert.True(t, r.Scripted())
	assert.Len(t, r.Cases, 3)
	assert.Equal(t, []string{"go.mod", "sevro.json"}, list(t, p.dir))
}

func TestDoctor(t *testing.T) {
	testenv.Need(t, "claude", "codex")
	t.Parallel()
	p := newProject(t, nil)
	p.env = append(p.env, "OPENAI_API_KEY="+apiKey)
	a := p.sevro("doctor").exits(0)
	for _, line := range []string{`ok +Go +go1`, `ok +Git `, `ok +sandbox +bubblewrap`, `ok +claude +\d`, `- +claude key .*set ANTHROPIC_API_KEY`, `ok +claude trial`, `ok +codex key`, `ok +codex trial`} {
		assert.Regexp(t, "(?m)^"+line, a.stdout)
	}
	assert.NotContains(t, a.stdout, apiKey)

	p.env = append(p.env, "PATH="+p.tmp)
	p.write(files{"sevro.json": `{"price": {}}`})
	a = p.sevro("doctor").exits(1)
	for _, line := range []string{`FAIL +Go +install Go`, `FAIL +Git +install Git`, `FAIL +project .*sevro.json:1`, `FAIL +sandbox (?s:.*)install bubblewrap`, `- +claude `} {
		assert.Regexp(t, "(?m)^"+line, a.stdout)
	}
}

func TestLintCommand(t *testing.T) {
	t.Parallel()
	p := newProject(t, files{
		"evals/evals_test.go":          "package evals\nfunc TestEvals(t *testing.T) { sevrotest.Scripts(t, \"testdata\", sevrotest.Command(\"mine\", nil)) }\n",
		"evals/testdata/_shared.txtar": "-- task.md --\nDo it.\n",
		"evals/testdata/deep/a.txtar":  "agent -f task.md\nmine\n",
		"evals/testdata/b.txtar":       "agent hi\n\nanswr hi\n",
	})
	assert.Regexp(t, `^evals/testdata/b.txtar:3: .*did you mean "answer".*\n$`, p.sevro("lint").exits(1).stdout)
	assert.Empty(t, p.sevro("lint", "evals/testdata/deep/a.txtar").exits(0).stdout)
	p.sevro("lint", "nowhere").exits(64).warns("nowhere")
}

func TestCommandMisuse(t *testing.T) {
	t.Parallel()
	p := newProject(t, nil)
	for line, want := range map[string]string{
		"reprot": "Did you mean", "run --hots x": "unknown flag", "init": "1 arg", "run": "no eval matched", "run ./absent": "absent",
		"report --format pdf": "markdown", "report --format html a b": "one run", "report absent": `no run "absent"`,
		"show a/trial-1": "no run", "compare a b": `no run "a"`, "prune": "say what to prune", "prune --older-than soon": "bad age",
	} {
		assert.Empty(t, p.sevro(strings.Fields(line)...).exits(64).warns(want).stdout, line)
	}
}

func TestEvalsLinkNothingOfTheCommand(t *testing.T) {
	t.Parallel()
	out, err := exec.Command("go", "list", "-deps", "github.com/sevro-go/sevro/sevrotest").Output()
	require.NoError(t, err)
	assert.Contains(t, string(out), "sevrotest/internal/report\n")
	assert.NotRegexp(t, `cobra|pflag|html/template|gotestsum|chromedp|internal/(command|render)`, string(out))
}
