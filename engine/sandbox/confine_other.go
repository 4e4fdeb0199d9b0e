//go:build unix && !linux

package sandbox

import (
	"runtime"
	"syscall"
)

func (s *Sandbox) find() error {
	switch {
	case s.kind == Auto && runtime.GOOS == "darwin":
		s.kind, s.program = Seatbelt, "/usr/bin/sandbox-exec"
	case s.kind != Off:
		return unsupported()
	}
	return nil
}

func (s *Sandbox) command(p Plan, self string) ([]string, *landlockRules) {
	if s.kind == Seatbelt {
		return append(append([]string{s.program}, s.seatbelt(p, self)...), self), nil
	}
	return []string{self}, nil
}

func (*landlockRules) apply() error { return unsupported() }

func guardSelf() error { return nil }

// endAll kills a command's process group: without a subreaper, a process that
// left the group cannot be found.
func endAll(group int) {
	if group != 0 {
		_ = syscall.Kill(-group, syscall.SIGKILL) // it may be empty
	}
}
