//go:build unix

package command

import (
	"os/exec"
	"syscall"
)

// isolate gives cmd a process group of its own, and returns how to interrupt
// that once: the go command does not pass a signal on to its test binaries.
func isolate(cmd *exec.Cmd) (interrupt func()) {
	cmd.SysProcAttr = &syscall.SysProcAttr{Setpgid: true}
	return func() { _ = syscall.Kill(-cmd.Process.Pid, syscall.SIGINT) } // it may have just ended
}
