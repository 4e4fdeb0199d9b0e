//go:build unix

package e2e

import (
	"os"
	"path/filepath"
	"strings"
	"syscall"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/sevro-go/sevro/engine"
)

// evalModule returns a module with one package of evals, whose agent runs its prompt.
func evalModule(t *testing.T, source string) *project {
	p := module(t, source)
	require.NoError(t, os.RemoveAll(filepath.Join(p.dir, "two")))
	return p
}

func TestRunExitCodes(t *testing.T) {
	t.Parallel()
	p := evalModule(t, "agent 'echo yes'\nanswer yes\n")
	p.write(files{
		"one/testdata/fails.txtar":   "agent 'echo no'\nanswer yes\n",
		"one/testdata/crashes.txtar": "agent 'exit 7'\nanswer yes\n",
		"one/testdata/errs.txtar":    "agent 'echo yes'\nexec no-such-program\n",
		"one/testdata/unseen.txtar":  "agent 'echo yes'\nran ls\n",
		"one/testdata/prompt.txtar":  "agent 'echo yes'\n",
		"plain/plain_test.go":        "package plain\nimport \"testing\"\nfunc TestEvals(t *testing.T) { t.Fatal() }\n",
	})
	for _, c := range []struct {
		args string
		exit int
		says string
	}{
		{"-- -run /^(a|fails)$", 1, "6 cases: 1 passed, 1 failed, 4 had no trial."},
		{"-- -run /^(crashes|fails)$", 2, "--resume"},
		{"-- -run /^errs$", 3, "no-such-program"},
		{"-- -run /^unseen$", 4, "unavailable"},
		{"-- -run /^prompt$", 0, "Nothing was assessed."},
		{"--dry", 0, "Nothing was assessed."},
		{"-- -run /^absent$", 64, "no eval matched"},
		{"-- -bogus", 64, "not defined: -bogus"},
		{"--threshold 2", 64, "sevro: evals_test.go:9: SEVRO_THRESHOLD=2: bad threshold"},
	} {
		a := p.sevro(strings.Fields("run --trials 1 " + c.args)...).exits(c.exit)
		assert.Contains(t, a.stdout+a.stderr, c.says, c.args)
	}
	assert.Empty(t, list(t, p.tmp))
}

func TestRunOfBrokenCode(t *testing.T) {
	t.Parallel()
	p := evalModule(t, "agent 'echo yes'\nanswer yes\n")
	p.write(files{"one/more_test.go": "package evals\nvar _ = undeclared\n"})
	p.sevro("run").exits(64).warns("more_test.go:2:9: undefined: undeclared")

	p.write(files{"one/more_test.go": "package evals\nimport (\"os\"; \"testing\")\nfunc TestMain(m *testing.M) { m.Run(); println(\"gave up\"); os.Exit(9) }\n"})
	p.sevro("run", "--trials", "1").exits(70).prints("gave up")
}

func TestRunSignals(t *testing.T) {
	t.Parallel()
	p := evalModule(t, "trials 2\nagent 'test $SEVRO_TRIAL = 1 || sleep 600; echo yes'\nanswer yes\n")
	for name, signal := range map[string]syscall.Signal{"int": syscall.SIGINT, "term": syscall.SIGTERM} {
		cmd := started(t, p.sevroCommand("run", "--json", "--run", name))
		require.Eventually(t, func() bool {
			_, err := os.Stat(filepath.Join(p.dir, ".sevro/results", name, "one/TestEvals/a/exec/trial-1/trial.json"))
			return err == nil
		}, 3*time.Minute, 10*time.Millisecond)

		p.sevro("prune", "--keep", "0").exits(0).prints("left, since it is going on: " + name)
		assert.Empty(t, p.sevro("report", name).exits(0).prints("the run ended before this arm did").stderr)

		require.NoError(t, cmd.Process.Signal(signal))
		r := p.answerOf(cmd).exits(128+int(signal)).warns("stopped by a signal", "1 case: 1 not assessed.", "--resume "+name).report()
		require.Len(t, r.Cases, 1)
		assert.Equal(t, engine.Tally{Passed: 1, Unassessed: 1}, r.Cases[0].Tally)
	}
}
