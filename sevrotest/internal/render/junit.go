package render

import (
	"bytes"
	"encoding/json"
	"fmt"
	"io"
	"os"
	"path/filepath"

	gotestsum "gotest.tools/gotestsum/cmd"

	"github.com/sevro-go/sevro/engine"
	"github.com/sevro-go/sevro/engine/scratch"
	"github.com/sevro-go/sevro/engine/text"
	"github.com/sevro-go/sevro/sevrotest/report"
)

type testEvent struct {
	Action, Package, Test string
	Output, Key, Value    string  `json:",omitempty"`
	Elapsed               float64 `json:",omitempty"`
}

// junit tells the runs again as go test events, and has gotestsum write those.
func junit(w io.Writer, reports []*report.Report) error {
	var events bytes.Buffer
	for _, r := range reports {
		retell(json.NewEncoder(&events), r)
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
	stdout := os.Stdout // gotestsum prints a summary there
	defer func() { os.Stdout = stdout }()
	if os.Stdout, err = os.Create(filepath.Join(temp.Dir, "summary")); err != nil {
		return err
	}
	defer os.Stdout.Close()
	if err := gotestsum.Run("gotestsum", []string{"--junitfile", out, "--format", "dots", "--hide-summary", "all", "--raw-command", "--", "cat", in}); err != nil {
		return err
	}
	data, err := os.ReadFile(out)
	if err == nil {
		_, err = w.Write(data)
	}
	return err
}

func retell(enc *json.Encoder, r *report.Report) {
	tell := func(test, action, output string, seconds float64, attrs ...string) {
		test = oneLine(test)
		events := []testEvent{{Action: "run"}, {Action: "output", Output: text.Printable(output) + "\n"}}
		for i := 0; i < len(attrs); i += 2 {
			events = append(events, testEvent{Action: "attr", Key: "sevro." + attrs[i], Value: oneLine(attrs[i+1])})
		}
		for _, e := range append(events, testEvent{Action: action, Elapsed: seconds}) {
			e.Package, e.Test = r.Run, test
			_ = enc.Encode(e) // into memory
		}
	}
	for _, a := range ran(r) {
		outcome := a.Test
		if outcome == "" || stopped(a) {
			outcome = "fail"
		}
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
			tell(a.Case+"/"+a.Name+"/"+engine.TrialName(t.Number), action, indented(output, "    "), *t.Seconds,
				"execution", string(t.Execution), "grading", string(t.Grading), "verdict", string(t.Verdict), "scripted", fmt.Sprint(a.Scripted),
				"evidence", t.Evidence, "tokens", report.Known("%.0f", t.Tokens), "cost_usd", report.Known("%g", t.CostUSD))
		}
		tell(a.Case+"/"+a.Name+"/verdict", outcome, why(a), 0, "verdict", string(a.Verdict), "route", a.Route, "identity", a.Identity)
	}
	for i, problem := range r.Problems {
		tell(fmt.Sprint("evidence/", i+1), "fail", problem, 0)
	}
	_ = enc.Encode(testEvent{Action: "pass", Package: r.Run}) // into memory
}
