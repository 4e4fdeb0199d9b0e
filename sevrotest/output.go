package sevrotest

import (
	"encoding/json"
	"flag"
	"fmt"
	"os"
	"path/filepath"
	"runtime"
	"strconv"
	"strings"
	"testing"

	"github.com/sevro-go/sevro/engine"
	"github.com/sevro-go/sevro/engine/text"
)

// A place is a line of Go.
type place struct {
	file string
	line int
}

// String gives the place as package testing would.
func (p place) String() string {
	if full := flag.Lookup("test.fullpath"); full != nil && full.Value.String() == "true" {
		return fmt.Sprintf("%s:%d", p.file, p.line)
	}
	return fmt.Sprintf("%s:%d", filepath.Base(p.file), p.line)
}

const ownPackage = "github.com/sevro-go/sevro/sevrotest."

// caller returns the innermost frame outside this package that wanted accepts.
func caller(wanted func(runtime.Frame) bool) (found place) {
	var pcs [64]uintptr
	frames := runtime.CallersFrames(pcs[:runtime.Callers(2, pcs[:])])
	for more := true; more; {
		var frame runtime.Frame
		if frame, more = frames.Next(); strings.HasPrefix(frame.Function, ownPackage) || strings.HasPrefix(frame.Function, "runtime.") {
			continue
		}
		if found = (place{frame.File, frame.Line}); wanted(frame) {
			break
		}
	}
	return found
}

func callSite() place {
	return caller(func(f runtime.Frame) bool { return strings.HasSuffix(f.File, "_test.go") })
}

// print logs a message that starts with a place which IDEs link. Nothing in the
// message can be taken for one of go test's own lines.
func (s *suite) print(t *testing.T, at fmt.Stringer, message string) {
	if s.proc != nil {
		message = string(s.proc.secrets.Redact([]byte(message)))
	}
	fmt.Fprintf(t.Output(), "%s: %s\n", at, strings.ReplaceAll(text.Printable(strings.TrimRight(message, "\n")), "\n", "\n    "))
}

type goLine string

func (l goLine) String() string { return string(l) }

// explain says why a trial did not end as it should.
func (s *suite) explain(t *testing.T, r engine.Record, why, dir string) {
	type message struct {
		at   fmt.Stringer
		text string
	}
	var messages []message
	if why != "" {
		messages = append(messages, message{s.site, why})
	}
	for _, c := range r.Checks {
		if c.Status == engine.Passed || c.Status == engine.NotRequested {
			continue
		}
		m := message{s.site, c.At + ": " + c.Name}
		if strings.Contains(c.At, "_test.go:") {
			m = message{goLine(c.At), c.Name}
		}
		if c.Status != engine.Failed {
			m.text += " (" + string(c.Status) + ")"
		}
		messages = append(messages, message{m.at, m.text + "\n" + c.Detail})
	}
	if r.Reason != "" {
		messages = append(messages, message{s.site, strings.ReplaceAll(string(r.Verdict), "_", " ") + ": " + r.Reason})
	}
	if rel, ok := strings.CutPrefix(dir, s.project+string(os.PathSeparator)); ok {
		dir = rel
	}
	for i, m := range messages {
		if i == len(messages)-1 {
			m.text += "\nevidence: " + dir
		}
		s.print(t, m.at, m.text)
	}
}

// attrRoom returns how long a value may be. The go command silently drops an
// attribute whose line is longer than 4096 bytes.
func attrRoom(t *testing.T, key string) int { return max(4000-len(t.Name())-len(key), 100) }

// attr keeps a value on one line, and within the limit.
func attr(t *testing.T, key, value string) {
	t.Attr(key, text.Head(strings.ReplaceAll(text.Printable(text.Head(value, 4096)), "\n", `\n`), attrRoom(t, key)))
}

func trialAttrs(t *testing.T, r engine.Record, dir string) {
	attr(t, "sevro.execution", string(r.Execution))
	attr(t, "sevro.grading", string(r.Grading))
	attr(t, "sevro.verdict", string(r.Verdict))
	if r.Reason != "" {
		attr(t, "sevro.reason", r.Reason)
	}
	attr(t, "sevro.evidence", dir)
	if r.Usage.Complete {
		attr(t, "sevro.tokens", strconv.FormatInt(r.Usage.Tokens(), 10))
	}
	if cost := r.Usage.CostUSD; cost != nil {
		attr(t, "sevro.cost_usd", strings.TrimSuffix(strings.TrimRight(strconv.FormatFloat(*cost, 'f', 9, 64), "0"), "."))
	}
	attr(t, "sevro.duration_ms", strconv.FormatInt(r.DurationMS, 10))
	for i, c := range r.Checks {
		key := fmt.Sprint("sevro.check.", i+1)
		t.Attr(key, checkAttr(c, attrRoom(t, key)))
	}
}

// checkAttr shortens the texts until the JSON fits. They are whole in trial.json.
func checkAttr(c engine.CheckRecord, room int) string {
	for n := room; ; n /= 2 {
		short := func(s string) string { return text.Printable(text.Head(s, n)) }
		data, _ := json.Marshal(struct { // strings always encode
			Name   string        `json:"name"`
			Status engine.Status `json:"status"`
			At     string        `json:"at"`
			Detail string        `json:"detail"`
		}{short(c.Name), c.Status, short(c.At), short(c.Detail)})
		if len(data) <= room || n == 0 {
			return string(data)
		}
	}
}

func armAttrs(t *testing.T, a engine.ArmPlan, verdict engine.Verdict, done engine.Tally, run string) {
	attr(t, "sevro.verdict", string(verdict))
	attr(t, "sevro.passed", strconv.Itoa(done.Passed))
	attr(t, "sevro.failed", strconv.Itoa(done.Failed))
	attr(t, "sevro.unassessed", strconv.Itoa(done.Unassessed))
	attr(t, "sevro.planned", strconv.Itoa(a.Planned))
	attr(t, "sevro.route", a.Route)
	attr(t, "sevro.identity", a.Identity.String())
	attr(t, "sevro.run", run)
}
