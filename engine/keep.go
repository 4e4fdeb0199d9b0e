package engine

import (
	"bytes"
	"cmp"
	"context"
	"io/fs"
	"os"
	"path/filepath"
	"regexp"
	"time"

	"github.com/sevro-go/sevro/engine/internal/tree"
)

// keepWork stores the agent's changes and, if it is worth a look, its workspace.
// Neither decides the trial, so a failure is a note.
func (t *Trial) keepWork() {
	ctx, cancel := context.WithTimeout(context.WithoutCancel(t.ctx), time.Minute)
	defer cancel()
	w := t.work
	left := w.turns[len(w.turns)-1].after
	err := w.patch(ctx, t.folder.Writer(patchFile), w.base, left)
	if t.plan.Keep(t.record) {
		err = cmp.Or(err, t.keepWorkspace(left.files))
	}
	if err != nil {
		t.record.Notes = append(t.record.Notes, "the agent's work was not kept whole: "+err.Error())
	}
}

// gitRuns matches the files through which a repository makes Git run programs.
var gitRuns = regexp.MustCompile(`(?i)(^|/)\.git(/(.*/)?(config(\.worktree)?|commondir|hooks(/[^/]+)?))?$`)

// keepWorkspace writes a copy that is safe to enter: what the agent told Git to
// run is renamed to NAME.agent, no folder is locked, and no secret is in it.
func (t *Trial) keepWorkspace(left tree.Tree) error {
	base, kept := t.work.turns[0].before.files, tree.Tree{}
	for name, e := range left {
		old, had := base[name]
		if e.Mode |= 0o600; e.Mode.IsDir() {
			e.Mode |= 0o700
		} else if gitRuns.MatchString(name) && !e.Same(old) {
			if kept[name+".agent"] = e; !had || old.Mode.IsDir() {
				continue
			}
			e = old
		}
		kept[name] = e
	}
	dir := filepath.Join(t.plan.Dir, keptWorkspace)
	if err := copyTree(kept, dir); err != nil || len(t.c.runner.secrets) == 0 {
		return err
	}
	for name, e := range kept {
		if e.Mode&fs.ModeType != 0 || e.Size > MaxAnswer {
			continue
		}
		data, err := e.Read()
		if clean := t.c.runner.secrets.Redact(data); err == nil && !bytes.Equal(clean, data) {
			err = os.WriteFile(filepath.Join(dir, name), clean, 0o600)
		}
		if err != nil {
			return err
		}
	}
	return nil
}
