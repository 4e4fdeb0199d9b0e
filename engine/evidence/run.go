// Package evidence stores what trials did, below a results folder.
package evidence

import (
	"crypto/rand"
	"crypto/sha256"
	"encoding/json"
	"errors"
	"fmt"
	"io/fs"
	"net/url"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"sync"
	"time"

	"github.com/gofrs/flock"

	"github.com/sevro-go/sevro/engine/internal/tree"
	"github.com/sevro-go/sevro/engine/text"
)

// Format is the version of every file that this package and the engine store.
const Format = 1

// Objects is the folder of a run that holds, by SHA-256, the files that agents left.
const Objects = "_objects"

// Latest names the newest run.
const Latest = "latest"

// freeRunsKept is how many runs that cost nothing stay in a results folder.
const freeRunsKept = 10

// A Run is a folder of evidence.
type Run struct {
	Name string `json:"-"`
	Dir  string `json:"-"`

	Format  int       `json:"format"`
	Started time.Time `json:"started"`
	Live    bool      `json:"live"`             // it may have cost money
	Named   bool      `json:"named"`            // by its user
	Pruned  bool      `json:"pruned,omitempty"` // of its bulky parts
}

// Runs returns the runs in a results folder, newest first.
func Runs(results string) (runs []Run) {
	entries, _ := os.ReadDir(results) // a folder that is not there has none
	for _, e := range entries {
		if run, err := readRun(filepath.Join(results, e.Name())); err == nil {
			runs = append(runs, run)
		}
	}
	slices.SortFunc(runs, func(a, b Run) int { return b.Started.Compare(a.Started) })
	return runs
}

func readRun(dir string) (Run, error) {
	run, err := ReadJSON[Run](filepath.Join(dir, "run.json"))
	if run.Name, run.Dir = filepath.Base(dir), dir; err == nil && run.Format != Format {
		err = fmt.Errorf("%s is in format %d, which this version does not read", dir, run.Format)
	}
	return run, err
}

// Find returns a run by its name or its path. Latest is the newest that is
// wanted, apart from this process's own.
func Find(results, name string, wanted func(Run) bool) (Run, error) {
	var names []string
	for _, run := range Runs(results) {
		if names = append(names, run.Name); run.Name == name || name == Latest && wanted(run) && !strings.HasSuffix(run.Name, callID()) {
			return run, nil
		}
	}
	dir, err := filepath.Abs(name)
	if err != nil {
		return Run{}, err
	}
	run, err := readRun(dir)
	if errors.Is(err, fs.ErrNotExist) {
		err = fmt.Errorf("there is no run %q in %s%s", name, results, text.Suggest(name, names))
	}
	return run, err
}

// IsLive is for Find.
func IsLive(r Run) bool { return r.Live }

// Idle calls f unless some process is still writing the run, and reports whether it did.
func (r Run) Idle(f func()) bool {
	lock := flock.New(filepath.Join(r.Dir, ".lock"))
	defer lock.Close()
	idle, _ := lock.TryLock()
	if idle {
		f()
	}
	return idle
}

// Remove deletes a file or folder of the run, or with "." all of it.
func (r Run) Remove(name string) error { return tree.Remove(filepath.Join(r.Dir, name)) }

// Save writes the run's own file.
func (r Run) Save() error { return WriteJSON(filepath.Join(r.Dir, "run.json"), r) }

// A Writer is one process's hold on a run.
type Writer struct {
	Run
	lock *flock.Flock // shared by the run's processes for as long as they live
	call string       // a folder for those of one go test call

	mu      sync.Mutex
	repeats map[string]int
}

// Join opens the named run, or with no name that of this go test call, and
// starts it if need be. Runs that are neither live nor named prune themselves.
func Join(results, name string, live bool) (*Writer, error) {
	if _, err := os.Stat(results); errors.Is(err, fs.ErrNotExist) {
		// A go.mod keeps the go command out of kept workspaces.
		if err := errors.Join(ignored(results), os.WriteFile(filepath.Join(results, "go.mod"), []byte("module results\n"), 0o644)); err != nil {
			return nil, err
		}
	}
	naming := flock.New(filepath.Join(results, ".lock"))
	if err := naming.Lock(); err != nil {
		return nil, err
	}
	defer naming.Close()
	runs := Runs(results)
	run := Run{Name: name, Format: Format, Started: time.Now(), Named: name != ""}
	i := slices.IndexFunc(runs, func(r Run) bool { return r.Name == name || name == "" && strings.HasSuffix(r.Name, callID()) })
	if i >= 0 {
		run = runs[i]
	} else if prune(runs); name == "" {
		run.Name = run.Started.Format("20060102-150405-") + callID()
	}
	run.Dir = filepath.Join(results, run.Name)
	w := &Writer{Run: run, lock: flock.New(filepath.Join(run.Dir, ".lock")), call: filepath.Join(run.Dir, ".calls", callID()), repeats: map[string]int{}}
	if err := errors.Join(ignored(run.Dir), os.MkdirAll(w.call, 0o755)); err != nil {
		return nil, err
	}
	if w.Live = run.Live || live; i < 0 || w.Live != run.Live {
		if err := w.Save(); err != nil {
			return nil, err
		}
	}
	return w, w.lock.RLock()
}

// ignored makes a folder that Git does not see.
func ignored(dir string) error {
	if err := os.MkdirAll(dir, 0o755); err != nil {
		return err
	}
	return os.WriteFile(filepath.Join(dir, ".gitignore"), []byte("*\n"), 0o644)
}

var buildFolder = regexp.MustCompile(`^(.*go-build\d+)[/\\]b\d+[/\\]`)

// callID is the same for all test binaries of one go test call, which builds
// them in one temporary folder.
var callID = sync.OnceValue(func() string {
	key := rand.Text()
	if m := buildFolder.FindStringSubmatch(os.Args[0]); m != nil {
		key = m[1]
	}
	return fmt.Sprintf("%.4x", sha256.Sum256([]byte(key)))
})

// prune makes room for one more free run. What it cannot remove stays for the next time.
func prune(runs []Run) {
	free := slices.DeleteFunc(slices.Clone(runs), func(r Run) bool { return r.Live || r.Named })
	for _, run := range free[min(len(free), freeRunsKept-1):] {
		run.Idle(func() { _ = run.Remove(".") })
	}
}

// TestFolder returns, relative to any run, the folder for a test of the package
// in the project's folder pkg. A test that runs again, as under -count, gets "NAME#2".
func (w *Writer) TestFolder(pkg, test string) string {
	w.mu.Lock()
	defer w.mu.Unlock()
	dir := filepath.Join(pkg, Path(test))
	if w.repeats[dir]++; w.repeats[dir] > 1 {
		return fmt.Sprintf("%s#%d", dir, w.repeats[dir])
	}
	return dir
}

// Path turns a name into a relative path with a folder for each element.
func Path(name string) string {
	parts := strings.Split(name, "/")
	for i, part := range parts {
		if part = strings.ReplaceAll(url.PathEscape(part), ":", "%3A"); strings.Trim(part, ".") == "" {
			part = "%" + part
		}
		if len(part) > 200 {
			part = fmt.Sprintf("%.180s-%.4x", part, sha256.Sum256([]byte(part)))
		}
		parts[i] = part
	}
	return filepath.Join(parts...)
}

// ReadJSON reads what WriteJSON wrote.
func ReadJSON[T any](path string) (v T, err error) {
	data, err := os.ReadFile(path)
	if err != nil {
		return v, err
	}
	if err := json.Unmarshal(data, &v); err != nil {
		return v, fmt.Errorf("%s: %w", path, err)
	}
	return v, nil
}
