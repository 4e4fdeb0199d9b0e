package engine

import (
	"cmp"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"iter"
	"maps"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strings"

	"github.com/sevro-go/sevro/engine/evidence"
	"github.com/sevro-go/sevro/engine/internal/tree"
	"github.com/sevro-go/sevro/engine/text"
)

// A Plan lists the arms of one test, on one shard. It is stored before their
// trials start, so a trial that never ended is known to be missing.
type Plan struct {
	Format    int       `json:"format"`
	Shard     int       `json:"shard"`
	Shards    int       `json:"shards"`
	StopEarly bool      `json:"stopEarly,omitempty"`
	Arms      []ArmPlan `json:"arms"`

	File string `json:"-"`
}

// An ArmPlan is one route's trials of one case.
type ArmPlan struct {
	Case      string    `json:"case"`
	Name      string    `json:"name"`
	Folder    string    `json:"folder"` // from the plan's
	Route     string    `json:"route"`
	Scripted  bool      `json:"scripted"`
	Baseline  string    `json:"baseline,omitempty"` // "none" or a commit
	Planned   int       `json:"planned"`
	Threshold Threshold `json:"threshold"`
	Identity  Identity  `json:"identity,omitzero"`
	Broken    string    `json:"broken,omitempty"` // why its case could not be read; then no trial is planned
}

// BaselineSuffix follows an arm's name in that of its baseline.
const BaselineSuffix = "-baseline"

// TrialName returns the name of a trial's subtest and folder.
func TrialName(n int) string { return fmt.Sprint("trial-", n) }

// Write stores the plan in a test's folder. Shards get names of their own, so
// that one which ran twice shows when their folders are copied together.
func (p Plan) Write(dir, call string) error {
	name := "plan.json"
	if p.Shards > 1 {
		name = fmt.Sprintf("plan-%dof%d-%s.json", p.Shard, p.Shards, call)
	}
	if err := os.MkdirAll(dir, 0o755); err != nil {
		return err
	}
	return evidence.WriteJSON(cmp.Or(p.File, filepath.Join(dir, name)), p)
}

// ReadPlans returns the plans in a test's folder, which need not exist.
func ReadPlans(dir string) (plans []Plan, err error) {
	entries, _ := os.ReadDir(dir)
	for _, e := range entries {
		if strings.HasPrefix(e.Name(), "plan") && strings.HasSuffix(e.Name(), ".json") && !e.IsDir() {
			file := filepath.Join(dir, e.Name())
			plan, problem := evidence.ReadJSON[Plan](file)
			plan.File = file
			plans, err = append(plans, plan), cmp.Or(err, problem)
		}
	}
	return plans, err
}

// A Kept is a finished trial in a run's folder.
type Kept struct {
	Record
	Dir string
	Run evidence.Run
}

// ReadTrial returns nil for a trial that never ended.
func ReadTrial(run evidence.Run, dir string) (*Kept, error) {
	record, err := evidence.ReadJSON[Record](filepath.Join(dir, RecordFile))
	if errors.Is(err, fs.ErrNotExist) {
		return nil, nil
	}
	if err == nil && (record.Format != evidence.Format || record.Verdict == "") {
		err = fmt.Errorf("%s is not a record of format %d", filepath.Join(dir, RecordFile), evidence.Format)
	}
	return &Kept{record, dir, run}, err
}

// Verify names each file below dir that is missing or altered.
func (d Digests) Verify(dir string) error {
	var errs []error
	for _, name := range text.Keys(d) {
		file := filepath.Join(dir, name)
		if sum, err := tree.Sum(file); err != nil {
			errs = append(errs, fmt.Errorf("%s is missing", file))
		} else if sum != d[name] {
			errs = append(errs, fmt.Errorf("%s has been altered", file))
		}
	}
	return errors.Join(errs...)
}

// OutcomeFile is written beside an arm's trials once they have ended.
const OutcomeFile = "outcome.json"

// An Outcome is how an arm's Go test ended, which for a scripted agent is not its verdict.
type Outcome struct {
	Test    string  `json:"test"` // pass, fail or skip
	Why     string  `json:"why"`
	Records Digests `json:"records"` // the SHA-256 of each trial.json, by its path from here
}

// WriteOutcome seals the records in an arm's folder.
func WriteOutcome(dir, test, why string) error {
	o := Outcome{test, why, Digests{}}
	entries, _ := os.ReadDir(dir) // an arm that stored nothing has no folder
	for _, e := range entries {
		if sum, err := tree.Sum(filepath.Join(dir, e.Name(), RecordFile)); err == nil && !strings.Contains(e.Name(), ".") {
			o.Records[e.Name()+"/"+RecordFile] = sum
		}
	}
	if len(o.Records) == 0 {
		return nil
	}
	return evidence.WriteJSON(filepath.Join(dir, OutcomeFile), o)
}

// Bulky reports whether a file or folder of a trial's evidence is needed only for a replay or a close look.
func Bulky(name string) bool {
	first, _, _ := strings.Cut(name, "/")
	return first == keptWorkspace || first == "artifacts" || slices.Contains([]string{eventsFile, contextFile, trafficFile, stateFile}, name)
}

// Transcript returns a kept trial's events.
func (k *Kept) Transcript(failure *error) iter.Seq[Event] {
	return evidence.FileLines[Event](filepath.Join(k.Dir, transcriptFile), failure)
}

// Patch returns the start of a kept trial's patch, of up to n bytes.
func (k *Kept) Patch(n int) string {
	f, err := os.Open(filepath.Join(k.Dir, patchFile))
	if err != nil {
		return ""
	}
	defer f.Close()
	data, _ := io.ReadAll(io.LimitReader(f, int64(n)+1)) // Verify reports a file that cannot be read
	return text.Head(string(data), n)
}

// Verify names each of the trial's files that is missing or altered, apart from those that were pruned.
func (k *Kept) Verify() error {
	files := maps.Clone(k.Files)
	maps.DeleteFunc(files, func(name, _ string) bool { return k.Run.Pruned && Bulky(name) })
	return files.Verify(k.Dir)
}

var trialFolder = regexp.MustCompile(`^trial-\d+(\.|$)`)

// IsTrialFolder reports whether a folder's name is that of a trial, or of an attempt at one.
func IsTrialFolder(name string) bool { return trialFolder.MatchString(name) }
