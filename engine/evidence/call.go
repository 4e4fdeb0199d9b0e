package evidence

import (
	"context"
	"fmt"
	"path/filepath"
	"time"

	"github.com/gofrs/flock"
)

// What the test binaries of one go test call tell each other.

// Call names this go test call.
func (*Writer) Call() string { return callID() }

// Halt tells the other processes that there is no point in going on.
func (w *Writer) Halt(why string) {
	_ = WriteJSON(filepath.Join(w.call, "halted.json"), why) // without it they find out for themselves
}

// Halted returns what any process gave to Halt, or "".
func (w *Writer) Halted() string {
	why, _ := ReadJSON[string](filepath.Join(w.call, "halted.json")) // usually there is none
	return why
}

// Slots limit how many trials run at once, in all the processes together.
type Slots struct {
	free chan *flock.Flock // those that this process does not hold
}

// Slots returns n slots.
func (w *Writer) Slots(n int) *Slots {
	s := &Slots{make(chan *flock.Flock, n)}
	for i := range n {
		s.free <- flock.New(filepath.Join(w.call, fmt.Sprint("slot-", i)))
	}
	return s
}

// Take waits for a slot. Callers in one process are served in order. Once ctx
// has ended, or where locks do not work, only this process's own trials are counted.
func (s *Slots) Take(ctx context.Context) (release func()) {
	for tried := 1; ; tried++ {
		slot := <-s.free
		if taken, err := slot.TryLock(); taken || err != nil || ctx.Err() != nil {
			return func() {
				slot.Close()
				s.free <- slot
			}
		}
		if s.free <- slot; tried%cap(s.free) == 0 {
			time.Sleep(10 * time.Millisecond)
		}
	}
}
