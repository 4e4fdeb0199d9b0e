// Package tree records a folder and puts it back. It follows no link and opens
// nothing but regular files, so it is safe on what an agent left, provided
// that no process is still writing there.
package tree

import (
	"cmp"
	"crypto/sha256"
	"encoding/hex"
	"fmt"
	"io"
	"io/fs"
	"maps"
	"os"
	"path"
	"path/filepath"
	"slices"
	"sync"
	"time"
)

// Limits on one scan.
const (
	maxEntries = 1_000_000
	maxBytes   = 8 << 30 // of files that are new or changed
)

// A Tree is the state of a folder, by slash-separated path.
type Tree map[string]Entry

// An Entry is a file, folder, link or special file.
type Entry struct {
	Mode fs.FileMode
	Size int64
	Sum  string // of a regular file's content
	Link string

	modified time.Time
	source   string // where the content can be read
	stamp    stamp  // zero if the file has to be read again to be trusted
}

// A stamp changes whenever a file does, and a program cannot set it back.
type stamp struct {
	inode   uint64
	changed int64
}

// Same reports whether Git would see no change between two entries.
func (e Entry) Same(o Entry) bool {
	return e.Mode.Type() == o.Mode.Type() && e.Sum == o.Sum && e.Link == o.Link &&
		(!e.Mode.IsRegular() || e.Mode&0o100 == o.Mode&0o100)
}

// Read returns a regular file's content, or a link's target.
func (e Entry) Read() ([]byte, error) {
	if !e.Mode.IsRegular() {
		return []byte(e.Link), nil
	}
	return os.ReadFile(e.source)
}

// Paths returns the paths in order, each folder before what it holds.
func (t Tree) Paths() []string { return slices.Sorted(maps.Keys(t)) }

// Dated returns t with the times of its files moved together, so that the latest is at.
func (t Tree) Dated(at time.Time) Tree {
	var latest time.Time
	for _, e := range t {
		if e.modified.After(latest) {
			latest = e.modified
		}
	}
	dated := maps.Clone(t)
	for name, e := range t {
		if e.Mode.IsRegular() {
			e.modified = at.Add(e.modified.Sub(latest))
			dated[name] = e
		}
	}
	return dated
}

// Scan records dir. It reads only files that changed since prev, and copies
// those into the folder store. With no store, the tree is good only as long as
// dir stays as it is.
func Scan(dir string, prev Tree, store string) (Tree, error) {
	s := scanner{dir: dir, prev: prev, store: store, tree: make(Tree, len(prev))}
	s.makeStore = sync.OnceValue(func() error { return os.MkdirAll(store, 0o700) })
	info, err := os.Lstat(dir)
	if err != nil {
		return nil, err
	}
	if !info.IsDir() {
		return nil, fmt.Errorf("%s is no longer a folder", dir)
	}
	if err := s.folder(".", info.Mode()); err != nil {
		return nil, err
	}
	s.tree.distrustFresh()
	return s.tree, nil
}

type scanner struct {
	dir, store string
	prev, tree Tree
	bytes      int64
	makeStore  func() error
}

func (s *scanner) folder(rel string, mode fs.FileMode) error {
	dir := filepath.Join(s.dir, rel)
	defer unlock(dir, mode, 0o500)()
	entries, err := os.ReadDir(dir)
	if err != nil {
		return err
	}
	if len(s.tree)+len(entries) > maxEntries {
		return fmt.Errorf("more than %d files", maxEntries)
	}
	for _, d := range entries {
		info, err := d.Info()
		if err != nil {
			return err
		}
		name := path.Join(rel, d.Name())
		e := Entry{Mode: info.Mode() & (fs.ModeType | fs.ModePerm)}
		switch {
		case info.IsDir():
			err = s.folder(name, e.Mode)
		case info.Mode()&fs.ModeSymlink != 0:
			e.Link, err = os.Readlink(filepath.Join(dir, d.Name()))
		case info.Mode().IsRegular():
			e.Size, e.modified, e.stamp = info.Size(), info.ModTime(), stampOf(info)
			err = s.file(name, &e)
		}
		if err != nil {
			return err
		}
		s.tree[name] = e
	}
	return nil
}

func (s *scanner) file(name string, e *Entry) (err error) {
	old := s.prev[name]
	if old.stamp == e.stamp && old.stamp != (stamp{}) && old.Size == e.Size {
		e.Sum, e.source = old.Sum, old.source
		return nil
	}
	if s.bytes += e.Size; s.bytes > maxBytes {
		return fmt.Errorf("more than %d GiB of new files, reached at %s", maxBytes>>30, name)
	}
	e.source = filepath.Join(s.dir, name)
	defer unlock(e.source, e.Mode, 0o400)()
	if e.Sum, err = Sum(e.source); err != nil {
		return err
	}
	switch {
	case e.Sum == old.Sum:
		e.source = old.source
	case s.store != "":
		blob := filepath.Join(s.store, e.Sum)
		if err := cmp.Or(s.makeStore(), copyFile(e.source, blob, 0o600)); err != nil && !os.IsExist(err) {
			return err
		}
		e.source = blob
	}
	return nil
}

// Sum returns the SHA-256 of a file.
func Sum(file string) (string, error) {
	f, err := os.Open(file)
	if err != nil {
		return "", err
	}
	defer f.Close()
	h := sha256.New()
	info, err := f.Stat()
	if err == nil {
		_, err = io.CopyN(h, f, info.Size()) // sizes its buffer to the file
	}
	return hex.EncodeToString(h.Sum(nil)), err
}

// unlock gives the owner the rights in need, and returns how to take them back.
// If it cannot, the access that follows reports why.
func unlock(file string, mode, need fs.FileMode) (relock func()) {
	if mode&need == need {
		return func() {}
	}
	_ = os.Chmod(file, mode.Perm()|need)
	return func() { _ = os.Chmod(file, mode.Perm()) }
}

// distrustFresh drops the stamps of files so new that a change within the same
// tick of the file system's clock would not show.
func (t Tree) distrustFresh() {
	now := time.Now()
	for name, e := range t {
		changed, tick := time.Unix(0, e.stamp.changed), 20*time.Millisecond
		if changed.Nanosecond() == 0 {
			tick = 2 * time.Second
		}
		if now.Sub(changed) < tick {
			e.stamp = stamp{}
			t[name] = e
		}
	}
}

// Changed returns, in order, the paths at which two trees differ. Folders count
// only through what they hold.
func Changed(before, after Tree) []string {
	var paths []string
	for name, a := range after {
		if b, ok := before[name]; !a.Mode.IsDir() && (!ok || !a.Same(b)) {
			paths = append(paths, name)
		}
	}
	for name, b := range before {
		if a, ok := after[name]; !b.Mode.IsDir() && (!ok || a.Mode.IsDir()) {
			paths = append(paths, name)
		}
	}
	slices.Sort(paths)
	return paths
}
