package sandbox

import (
	"os"
	"path/filepath"
	"slices"
	"strings"
)

// Toolchains returns what has to be readable for the programs in the folders of
// a search path to run. It opens none of the private folders as a whole.
func Toolchains(searchPath []string, project string, private []string) []string {
	private, system := resolve(private), systemFolders()
	var grants []string
	for _, dir := range searchPath {
		resolved, err := filepath.EvalSymlinks(dir)
		if err != nil || holdsAny(resolved, private) {
			continue
		}
		grants = append(append(grants, dir), installation(resolved, project, private)...)
		if slices.ContainsFunc(system, func(s string) bool { return Within(s, resolved) }) && !strings.Contains(resolved, "/local/") {
			continue // the package manager's links stay within the system
		}
		entries, _ := os.ReadDir(resolved) // a folder that cannot be listed adds no links
		for _, e := range entries {
			if e.Type()&os.ModeSymlink != 0 {
				grants = append(grants, Program(filepath.Join(resolved, e.Name()), project, private)...)
			}
		}
	}
	slices.Sort(grants)
	return slices.Compact(grants)
}

// Program returns what has to be readable for one installed program to run.
func Program(file, project string, private []string) []string {
	resolved, err := filepath.EvalSymlinks(file)
	if info, statErr := os.Stat(file); err != nil || statErr != nil || info.IsDir() || info.Mode()&0o111 == 0 {
		return nil
	}
	return append(installation(filepath.Dir(resolved), project, private), resolved)
}

// installation returns what the programs in bin were installed with, if anything.
func installation(bin, project string, private []string) []string {
	if before, _, ok := strings.Cut(bin, "/node_modules/"); ok {
		return []string{before + "/node_modules"}
	}
	prefix, name := filepath.Dir(bin), filepath.Base(bin)
	has := func(parts ...string) (found []string) {
		for _, part := range parts {
			if _, err := os.Stat(filepath.Join(prefix, part)); err == nil {
				found = append(found, filepath.Join(prefix, part))
			}
		}
		return found
	}
	switch {
	// ~/.local looks like a prefix, but keeps every application's data too.
	case name != "bin" && name != "shims", filepath.Base(prefix) == ".local", holdsAny(prefix, private), has("lib", "libexec", "installs") == nil:
		return nil
	// Within the project, the rest of a prefix may be anything, unless it is Go's own.
	case Within(project, prefix) && has("pkg/tool") == nil:
		return has("bin", "lib", "lib64", "libexec", "include", "pyvenv.cfg")
	}
	return []string{prefix}
}

func holdsAny(dir string, paths []string) bool {
	return slices.ContainsFunc(paths, func(p string) bool { return Within(dir, p) })
}
