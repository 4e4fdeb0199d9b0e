// Package testscripts turns .txtar scenarios into cases.
//
// testscript splits and expands each line, evaluates its conditions, and runs
// its own file commands, those inside the sandbox. The language is described in
// docs/scenarios.md.
package testscripts

import (
	"errors"
	"fmt"
	"io/fs"
	"maps"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"github.com/rogpeppe/go-internal/testscript"

	"github.com/sevro-go/sevro/engine"
	"github.com/sevro-go/sevro/engine/scratch"
	"github.com/sevro-go/sevro/engine/text"
)

// Options are what lint needs to know about the run.
type Options struct {
	Commands map[string]func(ts *testscript.TestScript, neg bool, args []string)
	Replace  map[string]engine.Grader
	Hosts    []string // that [host:NAME] may name
	Env      []string // variables that the runtime policy sets
	NoJudge  bool     // the run is live, and has no judge
}

const (
	suffix     = ".txtar"
	sharedFile = "_shared" + suffix
)

type loader struct {
	Options
	temp     string
	commands map[string]command
	settings map[string]setting
	loaded   map[[2]string][]engine.Mount
	cases    []*engine.Case
	errs     []error
}

// Load reads and lints every scenario below dir. If any has a problem it returns
// no case, and an error with a line "FILE:LINE: problem" for each.
func Load(dir string, o Options) ([]*engine.Case, error) {
	return load(dir, o, func(l *loader) { l.folder(dir, "", nil) })
}

// Lint reports the problems of one scenario, or of those below a folder, with the
// shared files of the folders from root down to it.
func Lint(root, name string, o Options) error {
	_, err := load(name, o, func(l *loader) {
		if isShared(filepath.Base(name)) {
			name = filepath.Dir(name)
		}
		var shared []*archive
		rel, _ := filepath.Rel(root, name) // with none, nothing is shared
		for dir, parts := root, strings.Split(filepath.ToSlash(rel), "/"); rel != "." && len(parts) > 0; dir, parts = filepath.Join(dir, parts[0]), parts[1:] {
			entries, _ := os.ReadDir(dir) // the folder's own scenarios report that
			shared, _ = l.share(dir, entries, shared)
		}
		l.entry(name, "", shared)
	})
	return err
}

func load(name string, o Options, read func(*loader)) ([]*engine.Case, error) {
	temp, err := scratch.New()
	if err != nil {
		return nil, err
	}
	defer temp.Remove()
	l := newLoader(o, temp.Dir)
	if read(l); len(l.cases) == 0 && len(l.errs) == 0 {
		return nil, fmt.Errorf("no %s scenario at %s", suffix, name)
	}
	// A fault in a shared file is found once for each scenario.
	seen := map[string]bool{}
	errs := slices.DeleteFunc(l.errs, func(err error) bool {
		again := seen[err.Error()]
		seen[err.Error()] = true
		return again
	})
	if len(errs) > 0 {
		return nil, errors.Join(errs...)
	}
	return l.cases, nil
}

func newLoader(o Options, temp string) *loader {
	l := &loader{Options: o, temp: temp, commands: shellCommands(), settings: settings(), loaded: map[[2]string][]engine.Mount{}}
	maps.Copy(l.commands, graderCommands())
	for _, name := range text.Keys(o.Commands) {
		_, isCommand := l.commands[name]
		if _, isSetting := l.settings[name]; isCommand || isSetting || name == "setup" || name == "observe" {
			l.fail(fmt.Errorf("the custom command %q has the name of a built-in one", name))
		}
		l.commands[name] = customCommand(o.Commands[name])
	}
	return l
}

func (l *loader) fail(err error) {
	if err != nil {
		l.errs = append(l.errs, err)
	}
}

// maxDepth stops a loop of links.
const maxDepth = 32

func (l *loader) folder(dir, prefix string, shared []*archive) {
	entries, err := os.ReadDir(dir)
	if strings.Count(prefix, "/") > maxDepth {
		err = fmt.Errorf("%s is nested too deeply: is there a loop of links?", dir)
	}
	if err != nil {
		l.fail(err)
		return
	}
	shared, ok := l.share(dir, entries, shared)
	for _, e := range entries {
		if ok && !strings.HasPrefix(e.Name(), ".") && !isShared(e.Name()) { // editors leave hidden files beside the real ones
			l.entry(filepath.Join(dir, e.Name()), prefix, shared)
		}
	}
}

func isShared(name string) bool { return strings.EqualFold(name, sharedFile) }

// share adds a folder's shared file, if it has one, to those above it.
func (l *loader) share(dir string, entries []fs.DirEntry, above []*archive) (_ []*archive, ok bool) {
	i := slices.IndexFunc(entries, func(e fs.DirEntry) bool { return isShared(e.Name()) })
	if i < 0 {
		return above, true
	}
	a, err := readArchive(filepath.Join(dir, entries[i].Name()))
	if l.fail(err); err != nil {
		return above, false
	}
	return append(slices.Clip(above), a), true
}

func (l *loader) entry(name, prefix string, shared []*archive) {
	base, ext := filepath.Base(name), filepath.Ext(name)
	switch info, err := os.Stat(name); {
	case err == nil && info.IsDir():
		l.folder(name, prefix+base+"/", shared)
	case strings.EqualFold(ext, suffix):
		a, err := readArchive(name)
		if l.fail(err); err == nil {
			l.scenario(prefix+strings.TrimSuffix(base, ext), name, append(slices.Clip(shared), a))
		}
	case strings.HasSuffix(strings.ToLower(name), suffix+".txt"):
		l.fail(fmt.Errorf("%s: a scenario's name must end with %s", name, suffix))
	}
}

// mounts reads each folder once, however many scenarios mount it.
func (l *loader) mounts(dir, glob string) (mounts []engine.Mount, err error) {
	key := [2]string{dir, glob}
	if mounts = l.loaded[key]; mounts == nil {
		mounts, err = engine.LoadMounts(dir, glob)
		l.loaded[key] = mounts
	}
	return mounts, err
}
