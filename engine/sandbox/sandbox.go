// Package sandbox confines the processes of a trial.
//
// Every Box holds a supervisor: this same program, started again inside the
// sandbox, where this package's init takes it over. The supervisor runs
// commands, ends whatever each leaves behind, and ends everything when the
// process that started it goes away.
package sandbox

import (
	"context"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"runtime"
	"strings"
	"sync"
)

// A Kind is a way to confine processes.
type Kind string

// The kinds of sandbox.
const (
	Auto       Kind = "auto" // the system's full sandbox
	Bubblewrap Kind = "bubblewrap"
	Seatbelt   Kind = "sandbox-exec"
	Landlock   Kind = "landlock"
	Off        Kind = "off"
)

// A Policy says what of this machine every box may read, beyond the system.
type Policy struct {
	Readable  []string // granted, even inside a private folder
	Private   []string // closed, but for grants that lie inside them
	Protected []string // closed, whatever is granted
}

// A Mount gives a box one folder or file of this machine.
type Mount struct {
	Path     string
	Inside   string // where the box sees it; the same as Path unless the sandbox Remaps
	Writable bool
	Hide     []string // folders below Path that stay closed
}

// A Plan describes one box.
type Plan struct {
	Mounts  []Mount
	Network bool   // share this machine's network
	Service string // the name given to Provide, for Box.Call
}

// A Sandbox starts boxes.
type Sandbox struct {
	kind    Kind
	program string // that confines, if any
	view    []rule
	spares  sync.Map // of idle boxes, a channel for each service
}

// Open returns a sandbox that has been proved to work: a command ran in it and,
// unless it is Off, could not read a file that it was not given. The proof
// uses the folder scratch.
func Open(ctx context.Context, kind Kind, policy Policy, scratch string) (*Sandbox, error) {
	s := &Sandbox{kind: kind}
	if err := s.find(); err != nil {
		return nil, err
	}
	if s.kind == Off {
		return s, nil
	}
	s.view = policy.view()
	if err := s.probe(ctx, scratch); err != nil {
		return nil, fmt.Errorf("the %s sandbox does not work here: %w\n%s", s.kind, err, remedy)
	}
	return s, nil
}

const remedy = "Where a container or AppArmor forbids user namespaces, allow them, or set SEVRO_SANDBOX=landlock to confine files only."

// Kind returns how the sandbox confines. It is never Auto.
func (s *Sandbox) Kind() Kind { return s.kind }

// Remaps reports whether a box can see a folder under another path.
func (s *Sandbox) Remaps() bool { return s.kind == Bubblewrap }

func (s *Sandbox) probe(ctx context.Context, scratch string) error {
	canary := filepath.Join(scratch, "canary")
	if err := os.WriteFile(canary, []byte("canary"), 0o600); err != nil {
		return err
	}
	defer os.Remove(canary)
	box, err := s.Start(Plan{})
	if err != nil {
		return err
	}
	defer box.Close()
	var out strings.Builder
	script := `echo ran; read -r line <"$0"; echo "$line"`
	if _, err := box.Run(ctx, Cmd{Args: []string{"/bin/sh", "-c", script, canary}, Dir: "/", Stdout: &out}); err != nil {
		return err
	}
	if got := strings.TrimSpace(out.String()); got != "ran" {
		return fmt.Errorf("a probe printed %q where it should have run and read nothing", got)
	}
	return nil
}

func unsupported() error {
	if runtime.GOOS == "windows" {
		return errors.New("evals do not run on Windows itself: use WSL 2")
	}
	return fmt.Errorf("this sandbox is not available on %s", runtime.GOOS)
}

// Reads reports whether every box can read a real path.
func (s *Sandbox) Reads(path string) bool { return s.kind == Off || opens(s.view, path) }
