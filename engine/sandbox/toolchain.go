package sandbox

import (
	"os"
	"path/filepath"
	"slices"
	"strings"
)

// Toolchains returns what has to be readable for the programs in the folders of
// a search path to run. It opens none of the private folders as a whole.
func Toolchains(searchPath, private []string) []string {
	private, system := resolve(private), systemFolders()
	var grants []string
	for _, dir := range searchPath {
		resolved, err := filepath.EvalSymlinks(dir)
		if err != nil || holdsAny(resolved, private) {
			continue
		}
		grants = append(grants, dir, installation(resolved, private))
		if slices.ContainsFunc(system, func(s string) bool { return Within(s, resolved) }) && !strings.Contains(resolved, "/local/") {
			continue // the package manager's links stay within the system
		}
		entries, _ := os.ReadDir(resolved) // a folder that cannot be listed adds no links
		for _, e := range entries {
			if e.Type()&os.ModeSymlink != 0 {
				grants = append(grants, Program(filepath.Join(resolved, e.Name()), private)...)
			}
		}
	}
	slices.Sort(grants)
	return slices.Compact(grants)
}

// Program returns what has to be readable for one installed program to run.
func Program(file string, private []string) []string {
	resolved, err := filepath.EvalSymlinks(file)
	if info, statErr := os.Stat(file); err != nil || statErr != nil || info.IsDir() || info.Mode()&0o111 == 0 {
		return nil
	}
	if root := installation(filepath.Dir(resolved), private); root != filepath.Dir(resolved) {
		return []string{root}
	}
	return []string{resolved}
}

// installation returns the folder that the programs in bin were installed
// with, or bin itself if they stand alone.
func installation(bin string, private []string) string {
	if before, _, ok := strings.Cut(bin, "/node_modules/"); ok {
		return before + "/node_modules"
	}
	prefix := filepath.Dir(bin)
	name := filepath.Base(bin)
	// ~/.local looks like a prefix, but keeps every application's data too.
	if name != "bin" && name != "shims" || filepath.Base(prefix) == ".local" || holdsAny(prefix, private) {
		return bin
	}
	for _, part := range []string{"lib", "libexec", "installs"} {
		if info, err := os.Stat(filepath.Join(prefix, part)); err == nil && info.IsDir() {
			return prefix
		}
	}
	return bin
}

func holdsAny(dir string, paths []string) bool {
	return slices.ContainsFunc(paths, func(p string) bool { return Within(dir, p) })
}
