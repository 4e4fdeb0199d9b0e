package evidence

import (
	"bufio"
	"bytes"
	"cmp"
	"crypto/sha256"
	"encoding/hex"
	"encoding/json"
	"errors"
	"hash"
	"io"
	"iter"
	"maps"
	"os"
	"path/filepath"
	"slices"
	"sync"

	"golang.org/x/sync/errgroup"
)

// unfinished ends the name of a file that is still being written.
const unfinished = ".part"

// A Folder holds one trial's evidence. It may be used concurrently. It
// remembers the first error, for Close and Err.
type Folder struct {
	Dir     string
	secrets Secrets

	mu    sync.Mutex
	files map[string]*file
	err   error
}

type file struct {
	f    *os.File
	sum  hash.Hash
	held []byte // may be the start of a secret
}

// NewFolder makes the folder dir. No secret will be written to it.
func NewFolder(dir string, secrets Secrets) *Folder {
	return &Folder{Dir: dir, secrets: secrets, files: map[string]*file{}, err: os.MkdirAll(dir, 0o755)}
}

// Err returns the first error so far.
func (f *Folder) Err() error {
	f.mu.Lock()
	defer f.mu.Unlock()
	return f.err
}

// Append adds to the named file, which it makes if need be.
func (f *Folder) Append(name string, data []byte) {
	f.mu.Lock()
	defer f.mu.Unlock()
	if f.err != nil {
		return
	}
	out := f.files[name]
	if out == nil {
		path := filepath.Join(f.Dir, name)
		if filepath.Dir(path) != f.Dir {
			f.err = os.MkdirAll(filepath.Dir(path), 0o755)
		}
		created, err := os.Create(path + unfinished)
		if f.err = cmp.Or(f.err, err); err != nil {
			return
		}
		out = &file{f: created, sum: sha256.New()}
		f.files[name] = out
	}
	if len(out.held) > 0 {
		data = append(out.held, data...)
	}
	data = f.secrets.Redact(data)
	safe := len(data) - f.secrets.pending(data)
	out.held = bytes.Clone(data[safe:])
	f.err = out.write(data[:safe])
}

func (out *file) write(data []byte) error {
	out.sum.Write(data)
	_, err := out.f.Write(data)
	return err
}

// Writer returns a writer that appends to the named file.
func (f *Folder) Writer(name string) io.Writer { return appender{f, name} }

type appender struct {
	folder *Folder
	name   string
}

func (a appender) Write(p []byte) (int, error) {
	a.folder.Append(a.name, p)
	return len(p), a.folder.Err()
}

// Names returns the files that have been appended to.
func (f *Folder) Names() []string {
	f.mu.Lock()
	defer f.mu.Unlock()
	return slices.Sorted(maps.Keys(f.files))
}

// Open reads what has been appended to the named file. It is for use before Close.
func (f *Folder) Open(name string) (io.ReadCloser, error) {
	f.mu.Lock()
	defer f.mu.Unlock()
	if f.files[name] == nil {
		return io.NopCloser(bytes.NewReader(nil)), f.err
	}
	return os.Open(filepath.Join(f.Dir, name+unfinished))
}

func (f *Folder) fail(err error) {
	f.mu.Lock()
	defer f.mu.Unlock()
	f.err = cmp.Or(f.err, err)
}

// AppendLine adds v to the named file as one line of JSON.
func AppendLine[T any](f *Folder, name string, v T) {
	line, err := encode(v, "")
	f.fail(err)
	f.Append(name, line)
}

// Lines reads back what AppendLine wrote, a value at a time. An error ends the
// sequence, and is the folder's.
func Lines[T any](f *Folder, name string) iter.Seq[T] {
	return func(yield func(T) bool) {
		r, err := f.Open(name)
		if err != nil {
			f.fail(err)
			return
		}
		defer r.Close()
		f.fail(decodeLines(r, yield))
	}
}

// FileLines is Lines for a finished file, which was left out if it would have
// been empty. It sets *failure if it fails.
func FileLines[T any](path string, failure *error) iter.Seq[T] {
	return func(yield func(T) bool) {
		r, err := os.Open(path)
		if err == nil {
			defer r.Close()
			err = decodeLines(r, yield)
		}
		if err != nil && !os.IsNotExist(err) {
			*failure = err
		}
	}
}

func decodeLines[T any](r io.Reader, yield func(T) bool) error {
	for dec := json.NewDecoder(bufio.NewReader(r)); dec.More(); {
		var v T
		if err := dec.Decode(&v); err != nil || !yield(v) {
			return err
		}
	}
	return nil
}

// Close gives the files their names, and returns the SHA-256 of each. Durable
// files survive a power cut. After an error, they stay marked as unfinished.
func (f *Folder) Close(durable bool) (sums map[string]string, err error) {
	f.mu.Lock()
	defer f.mu.Unlock()
	sums = map[string]string{}
	var syncs errgroup.Group // together, they share the disk's flushes
	syncs.SetLimit(8)
	for _, out := range f.files {
		if len(out.held) > 0 {
			f.err = cmp.Or(f.err, out.write(out.held))
		}
		if durable {
			syncs.Go(out.f.Sync)
		}
	}
	f.err = cmp.Or(f.err, syncs.Wait())
	for name, out := range f.files {
		if f.err = cmp.Or(f.err, out.f.Close()); f.err == nil {
			f.err = os.Rename(out.f.Name(), filepath.Join(f.Dir, name))
			sums[name] = hex.EncodeToString(out.sum.Sum(nil))
		}
	}
	err, f.err = f.err, os.ErrClosed
	return sums, err
}

func encode[T any](v T, indent string) ([]byte, error) {
	var buf bytes.Buffer
	enc := json.NewEncoder(&buf)
	enc.SetEscapeHTML(false)
	enc.SetIndent("", indent)
	err := enc.Encode(v)
	return buf.Bytes(), err
}

// WriteJSON writes a file that is whole or absent, whatever happens meanwhile.
func WriteJSON[T any](path string, v T) error {
	data, err := encode(v, "  ")
	if err != nil {
		return err
	}
	f, err := os.Create(path + unfinished)
	if err != nil {
		return err
	}
	_, err = f.Write(data)
	if err = errors.Join(err, f.Sync(), f.Close()); err != nil {
		return errors.Join(err, os.Remove(f.Name()))
	}
	return os.Rename(f.Name(), path)
}
