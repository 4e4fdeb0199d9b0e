package sandbox

import (
	"cmp"
	"io/fs"
	"os"
	"path/filepath"
	"runtime"
	"slices"
	"strings"
)

// A rule opens or closes a path and all below it. The deepest rule decides.
type rule struct {
	path string
	open bool
}

func systemFolders() []string {
	if runtime.GOOS == "darwin" {
		return []string{"/usr", "/bin", "/sbin", "/opt", "/nix", "/System/Library", "/System/Cryptexes",
			"/System/Volumes/Preboot/Cryptexes", "/Library/Developer", "/Library/Frameworks", "/Library/Apple", "/Library/Java",
			"/Applications/Xcode.app", "/private/etc", "/private/var/db/timezone", "/private/var/select"}
	}
	return []string{"/usr", "/bin", "/sbin", "/lib", "/lib32", "/lib64", "/etc", "/etc/resolv.conf", "/opt", "/nix"}
}

// machineSettings would change an agent, or commonly hold credentials.
var machineSettings = []string{"/etc/claude-code", "/etc/codex", "/etc/environment", "/etc/npmrc", "/etc/pip.conf"}

// view returns the rules for every box, shallowest first, with none that
// changes nothing.
func (p Policy) view() []rule {
	protected := resolve(slices.Concat(p.Protected, machineSettings, rootOnly()))
	private := resolve(p.Private)
	var rules []rule
	for _, dir := range resolve(slices.Concat(systemFolders(), p.Readable)) {
		if !slices.ContainsFunc(protected, func(closed string) bool { return Within(closed, dir) }) {
			rules = append(rules, rule{dir, true})
		}
	}
	granted := resolve(p.Readable)
	private = slices.DeleteFunc(private, func(dir string) bool { return slices.Contains(granted, dir) })
	for _, dir := range slices.Concat(private, protected) {
		rules = append(rules, rule{dir, false})
	}
	slices.SortStableFunc(rules, func(a, b rule) int { return cmp.Compare(len(a.path), len(b.path)) })

	var view []rule
	for _, r := range rules {
		if opens(view, r.path) != r.open {
			view = append(view, r)
		}
	}
	// A grant that is named through a link has to be found under that name too.
	for _, dir := range slices.Concat(systemFolders(), p.Readable) {
		if resolved, err := filepath.EvalSymlinks(dir); err == nil && resolved != dir && opens(view, resolved) && !opens(view, dir) {
			view = append(view, rule{dir, true})
		}
	}
	return view
}

func opens(view []rule, path string) bool {
	for _, r := range slices.Backward(view) {
		if Within(r.path, path) {
			return r.open
		}
	}
	return false
}

// rootOnly lists what in /etc is kept from ordinary users. An agent that root
// started owns those files, and must not read them either.
func rootOnly() (paths []string) {
	if os.Geteuid() != 0 {
		return nil
	}
	_ = filepath.WalkDir("/etc", func(path string, d fs.DirEntry, err error) error {
		if err != nil || d.Type()&fs.ModeSymlink != 0 {
			return nil //nolint:nilerr // what cannot be listed cannot be read
		}
		if info, err := d.Info(); err == nil && info.Mode()&0o004 == 0 && info.Size() > 0 {
			paths = append(paths, path)
		}
		return nil
	})
	return paths
}

// resolve returns the real paths of those that exist.
func resolve(paths []string) (resolved []string) {
	for _, path := range paths {
		if r, err := filepath.EvalSymlinks(path); err == nil && filepath.IsAbs(r) {
			resolved = append(resolved, r)
		}
	}
	return resolved
}

// Within reports whether path is dir or lies below it. Both are clean.
func Within(dir, path string) bool {
	rest, ok := strings.CutPrefix(path, dir)
	return ok && (rest == "" || rest[0] == filepath.Separator || dir == "/")
}
