package render

import (
	"bytes"
	"encoding/json"
	"fmt"
	"io"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"time"

	"github.com/fatih/color"
	gotestsum "gotest.tools/gotestsum/cmd"

	"github.com/sevro-go/sevro/engine"
	"github.com/sevro-go/sevro/engine/scratch"
	"github.com/sevro-go/sevro/engine/text"
	"github.com/sevro-go/sevro/sevrotest/internal/report"
)

type testEvent struct {
	Time                  time.Time
	Action, Package, Test string
	Output, Key, Value    string  `json:",omitempty"`
	Elapsed               float64 `json:",omitempty"`
}

// junit tells the runs again as go test events, and has gotestsum write those.
func junit(w io.Writer, reports []*report.Report) error {
	var events bytes.Buffer
	for _, r := range reports {
		var prefix string // without one, a CI system can follow a case from run to run
		if len(reports) > 1 {
			prefix = r.Run + "/"
		}
		retell(json.NewEncoder(&events), r, prefix)
	}
	temp, err := scratch.New()
	if err != nil {
		return err
	}
	defer temp.Remove()
	in, out := filepath.Join(temp.Dir, "events"), filepath.Join(temp.Dir, "junit.xml")
	if err := os.WriteFile(in, events.Bytes(), 0o600); err != nil {
		return err
	}
	color.Output = io.Discard // where gotestsum prints its summary
	// The empty names keep it from overwriting the files that a CI job's GOTESTSUM_ variables name.
	args := []string{"--junitfile", out, "--jsonfile=", "--jsonfile-timing-events=", "--format=none", "--hide-summary=all", "--raw-command", "--", "cat", in}
	if err := gotestsum.Run("gotestsum", args); err != nil {
		return err
	}
	data, err := os.ReadFile(out)
	if err == nil {
		_, err = w.Write(data)
	}
	return err
}

// A suite is a case. gotestsum would take a name with a slash for a subtest, and miss its parent, so no test has one.
type suite struct {
	events  *json.Encoder
	name    string
	run     *report.Report
	elapsed float64 // the agents' seconds
}

func (s *suite) emit(e testEvent) {
	e.Package, e.Time = oneLine(s.name), s.run.Started.Add(time.Duration(s.elapsed*float64(time.Second)))
	_ = s.events.Encode(e) // into memory
}

// tell adds a test. Its properties come as pairs of key and value.
func (s *suite) tell(test, action, output string, seconds float64, properties ...string) {
	test = oneLine(test)
	s.emit(testEvent{Action: "run", Test: test})
	s.emit(testEvent{Action: "output", Test: test, Output: text.Printable(strings.TrimSpace(output)) + "\n"})
	for pair := range slices.Chunk(append(properties, "run", s.run.Run), 2) {
		s.emit(testEvent{Action: "attr", Test: test, Key: "sevro." + pair[0], Value: oneLine(pair[1])})
	}
	s.elapsed += seconds
	s.emit(testEvent{Action: action, Test: test, Elapsed: seconds})
}

func (s *suite) end() { s.emit(testEvent{Action: "pass", Elapsed: s.elapsed}) }

func (s *suite) arm(a *report.Arm) {
	outcome := map[standing]string{passed: "pass", failed: "fail", unassessed: "fail", skipped: "skip", unstarted: "skip"}[standingOf(a)]
	for _, t := range a.Trials {
		action, output := "pass", t.Reason
		if a.Scripted || t.Verdict != engine.VerdictPassed && outcome != "pass" {
			action = outcome
		} else if t.Verdict != engine.VerdictPassed {
			action = "skip"
		}
		for _, f := range t.Failures {
			output += fmt.Sprintf("\n%s: %s (%s)\n%s", f.At, f.Name, f.Status, f.Detail)
		}
		s.tell(a.Name+" "+engine.TrialName(t.Number), action, output, *t.Seconds,
			"execution", string(t.Execution), "grading", string(t.Grading), "verdict", string(t.Verdict), "scripted", fmt.Sprint(a.Scripted),
			"evidence", t.Evidence, "tokens", report.Known("%.0f", t.Tokens), "cost_usd", report.Known("%g", t.CostUSD))
	}
	s.tell(a.Name+" verdict", outcome, why(a), 0, "verdict", string(a.Verdict), "scripted", fmt.Sprint(a.Scripted), "route", a.Route, "identity", a.Identity)
}

func retell(events *json.Encoder, r *report.Report, prefix string) {
	for _, arms := range byCase(r) {
		s := suite{events: events, name: prefix + arms[0].Case, run: r}
		for _, a := range arms {
			s.arm(a)
		}
		s.end()
	}
	if len(r.Problems) > 0 {
		s := suite{events: events, name: prefix + "evidence", run: r}
		s.tell("is whole", "fail", strings.Join(r.Problems, "\n"), 0)
		s.end()
	}
}
