package sandbox

import (
	"bytes"
	"errors"
	"os"
	"strconv"
	"strings"
	"syscall"

	"golang.org/x/sys/unix"
)

// guardSelf makes orphans the supervisor's children, and closes its memory,
// descriptors and binary to the commands that it runs.
func guardSelf() error {
	return errors.Join(unix.Prctl(unix.PR_SET_CHILD_SUBREAPER, 1, 0, 0, 0), unix.Prctl(unix.PR_SET_DUMPABLE, 0, 0, 0, 0))
}

// endAll kills and reaps every descendant.
func endAll(int) {
	for {
		pid, err := syscall.Wait4(-1, nil, syscall.WNOHANG, nil)
		if errors.Is(err, syscall.ECHILD) {
			return
		}
		if pid > 0 {
			continue
		}
		for _, child := range children() {
			_ = syscall.Kill(child, syscall.SIGKILL) // it may have just ended
		}
		_ = syscall.Nanosleep(&syscall.Timespec{Nsec: 200_000}, nil)
	}
}

// children returns whom to kill.
func children() (pids []int) {
	if os.Getpid() == 1 {
		return []int{-1} // everything else in the box's own namespace
	}
	parent := strconv.Itoa(os.Getpid())
	entries, _ := os.ReadDir("/proc") // the supervisor was started through it
	for _, e := range entries {
		pid, err := strconv.Atoi(e.Name())
		if err != nil {
			continue
		}
		stat, _ := os.ReadFile("/proc/" + e.Name() + "/stat") // empty if it has ended
		if fields := strings.Fields(string(stat[bytes.LastIndexByte(stat, ')')+1:])); len(fields) > 1 && fields[1] == parent {
			pids = append(pids, pid)
		}
	}
	return pids
}
