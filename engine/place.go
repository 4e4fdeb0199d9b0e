package engine

import (
	"cmp"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path"
	"path/filepath"
	"slices"
	"strings"

	"github.com/sevro-go/sevro/engine/sandbox"
)

const excludeFile = ".git/info/exclude"

// mount puts skills where the host looks, hidden from Git, and adds the late files.
func (w *workspace) mount(mounts []Mount, skillDir string, late Late) error {
	ignored := slices.Clone(late.Ignored)
	for _, m := range mounts {
		if m.Plugin {
			continue
		}
		name := path.Join(skillDir, m.Name)
		if err := w.place(name, m.write); err != nil {
			return fmt.Errorf("cannot mount %s: %w", m.Name, err)
		}
		w.mounts, ignored = append(w.mounts, name), append(ignored, "/"+name+"/")
	}
	for name, content := range late.Files {
		mode := fs.FileMode(0o644)
		if slices.Contains(late.Executable, name) {
			mode = 0o755
		}
		err := w.place(name, func(file string) error {
			return cmp.Or(os.MkdirAll(filepath.Dir(file), 0o755), os.WriteFile(file, []byte(content), mode))
		})
		if err != nil {
			return fmt.Errorf("cannot add %s: %w", name, err)
		}
	}
	return w.ignore(ignored)
}

// place calls write with a path of the workspace at which there is nothing yet.
func (w *workspace) place(name string, write func(string) error) error {
	if err := w.noLinks(name); err != nil {
		return err
	}
	file := filepath.Join(w.dir(), name)
	if _, err := os.Lstat(file); !errors.Is(err, fs.ErrNotExist) {
		return cmp.Or(err, fmt.Errorf("the fixture already has %s", name))
	}
	w.unsaved = true
	return write(file)
}

func (w *workspace) ignore(patterns []string) error {
	if len(patterns) == 0 {
		return nil
	}
	if err := w.noLinks(excludeFile); err != nil {
		return err
	}
	if _, err := os.Stat(filepath.Join(w.dir(), ".git", "HEAD")); err != nil {
		return nil //nolint:nilerr // set-up removed the repository, so there is no Git to hide from
	}
	w.unsaved = true
	file := filepath.Join(w.dir(), excludeFile)
	old, _ := os.ReadFile(file) // there may be none
	return cmp.Or(os.MkdirAll(filepath.Dir(file), 0o755), os.WriteFile(file, fmt.Appendf(old, "\n%s\n", strings.Join(patterns, "\n")), 0o644))
}

func (w *workspace) noLinks(name string) error {
	for ; name != "."; name = path.Dir(name) {
		if info, err := os.Lstat(filepath.Join(w.dir(), name)); err == nil && !info.IsDir() && !info.Mode().IsRegular() {
			return fmt.Errorf("%s in the fixture is a link or a special file", name)
		}
	}
	return nil
}

func (w *workspace) mounted(name string) bool {
	return slices.ContainsFunc(w.mounts, func(dir string) bool { return sandbox.Within(dir, name) })
}
