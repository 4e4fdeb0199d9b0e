package e2e

import (
	"bytes"
	"errors"
	"fmt"
	"math/rand/v2"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"syscall"
	"testing"
	"time"

	"github.com/stretchr/testify/require"
	"golang.org/x/sync/errgroup"

	"github.com/sevro-go/sevro/engine/fixture"
	"github.com/sevro-go/sevro/sevrotest/internal/testenv"
)

// Each benchmark here takes its work and its yardstick in turn, and reports how they compare.

// timed returns the seconds that f takes. What came before is on disk first.
func timed(f func()) float64 {
	syscall.Sync()
	started := time.Now()
	f()
	return time.Since(started).Seconds()
}

// cost runs the test binary, which must pass that many trials, and returns its seconds and its peak in MiB.
func (p *project) cost(trials int, words ...string) (seconds, peak float64) {
	cmd := p.command(words...)
	seconds = timed(func() { require.NoError(p.t, cmd.Run(), "%.5000s", cmd.Stdout) })
	require.Equal(p.t, trials, bytes.Count(cmd.Stdout.(*bytes.Buffer).Bytes(), []byte(" sevro.execution completed")))
	return seconds, float64(cmd.ProcessState.SysUsage().(*syscall.Rusage).Maxrss) / 1024
}

func (p *project) seconds(trials int, words ...string) float64 {
	seconds, _ := p.cost(trials, words...)
	return seconds
}

// inParallel returns the seconds that n calls take, so many at a time.
func inParallel(b *testing.B, n, jobs int, f func(i int) error) float64 {
	return timed(func() {
		var g errgroup.Group
		g.SetLimit(jobs)
		for i := range n {
			g.Go(func() error { return f(i) })
		}
		require.NoError(b, g.Wait())
	})
}

func compared(b *testing.B, work, yardstick float64) {
	b.ReportMetric(0, "ns/op")
	b.ReportMetric(work/float64(b.N), "work-s")
	b.ReportMetric(yardstick/float64(b.N), "yardstick-s")
	b.ReportMetric(work/yardstick, "ratio")
}

func added(b *testing.B, work, yardstick float64, each int, unit string) {
	b.ReportMetric(1000*(work-yardstick)/float64(b.N*each), unit)
}

var threeFiles = files{"a.txt": "one\n", "b.txt": "two\n", "src/c.txt": "three\n"}

const catScenario = "agent hello\nanswer hello\n-- workspace/a.txt --\none\n-- workspace/b.txt --\ntwo\n-- workspace/src/c.txt --\nthree\n"

// floor does the least that a trial needs: copy the fixture, run the program, store one file, remove.
func floor(template, dir string, sandboxed bool) error {
	work := dir + ".work"
	if err := os.CopyFS(work, os.DirFS(template)); err != nil {
		return err
	}
	cmd := exec.Command("/bin/cat")
	if sandboxed {
		cmd = exec.Command("bwrap", "--ro-bind", "/", "/", "--bind", work, work, "--unshare-user", "--unshare-pid", "--unshare-net", "--die-with-parent", "/bin/cat")
	}
	cmd.Dir, cmd.Stdin = work, strings.NewReader("hello")
	answer, err := cmd.Output()
	if err != nil {
		return err
	}
	f, err := os.Create(dir + ".part")
	if err != nil {
		return err
	}
	_, err = f.Write(bytes.Repeat(answer, 400))
	return errors.Join(err, f.Sync(), f.Close(), os.Rename(f.Name(), dir+".json"), os.RemoveAll(work))
}

func BenchmarkThousandTrials(b *testing.B) {
	testenv.Need(b, "bwrap")
	for _, way := range []struct{ name, sandbox, test string }{{"sandbox", "auto", "TestEvals"}, {"no-sandbox", "off", "TestEvals"}, {"go-api", "auto", "TestCat"}} {
		b.Run(way.name, func(b *testing.B) {
			var work, yardstick float64
			for b.Loop() {
				p := scenario(b, catScenario)
				template := filepath.Join(p.root, "template")
				_, err := fixture.Fixture{Files: threeFiles}.Build(b.Context(), template)
				require.NoError(b, err)
				yardstick += inParallel(b, 1000, 4, func(i int) error { return floor(template, filepath.Join(p.home, fmt.Sprint(i)), way.sandbox != "off") })
				work += p.seconds(1000, "SEVRO_HOST=exec:/bin/cat SEVRO_TRIALS=1000 SEVRO_JOBS=4 SEVRO_SANDBOX="+way.sandbox, "-run=^"+way.test+"$")
			}
			compared(b, work, yardstick)
		})
	}
}

func BenchmarkTenThousandTrials(b *testing.B) {
	testenv.Need(b, "bwrap")
	var work, yardstick, peak float64
	for b.Loop() {
		p := scenario(b, catScenario)
		yardstick += p.seconds(1000, "SEVRO_HOST=exec:/bin/cat SEVRO_TRIALS=1000")
		seconds, used := p.cost(10000, "SEVRO_HOST=exec:/bin/cat SEVRO_TRIALS=10000")
		work, peak = work+seconds, max(peak, used)
	}
	compared(b, work, yardstick)
	b.ReportMetric(peak, "MiB")
}

func BenchmarkOneTrial(b *testing.B) {
	testenv.Need(b, "bwrap")
	p := scenario(b, catScenario)
	var work float64
	for b.Loop() {
		work += p.seconds(1, "SEVRO_HOST=exec:/bin/cat SEVRO_TRIALS=1")
	}
	b.ReportMetric(work*1e9/float64(b.N), "ns/op")
}

func BenchmarkSleepingAgents(b *testing.B) {
	testenv.Need(b, "bwrap")
	cases, random := files{}, rand.New(rand.NewPCG(1, 2))
	var sleep float64
	for i := range 200 {
		nap := 0.1 + 0.9*random.Float64()
		cases[fmt.Sprintf("testdata/%d.txtar", i)] = strings.Replace(catScenario, "agent hello", fmt.Sprintf("agent 'sleep %.3f; echo hello'", nap), 1) + fmt.Sprintf("-- workspace/n --\n%d\n", i)
		sleep += 3 * nap
	}
	p := newProject(b, cases)
	var work float64
	for b.Loop() {
		work += p.seconds(600, shell(), "SEVRO_JOBS=32")
	}
	compared(b, work, float64(b.N)*sleep/32)
}

func BenchmarkLargeRepository(b *testing.B) {
	testenv.Need(b, "bwrap")
	p := scenario(b, "repo ../../large\nagent 'echo new >>d7/f7'\nchanged -only d7/f7\n")
	content, random := files{}, rand.NewChaCha8([32]byte{})
	for i := range 5000 {
		noise := make([]byte, 5000)
		_, _ = random.Read(noise) // it never fails
		content[fmt.Sprintf("d%d/f%d", i%100, i)] = fmt.Sprintf("%x", noise)
	}
	large := filepath.Join(p.root, "large")
	_, err := fixture.Fixture{Files: content}.Build(b.Context(), large)
	require.NoError(b, err)
	const further = 10
	var work, yardstick float64
	for b.Loop() {
		yardstick += inParallel(b, further, 1, func(int) error {
			return exec.Command("sh", "-c", `cp -a "$0" "$0.copy" && rm -rf "$0.copy"`, large).Run()
		})
		work += p.seconds(1+further, shell(), fmt.Sprint("SEVRO_JOBS=1 SEVRO_TRIALS=", 1+further)) - p.seconds(1, once())
	}
	compared(b, work/further, yardstick/further)
}

func BenchmarkTwentyChecks(b *testing.B) {
	testenv.Need(b, "bwrap")
	const trials, lines = 50, "exists a.txt\n\ngrep two b.txt\n\n! cmp a.txt src/c.txt\n\nexec test -s a.txt\n\nexec cat b.txt\n\n"
	checked, plain := scenario(b, strings.Replace(catScenario, "answer hello\n", strings.Repeat(lines, 4), 1)), scenario(b, catScenario)
	require.NoError(b, threeFiles.Write(plain.home))
	settings := fmt.Sprint("SEVRO_HOST=exec:/bin/cat SEVRO_JOBS=1 SEVRO_TRIALS=", trials)
	var work, yardstick float64
	for b.Loop() {
		work += checked.seconds(trials, settings) - plain.seconds(trials, settings)
		// Bare, a file check costs next to nothing, so only the commands count.
		yardstick += inParallel(b, 4*trials, 1, func(int) error {
			return errors.Join(exec.Command("test", "-s", plain.home+"/a.txt").Run(), exec.Command("cat", plain.home+"/b.txt").Run())
		})
	}
	compared(b, work, yardstick)
	added(b, work, yardstick, 20*trials, "ms/line")
}
