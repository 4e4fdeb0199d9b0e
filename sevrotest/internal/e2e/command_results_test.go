package e2e

import (
	"encoding/json"
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/sevro-go/sevro/engine/evidence"
)

func TestShow(t *testing.T) {
	t.Parallel()
	p := scenario(t, "trials 2\nagent 'echo new >>f; echo Done $SEVRO_TRIAL.'\n# it says so\nanswer 'Done 1'\n-- workspace/f --\nold\n")
	dir := p.run(shell(), "SEVRO_RUN=r").exits(1).test("a/exec/trial-2").attrs["sevro.evidence"]
	for _, name := range []string{dir, dir + "/trial.json", "r/TestEvals/a/exec/trial-2", "TestEvals/a/exec/trial-2", "trial-2"} {
		p.sevro("show", name).exits(0).prints("trial 2: failed", "failed  it says so", "testdata/a.txtar:4", "agent   Done 2.", "\n   old\n  +new\n")
	}
	p.sevro("show", "trial-3").exits(64).warns("has no trial trial-3")
}

func TestCompareCommand(t *testing.T) {
	t.Parallel()
	p := scenario(t, "trials 8\nagent 'cat f'\nanswer yes\n-- workspace/f --\nyes\n")
	p.run(shell(), "SEVRO_RUN=before").exits(0)
	p.write(files{"testdata/a.txtar": "trials 8\nagent 'cat f'\nanswer yes\n-- workspace/f --\nno\n"})
	p.run(shell(), "SEVRO_RUN=after").exits(1)

	p.sevro("compare", "before", "after").exits(1).prints("after/exec against before/exec", "pass rate: worse, -100 points", "task.fixture", "cost a trial: unknown")
	p.sevro("compare", "exec", "before/exec").exits(0).prints("pass rate: better, +100 points")
	p.sevro("compare", "before", "before").exits(0).prints("pass rate: no difference shown", "they differ in: nothing")
	p.sevro("compare", "before", "after/claude").exits(64).warns("after/claude names neither")

	require.NoError(t, os.Remove(filepath.Join(p.dir, ".sevro/results/after/TestEvals/a/exec/trial-1/trial.json")))
	assert.Empty(t, p.sevro("compare", "before", "after").exits(4).warns("trial-1/trial.json is missing").stdout)
}

func TestPrune(t *testing.T) {
	t.Parallel()
	p := scenario(t, "agent 'echo new >f; echo no'\nanswer yes\n")
	results := filepath.Join(p.dir, ".sevro/results")
	for _, days := range []int{40, 20, 10, 0} {
		name := fmt.Sprint("d", days)
		p.run(once(), "SEVRO_RUN="+name).exits(1)
		run, err := evidence.Find(results, name, nil)
		require.NoError(t, err)
		run.Started = run.Started.Add(-time.Duration(days) * 24 * time.Hour)
		require.NoError(t, run.Save())
	}
	p.run("SEVRO_RUN=free").exits(0)
	left := func() (names []string) {
		for _, run := range evidence.Runs(results) {
			names = append(names, run.Name)
		}
		return names
	}

	before := readTree(t, results, "")
	assert.Equal(t, "would remove d20\nwould remove d40\n", p.sevro("prune", "--older-than", "15d", "--dry-run").exits(0).stdout)
	p.sevro("prune", "--bulky", "--dry-run").exits(0).prints("would remove the bulky parts of d0")
	p.sevro("prune", "--older-than", "15d", "--keep", "4").exits(0).prints("nothing to prune")
	assert.Equal(t, before, readTree(t, results, ""))

	assert.Equal(t, "removed d40\n", p.sevro("prune", "--older-than", "720h").exits(0).stdout)
	assert.Equal(t, "removed d20\n", p.sevro("prune", "--keep", "2").exits(0).stdout, "a scripted run does not push out a live one")
	assert.Equal(t, []string{"free", "d0", "d10"}, left())

	whole := map[string]string{}
	for _, format := range reportFormats {
		whole[format] = p.sevro("report", "--format", format, "d10").exits(0).stdout
	}
	assert.Equal(t, "removed the bulky parts of d10\n", p.sevro("prune", "--bulky", "--older-than", "1d").exits(0).stdout)
	for _, bulky := range []string{evidence.Objects, "TestEvals/a/exec/trial-1/workspace"} {
		assert.NoDirExists(t, filepath.Join(results, "d10", bulky))
		assert.DirExists(t, filepath.Join(results, "d0", bulky))
	}
	for _, format := range reportFormats {
		assert.Equal(t, whole[format], p.sevro("report", "--format", format, "d10").exits(0).stdout, format)
	}
	p.sevro("show", "d10/TestEvals/a/exec/trial-1").exits(0).prints("+new")
}

func TestReportNamesBadEvidence(t *testing.T) {
	t.Parallel()
	p := scenario(t, "trials 4\nagent 'echo new >f; echo no'\nanswer yes\n")
	p.run(shell(), "SEVRO_RUN=r").exits(1)
	const arm = ".sevro/results/r/TestEvals/a/exec/"
	require.NoError(t, os.Remove(filepath.Join(p.dir, arm, "trial-1/changes.patch")))
	require.NoError(t, os.Remove(filepath.Join(p.dir, arm, "trial-4/trial.json")))
	p.write(files{
		arm + "trial-2/transcript.jsonl": "garbage",
		arm + "trial-3/trial.json":       strings.Replace(p.read(arm+"trial-3/trial.json"), `"verdict": "failed"`, `"verdict": "passed"`, 1),
	})
	problems := []string{"trial-1/changes.patch is missing", "trial-2/transcript.jsonl has been altered", "trial-3/trial.json has been altered", "trial-4/trial.json is missing"}
	for _, format := range reportFormats {
		a := p.sevro("report", "--format", format).exits(4)
		a.holds(strings.ReplaceAll(a.stdout, `\.`, "."), problems)
	}
	p.sevro("report", "-o", "r.md").exits(4).warns(problems...)
	assert.Contains(t, p.read("r.md"), "these figures may be wrong")
	assert.Nil(t, p.sevro("report", "--format", "json").report().Arms[0].Seconds, "a trial without a record took an unknown time")
	for i, problem := range problems[:3] {
		p.sevro("show", fmt.Sprint("trial-", i+1)).exits(4).warns(problem)
	}
}

func TestReportToAFile(t *testing.T) {
	t.Parallel()
	p := scenario(t, "agent 'echo yes'\nanswer yes\n")
	p.run(once(), "SEVRO_RUN=one").exits(0)
	p.run(once(), "SEVRO_RUN=two").exits(0)
	for file, format := range map[string]string{"r.txt": "text", "r.md": "markdown", "r.json": "json", "r.xml": "junit", "r.html": "html"} {
		assert.Empty(t, p.sevro("report", "-o", file).exits(0).warns("wrote "+file).stdout)
		assert.Equal(t, p.sevro("report", "--format", format, "two").exits(0).stdout, p.read(file))
	}
	p.sevro("report", "-o", "r.html", "--format", "text").exits(0)
	assert.Contains(t, p.read("r.html"), "Run two\n")
	p.sevro("report", "-o", "absent/r.html").exits(64).warns("absent/r.html")

	both := json.NewDecoder(strings.NewReader(p.sevro("report", "--format", "json", "one", "two").exits(0).stdout))
	for _, want := range []string{"one", "two"} {
		var r struct{ Run string }
		require.NoError(t, both.Decode(&r))
		assert.Equal(t, want, r.Run)
	}
	suites := junitOf(p, "one", "two").Suites
	require.Len(t, suites, 2)
	assert.Equal(t, "one/TestEvals/a", suites[0].Name)
}
