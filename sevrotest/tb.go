package sevrotest

import (
	"cmp"
	"context"
	"fmt"
	"io"
	"os"
	"regexp"
	"runtime"
	"strings"
	"testing"

	"github.com/sevro-go/sevro/engine"
	"github.com/sevro-go/sevro/engine/text"
	"github.com/sevro-go/sevro/graders"
)

// The methods of testing.TB. Any that were left to the subtest would fail or
// change more than this trial.

var _ testing.TB = (*Trial)(nil)

// Helper keeps the calling function out of the file and line of failures.
func (t *Trial) Helper() {
	var pc [1]uintptr
	frame, _ := runtime.CallersFrames(pc[:runtime.Callers(2, pc[:])]).Next()
	t.mu.Lock()
	defer t.mu.Unlock()
	t.helpers[frame.Function] = true
}

func (t *Trial) caller() place {
	t.mu.Lock()
	defer t.mu.Unlock()
	return caller(func(f runtime.Frame) bool { return !t.helpers[f.Function] })
}

// testifyNoise matches the parts of testify's message that repeat the place and the test.
var testifyNoise = regexp.MustCompile(`(?m)^\t(Error Trace:.*(\n\t\s+\t.*)*|Test: .*)\n?`)

func (t *Trial) fail(message string) {
	message = strings.TrimSpace(strings.ReplaceAll(testifyNoise.ReplaceAllString(message, ""), "\n\t", "\n"))
	c := engine.Check{Name: "assertion", At: t.caller().String(), Action: true, Grade: func(*engine.Evidence) engine.Result {
		return graders.Outcome(false, "%s", cmp.Or(message, "Fail was called"))
	}}
	t.locked(func() { t.waiting, t.failed = append(t.waiting, c), true })
	t.with(func() {})
}

// Fail fails the trial.
func (t *Trial) Fail() { t.fail("") }

// Error fails the trial with a message.
func (t *Trial) Error(args ...any) { t.fail(fmt.Sprintln(args...)) }

// Errorf fails the trial with a message.
func (t *Trial) Errorf(format string, args ...any) { t.fail(fmt.Sprintf(format, args...)) }

// FailNow fails the trial and ends the body, or the Group that it is in.
func (t *Trial) FailNow() {
	// After a message, it is no second failure. A group ignores those by itself.
	var again bool
	if t.locked(func() { again = len(t.waiting) > 0 || t.asserted && !t.grouped }); !again {
		t.Fail()
	}
	t.exit()
}

// Fatal is Error and FailNow.
func (t *Trial) Fatal(args ...any) { t.Error(args...); t.FailNow() }

// Fatalf is Errorf and FailNow.
func (t *Trial) Fatalf(format string, args ...any) { t.Errorf(format, args...); t.FailNow() }

// Failed reports whether an assertion or a check has not passed.
func (t *Trial) Failed() bool {
	t.mu.Lock()
	defer t.mu.Unlock()
	return t.failed
}

// Skip skips a trial that has had no turn. After a turn it is a grading error.
func (t *Trial) Skip(args ...any) { t.Skipf("%s", strings.TrimSpace(fmt.Sprintln(args...))) }

// SkipNow is Skip with no message.
func (t *Trial) SkipNow() { t.Skip() }

// Skipf is Skip with a format.
func (t *Trial) Skipf(format string, args ...any) {
	why := fmt.Sprintf(format, args...)
	t.do(func() bool {
		t.locked(func() { t.skipped = true })
		t.trial.Skip(cmp.Or(why, "skipped at "+t.caller().String()))
		return false
	})
}

// Skipped reports whether Skip was called.
func (t *Trial) Skipped() bool {
	t.mu.Lock()
	defer t.mu.Unlock()
	return t.skipped
}

// Log logs text, with control characters made visible.
func (t *Trial) Log(args ...any) { t.Logf("%s", fmt.Sprintln(args...)) }

// Logf is Log with a format.
func (t *Trial) Logf(format string, args ...any) {
	t.suite.print(t.test, t.caller(), fmt.Sprintf(format, args...))
}

// Output is like Log, without file and line.
func (t *Trial) Output() io.Writer { return printer{t} }

type printer struct{ t *Trial }

func (p printer) Write(data []byte) (int, error) {
	_, err := io.WriteString(p.t.test.Output(), text.Printable(string(p.t.suite.proc.secrets.Redact(data))))
	return len(data), err
}

// Attr adds an attribute to the trial's subtest, kept to one line that go test can carry.
func (t *Trial) Attr(key, value string) {
	attr(t.test, text.Printable(key), string(t.suite.proc.secrets.Redact([]byte(value))))
}

// Cleanup registers a function to run after the body, as part of the trial.
func (t *Trial) Cleanup(f func()) {
	t.mu.Lock()
	defer t.mu.Unlock()
	t.cleanups = append(t.cleanups, f)
}

func (t *Trial) popCleanup() (f func()) {
	t.mu.Lock()
	defer t.mu.Unlock()
	if n := len(t.cleanups); n > 0 {
		f, t.cleanups = t.cleanups[n-1], t.cleanups[:n-1]
	}
	return f
}

// Context ends when the run is stopped.
func (t *Trial) Context() context.Context { return t.trial.Context() }

// TempDir returns a new folder on this machine that no sandbox can see, and that goes with the trial.
func (t *Trial) TempDir() string {
	return get(t, "temporary folder", func(e *engine.Evidence) string {
		dir, err := os.MkdirTemp(t.trial.Scratch(), "temp")
		e.Fault(err)
		return dir
	})
}

// Setenv sets a variable in the sandbox, not in this process. One set before
// the first turn reaches the agent.
func (t *Trial) Setenv(name, value string) {
	get(t, "setenv", func(e *engine.Evidence) bool {
		t.trial.Setenv(e.Shell(), name, value)
		return true
	})
}

// Chdir changes the working directory in the sandbox, until the next turn.
func (t *Trial) Chdir(dir string) {
	get(t, "cd "+dir, func(e *engine.Evidence) bool {
		e.Chdir(dir)
		return true
	})
}
