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
	"time"

	"github.com/gofrs/flock"

	"github.com/sevro-go/sevro/engine/internal/tree"
)

// Format is the version of every file that this package and the engine store.
const Format = 1

// freeRunsKept is how many runs that cost nothing stay in a results folder.
const freeRunsKept = 10

// A Run is the folder of one go test call.
type Run struct {
	Name string
	dir  string
	lock *flock.Flock // shared by the run's processes for as long as they live
}

type runFile struct {
	Format  int       `json:"format"`
	Started time.Time `json:"started"`
	Live    bool      `json:"live"`
}

// OpenRun joins the run that this process belongs to, or starts it. A live run
// is one that may cost money; the others prune themselves.
func OpenRun(results string, live bool) (*Run, error) {
	if _, err := os.Stat(results); errors.Is(err, fs.ErrNotExist) {
		// A go.mod keeps the go command out of kept workspaces.
		if err := errors.Join(os.MkdirAll(results, 0o755), os.WriteFile(filepath.Join(results, "go.mod"), []byte("module results\n"), 0o644),
			os.WriteFile(filepath.Join(results, ".gitignore"), []byte("*\n"), 0o644)); err != nil {
			return nil, err
		}
	}
	naming := flock.New(filepath.Join(results, ".lock"))
	if err := naming.Lock(); err != nil {
		return nil, err
	}
	defer naming.Close()
	entries, err := os.ReadDir(results)
	if err != nil {
		return nil, err
	}
	now, suffix := time.Now(), "-"+callID()
	r := &Run{Name: now.Format("20060102-150405") + suffix}
	if i := slices.IndexFunc(entries, func(e fs.DirEntry) bool { return strings.HasSuffix(e.Name(), suffix) }); i >= 0 {
		r.Name = entries[i].Name()
	} else {
		prune(results, entries)
	}
	r.dir = filepath.Join(results, r.Name)
	if err := os.MkdirAll(r.dir, 0o755); err != nil {
		return nil, err
	}
	if err := ignore(r.dir); err != nil {
		return nil, err
	}
	if before, ok := readRun(r.dir); !ok || live && !before.Live {
		if err := WriteJSON(filepath.Join(r.dir, "run.json"), runFile{Format, now, live}); err != nil {
			return nil, err
		}
	}
	r.lock = flock.New(filepath.Join(r.dir, ".lock"))
	return r, r.lock.RLock()
}

// ignore hides a run from Git also where the results folder is the user's own.
func ignore(dir string) error {
	return os.WriteFile(filepath.Join(dir, ".gitignore"), []byte("*\n"), 0o644)
}

var buildFolder = regexp.MustCompile(`^(.*go-build\d+)[/\\]b\d+[/\\]`)

// callID is the same for all test binaries of one go test call, which builds
// them in one temporary folder.
func callID() string {
	key := rand.Text()
	if m := buildFolder.FindStringSubmatch(os.Args[0]); m != nil {
		key = m[1]
	}
	return fmt.Sprintf("%.4x", sha256.Sum256([]byte(key)))
}

func readRun(dir string) (run runFile, ok bool) {
	data, err := os.ReadFile(filepath.Join(dir, "run.json"))
	return run, err == nil && json.Unmarshal(data, &run) == nil && run.Format == Format
}

// prune makes room for one more free run. What it cannot remove stays for the next time.
func prune(results string, entries []fs.DirEntry) {
	kept := 0
	for _, e := range slices.Backward(entries) {
		dir := filepath.Join(results, e.Name())
		if run, ok := readRun(dir); !ok || run.Live {
			continue
		}
		if kept++; kept < freeRunsKept {
			continue
		}
		lock := flock.New(filepath.Join(dir, ".lock"))
		if idle, _ := lock.TryLock(); idle {
			_ = tree.Remove(dir)
		}
		lock.Close()
	}
}

// Claim returns a new folder for a test of the package in the project's folder
// pkg. A test that runs again, as under -count, gets "NAME#2".
func (r *Run) Claim(pkg, test string) (string, error) {
	base := filepath.Join(r.dir, pkg, Path(test))
	if err := os.MkdirAll(filepath.Dir(base), 0o755); err != nil {
		return "", err
	}
	for n, dir := 2, base; ; n++ {
		if err := os.Mkdir(dir, 0o755); !errors.Is(err, fs.ErrExist) {
			return dir, err
		}
		dir = fmt.Sprintf("%s#%d", base, n)
	}
}

// Path turns a test's name into a relative path with a folder for each element.
func Path(test string) string {
	parts := strings.Split(test, "/")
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

// Halt tells the run's other processes that there is no point in going on.
func (r *Run) Halt(why string) {
	_ = WriteJSON(filepath.Join(r.dir, "halted.json"), why) // without it they find out for themselves
}

// Halted returns what any process gave to Halt, or "".
func (r *Run) Halted() (why string) {
	if data, err := os.ReadFile(filepath.Join(r.dir, "halted.json")); err == nil && json.Unmarshal(data, &why) == nil {
		return why
	}
	return ""
}
