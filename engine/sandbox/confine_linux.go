package sandbox

import (
	"errors"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
)

func (s *Sandbox) find() (err error) {
	switch s.kind {
	case Auto:
		s.kind = Bubblewrap
		if s.program, err = exec.LookPath("bwrap"); err != nil {
			return errors.New("no sandbox: install bubblewrap (sudo apt install bubblewrap, or sudo dnf install bubblewrap)")
		}
	case Landlock, Off:
	default:
		return unsupported()
	}
	return nil
}

// command returns how to start the supervisor, which is open as descriptor 4.
// It is run from the descriptor since a test binary holds the checks and
// answers of its Go evals, and so must have no name inside the box.
func (s *Sandbox) command(p Plan, _ string) (args []string, rules *landlockRules) {
	const self = "/proc/self/fd/4"
	switch s.kind {
	case Bubblewrap:
		return append(s.bubblewrap(p), self), nil
	case Landlock:
		return []string{self}, s.landlock(p)
	default:
		return []string{self}, nil
	}
}

func (s *Sandbox) bubblewrap(p Plan) []string {
	args := []string{s.program, "--unshare-user", "--unshare-pid", "--unshare-ipc", "--unshare-uts", "--hostname", "localhost",
		"--as-pid-1", "--cap-drop", "ALL", "--proc", "/proc", "--dev", "/dev"}
	if !p.Network {
		args = append(args, "--unshare-net")
	}
	var sealed []string
	hide := func(path, inside string) {
		if info, err := os.Stat(path); err == nil && info.IsDir() {
			args, sealed = append(args, "--tmpfs", inside), append(sealed, "--remount-ro", inside)
		} else if err == nil {
			args = append(args, "--ro-bind", os.DevNull, inside)
		}
	}
	mount := func(m Mount) {
		flag := "--ro-bind"
		if m.Writable {
			flag = "--bind"
		}
		args = append(args, flag, m.Path, m.Inside)
		for _, path := range resolve(m.Hide) {
			if Within(m.Path, path) {
				hide(path, filepath.Join(m.Inside, path[len(m.Path):]))
			}
		}
	}
	// A grant may lie below /tmp, and a mount below a folder that is hidden.
	mounts := p.Mounts
	if i := slices.IndexFunc(mounts, func(m Mount) bool { return m.Inside == "/tmp" }); i >= 0 {
		mount(mounts[i])
		mounts = slices.Delete(slices.Clone(mounts), i, i+1)
	}
	for _, r := range s.view {
		switch resolved, _ := filepath.EvalSymlinks(r.path); {
		case !r.open:
			hide(r.path, r.path)
		case resolved != r.path && resolved != "":
			args = append(args, "--symlink", resolved, r.path)
		default:
			args = append(args, "--ro-bind", r.path, r.path)
		}
	}
	for _, m := range mounts {
		mount(m)
	}
	return slices.Concat(args, sealed, []string{"--remount-ro", "/"})
}
