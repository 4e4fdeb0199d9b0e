package e2e

import (
	"bytes"
	"encoding/json"
	"fmt"
	"math/rand/v2"
	"os"
	"os/exec"
	"path/filepath"
	"strconv"
	"strings"
	"syscall"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/sevro-go/sevro/engine"
	"github.com/sevro-go/sevro/sevrotest/internal/testenv"
)

// survivors returns the command lines that hold mark.
func survivors(mark string) (found []string) {
	lines, _ := filepath.Glob("/proc/[0-9]*/cmdline")
	for _, name := range lines {
		if line, _ := os.ReadFile(name); bytes.Contains(line, []byte(mark)) {
			found = append(found, string(line))
		}
	}
	return found
}

func (p *project) records() []string {
	found, err := filepath.Glob(filepath.Join(p.dir, ".sevro/results/*/TestEvals/*/*/*/trial.json"))
	require.NoError(p.t, err)
	return found
}

func waitFor(t *testing.T, what string, holds func() bool) {
	t.Helper()
	require.Eventually(t, holds, 2*time.Minute, 5*time.Millisecond, what)
}

func TestKilledRuns(t *testing.T) {
	testenv.Need(t, "bwrap", "setsid")
	t.Parallel()
	runs := 100
	if testing.Short() {
		runs = 9
	}
	random := rand.New(rand.NewPCG(1, 2))
	for i := range runs {
		signal := []syscall.Signal{syscall.SIGINT, syscall.SIGTERM, syscall.SIGKILL}[i%3]
		sandbox := []string{"auto", "auto", "off", "auto"}[i%4]
		delay := time.Duration(random.IntN(250)) * time.Millisecond
		t.Run(fmt.Sprint(i, "-", signal, "-", sandbox), func(t *testing.T) {
			mark := fmt.Sprintf("9%d%03d", os.Getpid(), i)
			// The last trial never ends, so the signal always finds the run going.
			p := scenario(t, fmt.Sprintf("trials 12\nthreshold 0.1\nagent '(trap \"\" TERM INT; setsid sleep %s &); [ $SEVRO_TRIAL != 12 ] || sleep %[1]s; echo hi | tee new'\nanswer hi\nexec true\n", mark))
			cmd := p.command(shell(), "SEVRO_JOBS=3 SEVRO_SANDBOX="+sandbox)
			cmd.SysProcAttr = &syscall.SysProcAttr{Setpgid: true}
			require.NoError(t, cmd.Start())
			time.Sleep(delay)
			finished := p.records()
			require.NoError(t, syscall.Kill(-cmd.Process.Pid, signal)) // the whole group, as a terminal does
			r := p.wait(cmd)
			assert.NotZero(t, r.exit)
			waitFor(t, "every process ends", func() bool { return len(survivors(mark))+len(survivors(p.tmp)) == 0 })

			assert.Subset(t, p.records(), finished)
			for name, trial := range r.tests {
				if trial.action == "pass" && strings.Contains(name, "trial-") {
					assert.Equal(t, engine.VerdictPassed, trial.record().Verdict)
				}
			}
			for _, name := range p.records() {
				assertWhole(t, name)
			}
			if len(r.actions("trial")) > 0 && signal != syscall.SIGKILL {
				assert.Len(t, p.records(), 12)
				assert.Equal(t, "cancelled", r.test("a/exec/trial-12").attrs["sevro.execution"])
				assert.Empty(t, list(t, p.tmp))
			}
			p.run("-run=Evals/none SEVRO_SANDBOX=off") // which clears the leftovers
		})
	}
}

func assertWhole(t *testing.T, file string) {
	t.Helper()
	data, err := os.ReadFile(file)
	require.NoError(t, err)
	var r engine.Record
	require.NoError(t, json.Unmarshal(data, &r))
	assert.NotEqual(t, engine.VerdictFailed, r.Verdict, "a stopped run is not the agent's failure: %s", data)
	for name, sum := range r.Files {
		out, err := exec.Command("sha256sum", filepath.Join(filepath.Dir(file), name)).Output()
		require.NoError(t, err)
		assert.Equal(t, sum, string(out[:64]))
	}
}

func TestAnotherRunIsLeftAlone(t *testing.T) {
	t.Parallel()
	gate := filepath.Join(t.TempDir(), "gate")
	p := scenario(t, "agent 'touch "+gate+"; while [ -e "+gate+" ]; do sleep 0.02; done; cat a'\nanswer kept\n-- workspace/a --\nkept\n")
	first := p.command(once(), "SEVRO_SANDBOX=off")
	require.NoError(t, first.Start())
	waitFor(t, "the agent starts", func() bool { _, err := os.Stat(gate); return err == nil })
	second := p.command()
	require.NoError(t, second.Start())
	p.wait(second).exits(0)
	require.NoError(t, os.Remove(gate))
	p.wait(first).exits(0)
}

func TestDeadline(t *testing.T) {
	t.Parallel()
	r := scenario(t, "trials 3\nagent '[ $SEVRO_TRIAL = 1 ] || sleep 600'\n! changed\n").run(shell(), "SEVRO_JOBS=1 -timeout=15s").exits(1)
	assert.Contains(t, r.test("TestEvals").output, "-timeout 0")
	assert.NotContains(t, r.output, "panic")
	assert.Equal(t, "completed completed passed", r.test("a/exec/trial-1").states())
	assert.Equal(t, "cancelled not_requested not_assessed", r.test("a/exec/trial-2").states())
	assert.Equal(t, "cancelled not_requested not_assessed", r.test("a/exec/trial-3").states())

	p := scenario(t, "agent true\n! changed\n")
	p.run(shell(), "-timeout=30s").exits(0)
	r = p.run(once(), playing(t, nil, nil).env(), "-timeout=30s").exits(1)
	assert.Contains(t, r.only().attrs["sevro.reason"], "unlikely to finish")
	assert.Contains(t, r.test("TestEvals").output, "-timeout 0")
}

func TestLostEvidenceIsNeverAPass(t *testing.T) {
	testenv.Need(t, "bwrap")
	t.Parallel()
	// The results folder is a small disk of its own, or read-only.
	for _, c := range []struct{ mount, prompt string }{
		{"--size 65536 --tmpfs", "head -c 999999 /dev/zero"}, {"--size 65536 --tmpfs", "head -c 999999 /dev/zero >&2"}, {"--ro-bind /usr", "true"},
	} {
		p := scenario(t, "agent '"+c.prompt+"'\n! changed\n")
		results := filepath.Join(p.root, "results")
		cmd := p.command(once(), "SEVRO_SANDBOX=off SEVRO_RESULTS="+results)
		wrapped := exec.Command("bwrap", append(strings.Fields("--dev-bind / / "+c.mount+" "+results), cmd.Args...)...)
		wrapped.Dir, wrapped.Env, wrapped.Stdout = cmd.Dir, cmd.Env, cmd.Stdout
		require.NoError(t, wrapped.Start())
		r := p.wait(wrapped).exits(1)
		assert.Regexp(t, "no space left|read-only", r.output)
		for _, one := range r.tests {
			assert.Contains(t, []string{"", "not_assessed"}, one.attrs["sevro.verdict"])
		}
	}
}

func TestAGibibyteOfEvents(t *testing.T) {
	if testing.Short() {
		t.Skip("writes 2 GiB")
	}
	testenv.Need(t, "bwrap", "curl")
	t.Parallel()
	p := scenario(t, "agent hi\nanswer end\nran -count=16384 true\n")
	p.write(files{"bin/claude": `#!/bin/sh
[ $1 != --version ] || exec echo 1.2.3
curl -so /dev/null -d '{"model":"m"}' $ANTHROPIC_BASE_URL/v1/messages
yes '{"type":"assistant","message":{"content":[{"type":"tool_use","id":"1","name":"Bash","input":{"command":"true"}}]}}
{"type":"user","message":{"content":[{"tool_use_id":"1","content":"'$(head -c 65536 /dev/zero | tr '\0' x)'"}]}}' | head -n 32768
echo '{"type":"result","is_error":false,"terminal_reason":"completed","result":"end"}'
`})
	cmd := p.command(playing(t, nil, nil).live("claude"), "PATH="+p.dir+"/bin:"+testenv.Path())
	require.NoError(t, cmd.Start())
	// The kernel's figure for a child would include this process's own size at the fork.
	var peak int
	for {
		status, _ := os.ReadFile(fmt.Sprintf("/proc/%d/status", cmd.Process.Pid))
		_, rest, alive := strings.Cut(string(status), "VmHWM:")
		if !alive {
			break
		}
		peak, _ = strconv.Atoi(strings.Fields(rest)[0])
		time.Sleep(20 * time.Millisecond)
	}
	trial := p.wait(cmd).exits(0).only()
	info, err := os.Stat(filepath.Join(trial.attrs["sevro.evidence"], "events.jsonl"))
	require.NoError(t, err)
	assert.Greater(t, info.Size(), int64(1<<30))
	t.Logf("the runner's peak: %d MiB", peak>>10)
	assert.Positive(t, peak)
	assert.Less(t, peak>>10, 150)
}
