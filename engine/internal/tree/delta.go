package tree

import (
	"crypto/sha256"
	"encoding/hex"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"maps"
	"os"
	"path/filepath"
	"slices"
	"strconv"
	"time"

	"golang.org/x/sync/errgroup"
)

// A Change is one path of a stored tree, as it differs from an earlier one.
// Path and Link are quoted as in Go, since JSON cannot hold every file name.
type Change struct {
	Path     string      `json:"path"`
	Removed  bool        `json:"removed,omitempty"`
	Mode     fs.FileMode `json:"mode,omitempty"`
	Size     int64       `json:"size,omitempty"`
	Sum      string      `json:"sha256,omitempty"` // the name of its content among the objects
	Link     string      `json:"link,omitempty"`
	Modified int64       `json:"modifiedNs,omitempty"`
}

// Objects is a folder of file contents, named by their SHA-256.
type Objects struct {
	Dir     string
	Clean   func([]byte) []byte // edits what is stored, in files of up to maxCleaned bytes
	Durable bool
}

const maxCleaned = 16 << 20

// Store keeps what is new in to, and returns how to get there from from.
func (o Objects) Store(from, to Tree) (changes []Change, err error) {
	for _, name := range from.Paths() {
		if _, ok := to[name]; !ok {
			changes = append(changes, Change{Path: strconv.Quote(name), Removed: true})
		}
	}
	var names []string
	for name, e := range to {
		if old, ok := from[name]; !ok || !keeps(old, e) || old.Mode != e.Mode {
			names = append(names, name)
		}
	}
	slices.Sort(names)
	added := make([]Change, len(names))
	var puts errgroup.Group // together, they share the disk's flushes
	puts.SetLimit(4)
	for i, name := range names {
		e, c := to[name], &added[i]
		if c.Path, c.Mode = strconv.Quote(name), e.Mode; e.Link != "" {
			c.Link = strconv.Quote(e.Link)
		} else if e.Mode.IsRegular() {
			c.Modified = e.modified.UnixNano()
			puts.Go(func() (err error) {
				c.Sum, c.Size, err = o.put(e)
				return err
			})
		}
	}
	err = puts.Wait()
	return append(changes, added...), err
}

func (o Objects) put(e Entry) (sum string, size int64, err error) {
	if _, err := os.Stat(filepath.Join(o.Dir, e.Sum)); err == nil {
		return e.Sum, e.Size, nil
	}
	if err := os.MkdirAll(o.Dir, 0o755); err != nil {
		return "", 0, err
	}
	out, err := os.CreateTemp(o.Dir, "*.part")
	if err != nil {
		return "", 0, err
	}
	defer os.Remove(out.Name())
	if sum, size, err = o.fill(out, e); err == nil && o.Durable {
		err = out.Sync()
	}
	if err = errors.Join(err, out.Chmod(0o644), out.Close()); err != nil {
		return "", 0, err
	}
	return sum, size, os.Rename(out.Name(), filepath.Join(o.Dir, sum))
}

func (o Objects) fill(out io.Writer, e Entry) (sum string, size int64, err error) {
	in, err := os.Open(e.source)
	if err != nil {
		return "", 0, err
	}
	defer in.Close()
	if e.Size > maxCleaned {
		size, err = io.Copy(out, in)
		return e.Sum, size, err
	}
	data := make([]byte, e.Size)
	if _, err = io.ReadFull(in, data); err == nil {
		data = o.Clean(data)
		_, err = out.Write(data)
	}
	digest := sha256.Sum256(data)
	return hex.EncodeToString(digest[:]), int64(len(data)), err
}

// Apply returns the tree that changes make of from. It verifies each object.
func (o Objects) Apply(from Tree, changes []Change) (Tree, error) {
	to := maps.Clone(from)
	if to == nil {
		to = Tree{}
	}
	for _, c := range changes {
		name, err := strconv.Unquote(c.Path)
		if err != nil || !filepath.IsLocal(name) {
			return nil, fmt.Errorf("bad path %s", c.Path)
		}
		e := Entry{Mode: c.Mode, Size: c.Size, Sum: c.Sum}
		if e.Link, _ = strconv.Unquote(c.Link); c.Sum != "" { // most have no link
			e.source, e.modified = filepath.Join(o.Dir, filepath.Base(c.Sum)), time.Unix(0, c.Modified)
			if sum, err := Sum(e.source); err != nil || sum != c.Sum {
				return nil, fmt.Errorf("the stored content of %s is missing or altered: %s", c.Path, e.source)
			}
		}
		if to[name] = e; c.Removed {
			delete(to, name)
		}
	}
	for name := range to {
		if parent := filepath.Dir(name); parent != "." && !to[parent].Mode.IsDir() {
			return nil, fmt.Errorf("%q does not lie in a folder", name)
		}
	}
	return to, nil
}
