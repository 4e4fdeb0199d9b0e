// Package scratch makes temporary folders that the next run clears if their process is killed.
package scratch

import (
	"os"
	"path/filepath"
	"strings"

	"github.com/gofrs/flock"

	"github.com/sevro-go/sevro/engine/internal/tree"
)

const prefix = "sevro-trials-"

// A Folder is locked for as long as its process lives.
type Folder struct {
	Dir  string
	lock *flock.Flock
}

func lockOn(dir string) *flock.Flock { return flock.New(dir, flock.SetFlag(os.O_RDONLY)) }

// New makes a folder, which the caller must remove.
func New() (*Folder, error) {
	temp, err := filepath.EvalSymlinks(os.TempDir())
	for err == nil {
		var dir string
		if dir, err = os.MkdirTemp(temp, prefix); err != nil {
			break
		}
		s := &Folder{dir, lockOn(dir)}
		err = s.lock.Lock()
		if _, gone := os.Stat(dir); gone == nil {
			return s, err
		}
		s.lock.Close() // another process swept it before it was locked
		err = nil
	}
	return nil, err
}

// Remove leaves what it cannot delete to the next sweep.
func (s *Folder) Remove() {
	_ = tree.Remove(s.Dir)
	s.lock.Close()
}

// Sweep removes the folders of processes that are gone.
func Sweep() {
	entries, _ := os.ReadDir(os.TempDir()) // New reports a bad temporary folder
	for _, e := range entries {
		if !e.IsDir() || !strings.HasPrefix(e.Name(), prefix) {
			continue
		}
		dir := filepath.Join(os.TempDir(), e.Name())
		s := Folder{dir, lockOn(dir)}
		if idle, _ := s.lock.TryLock(); idle {
			s.Remove()
		}
	}
}
