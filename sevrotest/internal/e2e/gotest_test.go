package e2e

import (
	"bytes"
	"encoding/xml"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/sevro-go/sevro/sevrotest/internal/testenv"
)

func TestRunPicks(t *testing.T) {
	t.Parallel()
	p := newProject(t, files{"testdata/fix-add.txtar": passing(4, 5, "0.8"), "testdata/fix-add-more.txtar": passing(0, 1, "1")})
	r := p.run(shell(), "-run=^TestEvals$/^fix-add$").exits(0)
	assert.Len(t, r.actions("trial"), 5)

	r = p.run("-run=^TestEvals$/^fix-add$/^idle$").exits(0)
	assert.Equal(t, map[string]string{"fix-add/idle/trial-1": "pass"}, r.actions("trial"))

	r = p.run(shell(), "-run=^TestEvals$/^fix-add$/^exec$/^trial-2$").exits(0)
	assert.Equal(t, map[string]string{"fix-add/exec": "skip", "fix-add/exec/trial-2": "pass"}, r.actions("exec"))

	r = p.run(shell(), "-run=^TestEvals$/^fix-add$/^exec$/^trial-5$", "-fullpath").exits(1)
	assert.Equal(t, "fail", r.only().action)
	assert.Regexp(t, `\A    /\S+/evals_test.go:\d+: testdata/fix-add.txtar:6: `, r.only().output)

	r = p.run(shell(), "-run=^TestEvals$/^fix-add$/^exec$/^verdict$").exits(1)
	assert.Equal(t, "fail", r.test("fix-add/exec/verdict").action)
}

func TestFailFast(t *testing.T) {
	t.Parallel()
	p := newProject(t, files{"testdata/a.txtar": passing(1, 5, "0.8"), "testdata/b.txtar": passing(5, 5, "1")})
	r := p.run(shell(), "SEVRO_JOBS=1 -failfast").exits(1)
	assert.Equal(t, map[string]string{"a/exec/trial-1": "pass", "a/exec/trial-2": "fail", "a/exec/trial-3": "fail"}, r.actions("trial"))
	scenario(t, passing(4, 5, "0.8")).run(shell(), "SEVRO_JOBS=1 -failfast").exits(0)
}

// module returns a project that the go command can build, with two packages of evals.
func module(t *testing.T, source string) *project {
	read := func(name string) string {
		data, err := os.ReadFile(filepath.Join(testenv.Root(), name))
		require.NoError(t, err)
		return string(data)
	}
	const test = "package evals\n\nimport (\n\"testing\"\n\n\"github.com/sevro-go/sevro/sevrotest\"\n)\n\nfunc TestEvals(t *testing.T) { sevrotest.Scripts(t, \"testdata\") }\n"
	p := newProject(t, files{
		"go.mod": strings.Replace(read("go.mod"), "module github.com/sevro-go/sevro", "module example.com/project", 1) +
			"\nrequire github.com/sevro-go/sevro v0.0.0\nreplace github.com/sevro-go/sevro => " + quote(testenv.Root()) + "\n",
		"go.sum":            read("go.sum"),
		"one/evals_test.go": test, "one/testdata/a.txtar": source,
		"two/evals_test.go": test, "two/testdata/b.txtar": source,
	})
	p.env = slices.Concat(p.env, goEnv, strings.Fields(shell()))
	require.NoError(t, files{".config/go/telemetry/mode": "off"}.Write(p.home))
	return p
}

func (p *project) goCommand(args ...string) (stdout []byte, exit int) {
	cmd := exec.Command("go", args...)
	var stderr bytes.Buffer
	cmd.Dir, cmd.Env, cmd.Stderr = p.dir, p.env, &stderr
	stdout, _ = cmd.Output() // the exit code is returned
	p.t.Logf("go %v: %s", args, &stderr)
	return stdout, cmd.ProcessState.ExitCode()
}

func TestGoTestNeverCaches(t *testing.T) {
	t.Parallel()
	// The cache ignores files that are less than two seconds old, so a quick test would pass by luck.
	p := module(t, "trials 1\nagent 'sleep 2.5; echo right'\nanswer right\n")
	p.env = append(p.env, "SEVRO_RESULTS="+filepath.Join(p.root, "results"))
	for range 3 {
		out, exit := p.goCommand("test", "./...")
		require.Zero(t, exit, "%s", out)
		assert.NotContains(t, string(out), "(cached)")
	}
	runs, err := filepath.Glob(filepath.Join(p.root, "results/*/run.json"))
	require.NoError(t, err)
	require.Len(t, runs, 3, "one run for each call, whatever its packages")
	assert.Subset(t, list(t, filepath.Dir(runs[0])), []string{"one", "two"})
}

func TestCountAndRace(t *testing.T) {
	testenv.Need(t, "gcc")
	t.Parallel()
	p := module(t, passing(4, 5, "0.8")+"exec true\nexists .git\n")
	events, exit := p.goCommand("test", "-json", "-race", "-count=2", "-parallel=1", "./one")
	r := parse(t, events, exit).exits(0)
	assert.Equal(t, 2, r.test("a/exec/trial-5").ends)
	records, err := filepath.Glob(filepath.Join(p.dir, ".sevro/results/*/one/TestEvals*/a/exec/*/trial.json"))
	require.NoError(t, err)
	assert.Len(t, records, 10)
}

func TestGotestsum(t *testing.T) {
	t.Parallel()
	// A trial fails only the first time that it runs, so every rerun of one passes.
	p := module(t, "trials 5\nthreshold 0.8\nenv SEEN="+t.TempDir()+"\nagent '[ $SEVRO_TRIAL -gt 3 ] && mkdir $SEEN/$SEVRO_TRIAL || echo right'\n# it is <right>\nanswer right\n")
	p.env = append(p.env, "SEVRO_SANDBOX=off")
	// No test imports all that the tool needs, and the project's Go has no proxy.
	if exec.Command("go", "list", "-deps", "gotest.tools/gotestsum").Run() != nil {
		testenv.Lacks(t, "gotestsum")
	}
	out, exit := p.goCommand("tool", "gotestsum", "--junitfile=junit.xml", "--rerun-fails=2", "--packages=./one")
	assert.Equal(t, 1, exit, "%s", out)
	assert.Contains(t, string(out), "DONE 3 runs")

	var junit struct {
		Cases []struct {
			Name       string `xml:"name,attr"`
			Properties []struct {
				Name  string `xml:"name,attr"`
				Value string `xml:"value,attr"`
			} `xml:"properties>property"`
		} `xml:"testsuite>testcase"`
	}
	data, err := os.ReadFile(filepath.Join(p.dir, "junit.xml"))
	require.NoError(t, err)
	require.NoError(t, xml.Unmarshal(data, &junit))
	var verdicts []string
	for _, c := range junit.Cases {
		properties := map[string]string{}
		for _, property := range c.Properties {
			properties[property.Name] = property.Value
		}
		if c.Name == "TestEvals/a/exec/trial-4" {
			verdicts = append(verdicts, properties["sevro.verdict"])
			assert.FileExists(t, filepath.Join(properties["sevro.evidence"], "trial.json"))
			assert.Contains(t, properties["sevro.check.1"], `"name":"it is \u003cright\u003e"`)
		}
	}
	assert.ElementsMatch(t, []string{"failed", "passed"}, verdicts)
}
