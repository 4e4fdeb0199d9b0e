package tree

import (
	"errors"
	"io"
	"io/fs"
	"os"
	"path/filepath"
	"runtime"
	"slices"
	"time"

	"golang.org/x/sync/errgroup"
)

// Write makes dir, whose present state is have, into t. A nil have stands for
// an empty folder. Special files are not made again. It returns t as it now
// lies in dir, for the next Scan.
func (t Tree) Write(dir string, have Tree) (Tree, error) {
	if err := t.removeOthers(dir, have); err != nil {
		return nil, err
	}
	paths := t.Paths()
	written := make(Tree, len(t))
	var files []string
	for _, name := range paths {
		e, target := t[name], filepath.Join(dir, name)
		old, ok := have[name]
		var err error
		switch {
		case ok && keeps(old, e):
			e.stamp = old.stamp
		case e.Mode.IsDir():
			err = os.Mkdir(target, 0o755)
		case e.Mode&fs.ModeSymlink != 0:
			err = os.Symlink(e.Link, target)
		case e.Mode.IsRegular():
			files = append(files, name)
		default:
			continue
		}
		if err != nil {
			return nil, err
		}
		written[name] = e
	}
	if err := written.copyFiles(dir, files); err != nil {
		return nil, err
	}
	for _, name := range slices.Backward(paths) {
		if e := t[name]; e.Mode.IsDir() && (e.Mode.Perm() != 0o755 || have != nil) {
			if err := os.Chmod(filepath.Join(dir, name), e.Mode.Perm()); err != nil {
				return nil, err
			}
		}
	}
	written.distrustFresh()
	return written, nil
}

// copyFiles writes regular files, and notes their stamps. Neighbours go together, since a folder has one lock.
func (t Tree) copyFiles(dir string, names []string) error {
	const together = 100
	stamps := make([]stamp, len(names))
	var copying errgroup.Group
	copying.SetLimit(runtime.GOMAXPROCS(0))
	for from := 0; from < len(names); from += together {
		copying.Go(func() (err error) {
			for i := from; i < min(from+together, len(names)) && err == nil; i++ {
				stamps[i], err = t[names[i]].copyTo(filepath.Join(dir, names[i]))
			}
			return err
		})
	}
	err := copying.Wait()
	for i, name := range names {
		e := t[name]
		e.stamp = stamps[i]
		t[name] = e
	}
	return err
}

func keeps(old, want Entry) bool {
	return old.Same(want) && (old.Mode.IsDir() || old.Mode == want.Mode && old.modified.Equal(want.modified))
}

// removeOthers deletes what t does not keep, and opens every folder for writing.
func (t Tree) removeOthers(dir string, have Tree) error {
	paths := have.Paths()
	for _, name := range paths {
		if e := have[name]; e.Mode.IsDir() {
			unlock(filepath.Join(dir, name), e.Mode, 0o700)
		}
	}
	for _, name := range slices.Backward(paths) {
		if want, ok := t[name]; !ok || !keeps(have[name], want) {
			if err := os.Remove(filepath.Join(dir, name)); err != nil {
				return err
			}
		}
	}
	return nil
}

func (e Entry) copyTo(target string) (stamp, error) {
	if err := copyFile(e.source, target, e.Mode.Perm()); err != nil {
		return stamp{}, err
	}
	if err := os.Chtimes(target, time.Time{}, e.modified); err != nil {
		return stamp{}, err
	}
	info, err := os.Lstat(target)
	if err != nil {
		return stamp{}, err
	}
	if info.Mode().Perm() != e.Mode.Perm() { // the umask took some away
		return stamp{}, os.Chmod(target, e.Mode.Perm())
	}
	return stampOf(info), nil
}

func copyFile(from, to string, perm fs.FileMode) error {
	in, err := os.Open(from)
	if err != nil {
		return err
	}
	defer in.Close()
	out, err := os.OpenFile(to, os.O_WRONLY|os.O_CREATE|os.O_EXCL, perm)
	if err != nil {
		return err
	}
	_, err = io.Copy(out, in)
	return errors.Join(err, out.Close())
}

// Remove deletes dir, also if folders in it were locked.
func Remove(dir string) error {
	if os.RemoveAll(dir) == nil {
		return nil
	}
	_ = filepath.WalkDir(dir, func(name string, d fs.DirEntry, err error) error {
		if err == nil && d.IsDir() {
			_ = os.Chmod(name, 0o700) // RemoveAll reports what this leaves
		}
		return nil
	})
	return os.RemoveAll(dir)
}
