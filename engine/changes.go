package engine

import (
	"bytes"
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"os/exec"
	"path"
	"slices"
	"strconv"
	"strings"

	"github.com/rogpeppe/go-internal/diff"

	"github.com/sevro-go/sevro/engine/fixture"
	"github.com/sevro-go/sevro/engine/internal/tree"
)

// changed returns the files that differ by content between two states, but for
// those that the base state ignores. Nothing that the agent wrote has a say.
func (w *workspace) changed(ctx context.Context, from, to state) ([]string, error) {
	paths := slices.DeleteFunc(tree.Changed(from.files, to.files), inGit)
	if len(paths) == 0 {
		return nil, nil
	}
	ignored, err := w.ignored(ctx, paths)
	return slices.DeleteFunc(paths, func(name string) bool { return ignored[name] }), err
}

// ignored asks Git, in a stand-in repository that holds only the base state's rules and index.
func (w *workspace) ignored(ctx context.Context, paths []string) (map[string]bool, error) {
	rules := fixture.Files{}
	for name, e := range w.turns[0].before.files {
		if e.Mode.IsRegular() && (name == excludeFile || path.Base(name) == ".gitignore" || name == ".git/index") {
			data, err := e.Read()
			if rules[name] = string(data); err != nil {
				return nil, err
			}
		}
	}
	if _, indexed := rules[".git/index"]; len(rules) == 0 || indexed && len(rules) == 1 {
		return nil, nil
	}
	dir := w.site.path("ignore")
	if _, err := os.Stat(dir); err != nil {
		if err := cmp.Or(fixture.Empty(dir), rules.Write(dir)); err != nil {
			return nil, err
		}
	}
	out, err := fixture.Git(ctx, dir, "./"+strings.Join(paths, "\x00./")+"\x00", "check-ignore", "--no-index", "--stdin", "-z")
	if exit, ok := errors.AsType[*exec.ExitError](err); ok && exit.ExitCode() == 1 {
		return nil, nil
	} else if err != nil {
		return nil, err
	}
	ignored := map[string]bool{}
	for name := range strings.SplitSeq(out, "\x00") {
		ignored[strings.TrimPrefix(name, "./")] = true
	}
	tracked, err := fixture.Git(ctx, dir, "", "ls-files", "-z")
	for name := range strings.SplitSeq(tracked, "\x00") {
		delete(ignored, name)
	}
	return ignored, err
}

// maxDiffed is the size above which a patch only names a file.
const maxDiffed = 4 << 20

// patch writes the agent's changes in Git's format.
func (w *workspace) patch(ctx context.Context, out io.Writer, from, to state) error {
	paths, err := w.changed(ctx, from, to)
	for _, name := range paths {
		if err == nil {
			err = diffFile(out, name, from.files, to.files)
		}
	}
	return err
}

// A side is one version of a file in a patch.
type side struct {
	label, mode string
	content     []byte
	opaque      bool
}

func newSide(prefix, name string, files tree.Tree) (s side, err error) {
	e, ok := files[name]
	switch s.label = quotePath(prefix + name); {
	case !ok || e.Mode.IsDir():
		return side{label: "/dev/null"}, nil
	case e.Mode&fs.ModeSymlink != 0:
		s.mode = "120000"
	case e.Mode&0o100 != 0:
		s.mode = "100755"
	default:
		s.mode = "100644"
	}
	if s.opaque = e.Size > maxDiffed; !s.opaque {
		s.content, err = e.Read()
		s.opaque = bytes.IndexByte(s.content, 0) >= 0
	}
	return s, err
}

func quotePath(name string) string {
	if quoted := strconv.Quote(name); len(quoted) != len(name)+2 {
		return quoted
	}
	return name
}

func diffFile(out io.Writer, name string, before, after tree.Tree) error {
	a, errA := newSide("a/", name, before)
	b, errB := newSide("b/", name, after)
	if err := cmp.Or(errA, errB); err != nil {
		return err
	}
	var patch bytes.Buffer
	fmt.Fprintf(&patch, "diff --git %s %s\n", quotePath("a/"+name), quotePath("b/"+name))
	switch {
	case a.mode == "":
		fmt.Fprintf(&patch, "new file mode %s\n", b.mode)
	case b.mode == "":
		fmt.Fprintf(&patch, "deleted file mode %s\n", a.mode)
	case a.mode != b.mode:
		fmt.Fprintf(&patch, "old mode %s\nnew mode %s\n", a.mode, b.mode)
	}
	if a.opaque || b.opaque {
		fmt.Fprintf(&patch, "Binary files %s and %s differ\n", a.label, b.label)
	} else {
		_, hunks, _ := bytes.Cut(diff.Diff(a.label, a.content, b.label, b.content), []byte("\n"))
		patch.Write(hunks)
	}
	_, err := patch.WriteTo(out)
	return err
}
