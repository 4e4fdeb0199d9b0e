package sandbox

import (
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"unsafe"

	"github.com/landlock-lsm/go-landlock/landlock"
	llsyscall "github.com/landlock-lsm/go-landlock/landlock/syscall"
	"golang.org/x/sys/unix"
)

func (s *Sandbox) landlock(p Plan) *landlockRules {
	rules := &landlockRules{
		Read:  []string{"/proc"},
		Write: []string{"/dev/null", "/dev/zero", "/dev/full", "/dev/random", "/dev/urandom", "/dev/ptmx"},
	}
	var closed []string
	for _, r := range s.view {
		if !r.open {
			closed = append(closed, r.path)
		}
	}
	for _, r := range s.view {
		if resolved, _ := filepath.EvalSymlinks(r.path); r.open && resolved == r.path {
			rules.Read = append(rules.Read, around(r.path, closed)...)
		}
	}
	for _, m := range p.Mounts {
		if m.Writable {
			rules.Write = append(rules.Write, m.Path)
		} else {
			rules.Read = append(rules.Read, around(m.Path, resolve(m.Hide))...)
			rules.Append = append(rules.Append, fifos(m.Path)...)
		}
	}
	return rules
}

// around returns paths that cover dir but for the closed ones: Landlock can
// grant a folder only whole.
func around(dir string, closed []string) (paths []string) {
	if slices.Contains(closed, dir) {
		return nil
	}
	if !holdsAny(dir, closed) {
		return []string{dir}
	}
	entries, _ := os.ReadDir(dir) // what cannot be listed is not granted
	for _, e := range entries {
		if e.Type()&os.ModeSymlink == 0 {
			paths = append(paths, around(filepath.Join(dir, e.Name()), closed)...)
		}
	}
	return paths
}

// apply confines the process. The calling thread is the one to start commands.
func (r *landlockRules) apply() error {
	// Before version 3, Landlock lets any file be truncated.
	if abi, err := llsyscall.LandlockGetABIVersion(); err != nil || abi < 3 {
		return errors.New("the kernel does not offer Landlock version 3 (Linux 6.2)")
	}
	var rules []landlock.Rule
	grant := func(paths []string, dir, file func(...string) landlock.FSRule) {
		for _, path := range paths {
			if info, err := os.Stat(path); err == nil && info.IsDir() {
				rules = append(rules, dir(path))
			} else if err == nil {
				rules = append(rules, file(path))
			}
		}
	}
	grant(r.Read, landlock.RODirs, landlock.ROFiles)
	grant(r.Write,
		func(p ...string) landlock.FSRule { return landlock.RWDirs(p...).WithRefer().WithResolveUnix() },
		func(p ...string) landlock.FSRule { return landlock.RWFiles(p...).WithIoctlDev() })
	grant(r.Append, landlock.RODirs, landlock.RWFiles)
	if err := landlock.V9.BestEffort().RestrictPaths(rules...); err != nil {
		return err
	}
	return errors.Join(dropCapabilities(), scopeSignals())
}

// dropCapabilities leaves root's commands with no more than a file's owner has.
// They inherit this from the thread that starts them.
func dropCapabilities() error {
	var none [2]unix.CapUserData
	if err := unix.Capset(&unix.CapUserHeader{Version: unix.LINUX_CAPABILITY_VERSION_3}, &none[0]); err != nil {
		return fmt.Errorf("dropping capabilities: %w", err)
	}
	return unix.Prctl(unix.PR_SET_NO_NEW_PRIVS, 1, 0, 0, 0)
}

// scopeSignals keeps this thread, and the commands that it starts, from
// signalling any other process, where the kernel can (Linux 6.12).
func scopeSignals() error {
	if abi, _ := llsyscall.LandlockGetABIVersion(); abi < 6 {
		return nil
	}
	attr := unix.LandlockRulesetAttr{Handled_access_fs: unix.LANDLOCK_ACCESS_FS_REFER, Scoped: unix.LANDLOCK_SCOPE_SIGNAL | unix.LANDLOCK_SCOPE_ABSTRACT_UNIX_SOCKET}
	fd, _, errno := unix.Syscall(unix.SYS_LANDLOCK_CREATE_RULESET, uintptr(unsafe.Pointer(&attr)), unsafe.Sizeof(attr), 0)
	if errno != 0 {
		return errno
	}
	defer unix.Close(int(fd))
	// Every layer forbids moves between folders unless it grants them. The first layer still says where.
	root, err := unix.Open("/", unix.O_PATH|unix.O_CLOEXEC, 0)
	if err != nil {
		return err
	}
	defer unix.Close(root)
	if err := llsyscall.LandlockAddPathBeneathRule(int(fd), &llsyscall.PathBeneathAttr{AllowedAccess: unix.LANDLOCK_ACCESS_FS_REFER, ParentFd: root}, 0); err != nil {
		return err
	}
	if _, _, errno := unix.Syscall(unix.SYS_LANDLOCK_RESTRICT_SELF, fd, 0, 0); errno != 0 {
		return errno
	}
	return nil
}

// fifos lists the named pipes in dir, which a read-only mount lets through.
func fifos(dir string) (paths []string) {
	entries, _ := os.ReadDir(dir) // a file has none
	for _, e := range entries {
		if e.Type()&os.ModeNamedPipe != 0 {
			paths = append(paths, filepath.Join(dir, e.Name()))
		}
	}
	return paths
}
