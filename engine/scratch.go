package engine

import (
	"os"
	"path/filepath"
	"strings"

	"github.com/gofrs/flock"

	"github.com/sevro-go/sevro/engine/internal/tree"
)

const scratchPrefix = "sevro-trials-"

// A scratch is a temporary folder that is locked for as long as its process lives.
type scratch struct {
	dir  string
	lock *flock.Flock
}

func lockOn(dir string) *flock.Flock { return flock.New(dir, flock.SetFlag(os.O_RDONLY)) }

func newScratch() (*scratch, error) {
	temp, err := filepath.EvalSymlinks(os.TempDir())
	for err == nil {
		var dir string
		if dir, err = os.MkdirTemp(temp, scratchPrefix); err != nil {
			break
		}
		s := &scratch{dir, lockOn(dir)}
		err = s.lock.Lock()
		if _, gone := os.Stat(dir); gone == nil {
			return s, err
		}
		s.lock.Close() // another process swept it before it was locked
		err = nil
	}
	return nil, err
}

// remove leaves what it cannot delete to the next sweep.
func (s *scratch) remove() {
	_ = tree.Remove(s.dir)
	s.lock.Close()
}

// sweep removes the scratch folders of processes that are gone.
func sweep() {
	entries, _ := os.ReadDir(os.TempDir()) // newScratch reports a bad temporary folder
	for _, e := range entries {
		if !e.IsDir() || !strings.HasPrefix(e.Name(), scratchPrefix) {
			continue
		}
		dir := filepath.Join(os.TempDir(), e.Name())
		s := scratch{dir, lockOn(dir)}
		if idle, _ := s.lock.TryLock(); idle {
			s.remove()
		}
	}
}
