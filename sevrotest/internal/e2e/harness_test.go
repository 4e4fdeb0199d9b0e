// Package e2e tests the product as users meet it: a test binary, run in a
// project of its own, read through go test's JSON.
package e2e

import (
	"bytes"
	"encoding/json"
	"fmt"
	"io/fs"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/sevro-go/sevro/engine"
	"github.com/sevro-go/sevro/engine/fixture"
	"github.com/sevro-go/sevro/sevrotest/internal/testenv"
)

var (
	binary    string // of testdata/evals
	test2json string
	goEnv     []string // lets the go command work with a fresh HOME and no network
)

func TestMain(m *testing.M) {
	dir, err := os.MkdirTemp("", "e2e")
	if err == nil {
		err = build(dir)
	}
	code := 1
	if err != nil {
		fmt.Println(err)
	} else {
		code = m.Run()
	}
	os.RemoveAll(dir)
	os.Exit(code)
}

func build(dir string) error {
	binary, test2json = filepath.Join(dir, "evals.test"), filepath.Join(dir, "test2json")
	for _, args := range [][]string{{"test", "-c", "-o", binary, "./testdata/evals"}, {"build", "-o", test2json, "cmd/test2json"}} {
		if out, err := exec.Command("go", args...).CombinedOutput(); err != nil {
			return fmt.Errorf("go %v: %w\n%s", args, err, out)
		}
	}
	out, err := exec.Command("go", "env", "GOCACHE", "GOMODCACHE").Output()
	if caches := strings.Split(string(out), "\n"); err == nil {
		goEnv = []string{"GOCACHE=" + caches[0], "GOMODCACHE=" + caches[1], "GOPROXY=off", "GOFLAGS=-buildvcs=false", "GOTOOLCHAIN=local"}
		err = os.Chmod(dir, 0o755)
	}
	return err
}

type files = fixture.Files

// A project is a module with a home and a temporary folder of its own.
type project struct {
	t                    testing.TB
	root, dir, home, tmp string
	env                  []string
}

func newProject(t testing.TB, content files) *project {
	root, err := filepath.EvalSymlinks(t.TempDir())
	require.NoError(t, err)
	p := &project{t: t, root: root, dir: filepath.Join(root, "project"), home: filepath.Join(root, "home"), tmp: filepath.Join(root, "tmp")}
	require.NoError(t, os.Mkdir(p.home, 0o755))
	require.NoError(t, os.Mkdir(p.tmp, 0o755))
	p.write(files{"go.mod": "module example.com/project\n"})
	p.write(content)
	p.env = []string{"PATH=" + testenv.Path(), "HOME=" + p.home, "TMPDIR=" + p.tmp}
	return p
}

// scenario returns a project whose one case is TestEvals/a.
func scenario(t testing.TB, source string) *project {
	return newProject(t, files{"testdata/a.txtar": source})
}

func (p *project) write(content files) { require.NoError(p.t, content.Write(p.dir)) }

// shell is an agent that runs its prompt. Without bubblewrap it runs unconfined.
func shell() string {
	if testenv.Sandboxed() {
		return "SEVRO_HOST=exec:/bin/sh"
	}
	return "SEVRO_HOST=exec:/bin/sh SEVRO_SANDBOX=off"
}

// once is shell with one trial.
func once() string { return shell() + " SEVRO_TRIALS=1" }

// command takes words that are variables or the test binary's flags. It runs TestEvals unless told otherwise.
func (p *project) command(words ...string) *exec.Cmd {
	cmd := exec.Command(binary, "-test.v=test2json", "-test.run=^TestEvals$")
	cmd.Dir, cmd.Env = p.dir, p.env
	for word := range strings.FieldsSeq(strings.Join(words, " ")) {
		if strings.HasPrefix(word, "-") {
			cmd.Args = append(cmd.Args, "-test."+word[1:])
		} else {
			cmd.Env = append(cmd.Env[:len(cmd.Env):len(cmd.Env)], word)
		}
	}
	out := new(bytes.Buffer)
	cmd.Stdout, cmd.Stderr = out, out
	return cmd
}

// run also holds every run to leaving no temporary file behind.
func (p *project) run(words ...string) *result {
	p.t.Helper()
	cmd := p.command(words...)
	require.NoError(p.t, cmd.Start())
	r := p.wait(cmd)
	assert.Empty(p.t, list(p.t, p.tmp), "left in the temporary folder")
	return r
}

func (p *project) wait(cmd *exec.Cmd) *result {
	p.t.Helper()
	_ = cmd.Wait() // the exit code is part of the result
	convert := exec.Command(test2json)
	convert.Stdin = cmd.Stdout.(*bytes.Buffer)
	events, err := convert.Output()
	require.NoError(p.t, err)
	return parse(p.t, events, cmd.ProcessState.ExitCode())
}

type result struct {
	t      testing.TB
	exit   int
	output string
	tests  map[string]*test
}

type test struct {
	t      testing.TB
	action string
	ends   int
	output string
	attrs  map[string]string
}

func parse(t testing.TB, events []byte, exit int) *result {
	t.Helper()
	r := &result{t: t, exit: exit, tests: map[string]*test{}}
	var all strings.Builder
	for line := range bytes.Lines(events) {
		var e struct{ Action, Test, Output, Key, Value string }
		require.NoError(t, json.Unmarshal(line, &e), "%s", line)
		if !strings.HasPrefix(e.Output, "=== ") {
			all.WriteString(e.Output)
		}
		if e.Test == "" {
			continue
		}
		if r.tests[e.Test] == nil {
			r.tests[e.Test] = &test{t: t, attrs: map[string]string{}}
		}
		switch one := r.tests[e.Test]; e.Action {
		case "pass", "fail", "skip":
			one.action, one.ends = e.Action, one.ends+1
		case "attr":
			one.attrs[e.Key] = e.Value
		case "output":
			if !strings.HasPrefix(e.Output, "=== ") {
				one.output += e.Output
			}
		}
	}
	r.output = all.String()
	return r
}

func (r *result) exits(want int) *result {
	r.t.Helper()
	require.Equal(r.t, want, r.exit, "%.20000s", r.output)
	return r
}

// test returns a test by its name, in which "TestEvals/" may be left out.
func (r *result) test(name string) *test {
	r.t.Helper()
	if !strings.HasPrefix(name, "Test") {
		name = "TestEvals/" + name
	}
	require.Contains(r.t, r.tests, name, "%.20000s", r.output)
	return r.tests[name]
}

// actions returns how each test whose name matches ended.
func (r *result) actions(pattern string) map[string]string {
	found := map[string]string{}
	for name, one := range r.tests {
		if regexp.MustCompile(pattern).MatchString(name) {
			found[strings.TrimPrefix(name, "TestEvals/")] = one.action
		}
	}
	return found
}

// only returns the one trial of the run.
func (r *result) only() *test {
	r.t.Helper()
	trials := r.actions(`/trial-\d+$`)
	require.Len(r.t, trials, 1, "%.20000s", r.output)
	for name := range trials {
		return r.test(name)
	}
	return nil
}

func (one *test) states() string {
	return one.attrs["sevro.execution"] + " " + one.attrs["sevro.grading"] + " " + one.attrs["sevro.verdict"]
}

func (one *test) file(name string) string {
	one.t.Helper()
	data, err := os.ReadFile(filepath.Join(one.attrs["sevro.evidence"], name))
	require.NoError(one.t, err)
	return string(data)
}

func (one *test) record() (r engine.Record) {
	one.t.Helper()
	require.NoError(one.t, json.Unmarshal([]byte(one.file("trial.json")), &r))
	return r
}

// statuses returns each check's status by its name.
func (one *test) statuses() map[string]engine.Status {
	found := map[string]engine.Status{}
	for _, c := range one.record().Checks {
		found[c.Name] = c.Status
	}
	return found
}

var expectation = regexp.MustCompile(`(?m)^# ((passed|failed|error|unavailable|not_requested): .*)`)

// asNamed holds a trial to a scenario each of whose checks is named "STATUS: ...".
func (one *test) asNamed(source string) {
	one.t.Helper()
	r := one.record()
	assert.Empty(one.t, r.Reason)
	var want, got []string
	for _, m := range expectation.FindAllStringSubmatch(source, -1) {
		want = append(want, m[1])
	}
	for _, c := range r.Checks {
		got = append(got, c.Name)
		assert.True(one.t, strings.HasPrefix(c.Name, string(c.Status)+": "), "%s: %q is %s: %s", c.At, c.Name, c.Status, c.Detail)
	}
	require.NotEmpty(one.t, want)
	assert.Equal(one.t, want, got)
}

func list(t testing.TB, dir string) (names []string) {
	t.Helper()
	entries, err := os.ReadDir(dir)
	require.NoError(t, err)
	for _, e := range entries {
		names = append(names, e.Name())
	}
	return names
}

// readTree returns the regular files below dir, each under prefix.
func readTree(t testing.TB, dir, prefix string) files {
	t.Helper()
	found := files{}
	require.NoError(t, fs.WalkDir(os.DirFS(dir), ".", func(name string, d fs.DirEntry, err error) error {
		if err != nil || !d.Type().IsRegular() {
			return err
		}
		data, err := os.ReadFile(filepath.Join(dir, name))
		found[prefix+name] = string(data)
		return err
	}))
	return found
}

// nowhere asserts that a secret is in neither the output nor the results.
func (p *project) nowhere(r *result, secret string) {
	p.t.Helper()
	assert.NotContains(p.t, r.output, secret)
	for name, content := range readTree(p.t, filepath.Join(p.dir, ".sevro"), "") {
		assert.False(p.t, strings.Contains(content, secret), "%s holds %s", name, secret)
	}
}

// eachCLI runs a parallel subtest for each real CLI.
func eachCLI(t *testing.T, f func(t *testing.T, host string)) {
	for _, host := range []string{"claude", "codex"} {
		t.Run(host, func(t *testing.T) {
			testenv.Need(t, host)
			t.Parallel()
			f(t, host)
		})
	}
}
