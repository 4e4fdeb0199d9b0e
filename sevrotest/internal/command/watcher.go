package command

import (
	"cmp"
	"path"
	"slices"
	"strings"
	"sync"

	"gotest.tools/gotestsum/testjson"

	"github.com/sevro-go/sevro/engine"
	"github.com/sevro-go/sevro/engine/evidence"
	"github.com/sevro-go/sevro/engine/text"
)

// A watcher follows the events of one go test call.
type watcher struct {
	progress *progress // nil while trials are only counted

	mu                    sync.Mutex
	tests                 map[string]*test // by package and name
	stderr                strings.Builder
	started               int
	jobs, sandbox, folder string
	failed                bool // go test did
}

type test struct {
	name    string
	attrs   map[string]string
	output  strings.Builder
	failed  bool
	blamed  bool   // a test below it failed
	faults  []exit // of an arm's trials
	isTrial bool
	script  bool // a scripted agent's trial
}

func newWatcher(p *progress) *watcher { return &watcher{progress: p, tests: map[string]*test{}} }

func (w *watcher) test(key string) *test {
	if w.tests[key] == nil {
		w.tests[key] = &test{name: key, attrs: map[string]string{}}
	}
	return w.tests[key]
}

func (w *watcher) Err(line string) error {
	w.mu.Lock()
	defer w.mu.Unlock()
	w.stderr.WriteString(line + "\n")
	return nil
}

func (w *watcher) Event(e testjson.TestEvent, _ *testjson.Execution) error {
	w.mu.Lock()
	defer w.mu.Unlock()
	key := path.Join(e.Package, e.Test)
	t := w.test(key)
	if t.script && e.Action.IsTerminal() {
		w.progress.finishScript(key, e.Test, t.attrs, e.Action)
	}
	switch e.Action {
	case "build-output":
		w.stderr.WriteString(e.Output)
	case testjson.ActionOutput:
		if line := strings.TrimSpace(e.Output); !strings.HasPrefix(line, "=== ") && !strings.HasPrefix(line, "--- ") && t.output.Len() < 1<<20 {
			t.output.WriteString(strings.TrimPrefix(e.Output, "    "))
		}
	case testjson.ActionAttr:
		w.attr(e, t)
	case testjson.ActionFail:
		t.failed = true
		for up := key; len(up) > len(e.Package); {
			up = path.Dir(up)
			w.test(up).blamed = true
		}
	case testjson.ActionPass, testjson.ActionSkip:
		delete(w.tests, key)
	default:
	}
	return nil
}

func (w *watcher) attr(e testjson.TestEvent, t *test) {
	name := strings.TrimPrefix(e.Key, "sevro.")
	switch t.attrs[name] = e.Value; name {
	case "jobs":
		w.jobs = e.Value
	case "sandbox":
		w.sandbox = e.Value
	case "run_folder":
		w.folder = e.Value
	case "stage":
		w.progress.enter(t.name, e.Test, e.Value)
	case "duration_ms": // it follows a trial's states and usage
		w.started, t.isTrial = w.started+1, true
		arm := w.test(path.Dir(t.name))
		arm.faults = append(arm.faults, fault(t.attrs))
		if t.script = isScripted(t.attrs["evidence"]); !t.script {
			w.progress.finish(t.name, e.Test, t.attrs)
		}
	}
}

func isScripted(trialFolder string) bool {
	kept, _ := engine.ReadTrial(evidence.Run{}, trialFolder) // the report names a record that cannot be read
	return kept != nil && kept.Scripted
}

// fault says what kept a trial from a verdict.
func fault(attrs map[string]string) exit {
	switch {
	case engine.Verdict(attrs["verdict"]) != engine.VerdictNotAssessed:
		return 0
	case engine.Execution(attrs["execution"]) != engine.ExecutionCompleted:
		return exitFault
	case engine.Grading(attrs["grading"]) == engine.GradingError:
		return exitGrading
	}
	return exitEvidence
}

// exit puts a fault of the run before a failed case, since it leaves the result open.
func (w *watcher) exit() exit {
	var codes []exit
	for _, t := range w.tests {
		switch {
		case !t.failed:
		case t.attrs["planned"] != "" && engine.Verdict(t.attrs["verdict"]) == engine.VerdictNotAssessed:
			codes = append(codes, slices.DeleteFunc(t.faults, func(e exit) bool { return e == 0 })...)
		case t.attrs["planned"] != "":
			codes = append(codes, exitFailed)
		case t.attrs["stopped"] != "":
			codes = append(codes, exitFault)
		case t.attrs["refused"] != "":
			codes = append(codes, exitUsage)
		case !t.blamed && !t.isTrial && path.Base(t.name) != "verdict" && strings.Contains(t.output.String(), "_test.go:"):
			codes = append(codes, exitFailed)
		}
	}
	for _, code := range []exit{exitUsage, exitFault, exitGrading, exitEvidence, exitFailed} {
		if slices.Contains(codes, code) {
			return code
		}
	}
	if w.failed {
		return exitInternal
	}
	return 0
}

// trouble returns the output of what failed apart from trials, which the report
// explains, or only that of what keeps evals from starting.
func (w *watcher) trouble(onlyRefusals bool) string {
	out := w.stderr.String()
	if !w.failed {
		return ""
	}
	for _, key := range text.Keys(w.tests) {
		t := w.tests[key]
		own := t.failed && !t.blamed && !t.isTrial && path.Base(key) != "verdict"
		var said string
		switch {
		case t.attrs["stopped"] != "":
			said = t.attrs["stopped"] + "\n"
		case own && (!onlyRefusals || t.attrs["refused"] != ""):
			said, _, _ = strings.Cut(cmp.Or(t.output.String(), key+" failed\n"), "Usage of ") // what follows a bad flag
		}
		if !strings.Contains(out, said) { // every package meets a bad setting
			out += said
		}
	}
	return text.Printable(strings.TrimRight(out, "\n"))
}
