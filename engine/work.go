package engine

import (
	"slices"

	"github.com/sevro-go/sevro/engine/internal/tree"
)

// span returns the workspace before the turns in view, and as the agent left it.
func (e *Evidence) span() (before, after state) {
	e.Examine(WorkspaceSource)
	w := e.trial.work
	if before, after = w.base, w.turns[len(w.turns)-1].after; e.from > 0 {
		before = w.turns[e.from].before
	}
	return before, after
}

// Changed returns the files that the agent changed, committed or not.
func (e *Evidence) Changed() []string {
	before, after := e.span()
	paths, err := e.trial.work.changed(e.ctx, before, after)
	e.Fault(err)
	return paths
}

// Written is Changed with the files that Git ignores, but for mounts.
func (e *Evidence) Written() []string {
	before, after := e.span()
	return slices.DeleteFunc(tree.Changed(before.files, after.files), e.notTheAgents)
}

func (e *Evidence) notTheAgents(name string) bool { return inGit(name) || e.trial.work.mounted(name) }

// Files returns what the agent left, apart from Git's own and mounts. A folder's name ends with a slash.
func (e *Evidence) Files() (names []string) {
	_, after := e.span()
	for _, name := range slices.DeleteFunc(after.files.Paths(), e.notTheAgents) {
		if after.files[name].Mode.IsDir() {
			name += "/"
		}
		names = append(names, name)
	}
	return names
}

// A Version is a file of the workspace at one moment.
type Version struct {
	Exists   bool
	TooLarge bool // for Text
	Text     string
}

// Versions returns a file as the agent found it, and as it left it.
func (e *Evidence) Versions(name string) (found, left Version) {
	read := func(s state) (v Version) {
		entry, ok := s.files[name]
		if v.Exists, v.TooLarge = ok && !entry.Mode.IsDir(), entry.Size > MaxAnswer; v.Exists && !v.TooLarge {
			data, err := entry.Read()
			e.Fault(err)
			v.Text = string(data)
		}
		return v
	}
	before, after := e.span()
	return read(before), read(after)
}

// Diff returns the agent's changes as a patch.
func (e *Evidence) Diff() string {
	before, after := e.span()
	var patch Buffer
	e.Fault(e.trial.work.patch(e.ctx, &patch, before, after))
	return patch.String()
}

// Head returns the commit that the agent found checked out, and the one that it left.
func (e *Evidence) Head() (found, left string) {
	before, after := e.span()
	if after.head == "" && before.head != "" {
		e.Omitted("the agent left the repository without a HEAD that Git can read")
	}
	return before.head, after.head
}

// Descends reports whether the commit that the agent left descends from the one that it found.
func (e *Evidence) Descends() bool {
	before, after := e.span()
	return slices.Contains(after.ancestors, before.head) || before.head == after.head
}
