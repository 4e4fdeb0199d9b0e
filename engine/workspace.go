package engine

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io/fs"
	"maps"
	"os"
	"path"
	"slices"
	"strings"
	"time"

	"github.com/sevro-go/sevro/engine/internal/tree"
	"github.com/sevro-go/sevro/engine/sandbox"
)

// A state is the workspace at one moment.
type state struct {
	files     tree.Tree
	head      string   // empty if the repository has none
	ancestors []string // after a turn: the commits that the agent found and that head descends from
}

// A workspace follows the agent's working directory through a trial.
type workspace struct {
	site *site
	git  *Shell // Git touches the repository only from inside

	now     tree.Tree // as the agent last left it, or will next find it
	unsaved bool      // set-up has run since now was taken
	soiled  bool      // checks have run since

	mounts []string // the folders of mounted skills

	known state // the latest state whose HEAD is known
	base  state // what the agent's changes are measured against
	turns []struct{ before, after state }
}

func (w *workspace) dir() string { return w.site.path(workDir) }

func (w *workspace) save() (err error) {
	if err := os.Chmod(w.dir(), 0o755); err != nil {
		return err
	}
	files, err := tree.Scan(w.dir(), w.now, w.site.path(storeDir))
	if err != nil {
		return fmt.Errorf("recording the workspace: %w", err)
	}
	w.now, w.unsaved = files, false
	return nil
}

// forChecks makes sure that what checks write can be undone.
func (w *workspace) forChecks() error {
	if w.soiled = true; w.unsaved {
		return w.save()
	}
	return nil
}

// forAgent undoes what checks wrote.
func (w *workspace) forAgent() error {
	if !w.soiled {
		return nil
	}
	if err := w.become(w.now); err != nil {
		return fmt.Errorf("undoing what the checks wrote: %w", err)
	}
	return nil
}

func (w *workspace) become(files tree.Tree) error {
	have, err := tree.Scan(w.dir(), w.now, "")
	if err = cmp.Or(err, os.Chmod(w.dir(), 0o755)); err == nil {
		have, err = files.Write(w.dir(), have)
	}
	if err == nil {
		w.now, w.soiled, w.unsaved = have, false, false
	}
	return err
}

func (w *workspace) beginTurn(ctx context.Context) error {
	if w.unsaved {
		if err := w.save(); err != nil {
			return err
		}
	}
	before, err := w.state(ctx)
	if len(w.turns) == 0 {
		w.base = before
	} else {
		w.rebase(w.turns[len(w.turns)-1].after, before)
	}
	w.turns = append(w.turns, struct{ before, after state }{before, before})
	return err
}

func (w *workspace) endTurn(ctx context.Context) (head string, err error) {
	if err := w.save(); err != nil {
		return "", err
	}
	after, err := w.state(ctx)
	turn := &w.turns[len(w.turns)-1]
	for _, found := range slices.Compact([]string{w.base.head, turn.before.head}) {
		descends := found == after.head
		if !descends && found != "" && after.head != "" && err == nil {
			_, descends, err = w.askGit(ctx, "merge-base", "--is-ancestor", found, after.head)
		}
		if descends {
			after.ancestors = append(after.ancestors, found)
		}
	}
	turn.after = after
	return after.head, err
}

// rebase keeps what set-up did between two turns from counting as the agent's work.
func (w *workspace) rebase(left, found state) {
	agents := tree.Changed(w.base.files, left.files)
	w.base.files = maps.Clone(w.base.files)
	for _, name := range tree.Changed(left.files, found.files) {
		if _, theirs := slices.BinarySearch(agents, name); theirs {
			continue
		}
		delete(w.base.files, name)
		for ; name != "."; name = path.Dir(name) {
			if e, ok := found.files[name]; ok {
				w.base.files[name] = e
			}
		}
	}
	if w.base.head == left.head {
		w.base.head = found.head
	}
}

func inGit(name string) bool { return name == ".git" || strings.HasPrefix(name, ".git/") }

// state asks Git for HEAD only if the repository has changed.
func (w *workspace) state(ctx context.Context) (state, error) {
	s := state{files: w.now, head: w.known.head}
	if slices.ContainsFunc(tree.Changed(w.known.files, w.now), func(name string) bool { return inGit(name) && name != excludeFile }) {
		out, ok, err := w.askGit(ctx, "rev-parse", "--verify", "--quiet", "HEAD^{commit}")
		if s.head = ""; err != nil {
			return s, err
		} else if ok {
			s.head = out
		}
	}
	w.known = s
	return s, nil
}

var errGitHangs = errors.New("git does not answer")

// askGit reports a repository that is broken, or that blocks Git, as not ok.
func (w *workspace) askGit(ctx context.Context, args ...string) (out string, ok bool, err error) {
	for name, e := range w.now {
		if inGit(name) && e.Mode&fs.ModeNamedPipe != 0 {
			return "", false, nil
		}
	}
	ctx, cancel := context.WithTimeoutCause(ctx, time.Minute, errGitHangs)
	defer cancel()
	var stdout Buffer
	exit, err := w.git.run(ctx, sandbox.Cmd{
		Args:   append([]string{"git", "--git-dir=.git", "--no-replace-objects", "-c", "core.fsmonitor=false", "-c", "core.commitGraph=false"}, args...),
		Env:    []string{"PATH=" + w.site.runner.path, "GIT_CONFIG_GLOBAL=" + os.DevNull, "GIT_GRAFT_FILE=" + os.DevNull, "GIT_NO_LAZY_FETCH=1"},
		Stdout: &stdout,
	})
	if errors.Is(err, errGitHangs) {
		return "", false, nil
	}
	return strings.TrimSpace(stdout.String()), exit == 0, err
}
