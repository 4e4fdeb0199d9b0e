package engine

import (
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"github.com/sevro-go/sevro/engine/sandbox"
)

// A skill or an eval file may be a stranger's, and can name other files by link or by path. These rules say which it may.

// Repository returns the root of the repository or module that holds a folder, or "". A home folder is none.
func Repository(dir string) string {
	home := realPaths(os.Getenv("HOME"))
	for ; dir != filepath.Dir(dir) && !slices.Contains(home, dir); dir = filepath.Dir(dir) {
		for _, mark := range []string{".git", "go.mod"} {
			if _, err := os.Lstat(filepath.Join(dir, mark)); err == nil {
				return dir
			}
		}
	}
	return ""
}

// Borrow returns the real path of a file that the real folder owner names. It must
// lie in that folder or, under no hidden name, in the same repository.
func Borrow(owner, name string) (string, error) {
	target, err := filepath.EvalSymlinks(name)
	if err == nil {
		target, err = filepath.Abs(target)
	}
	if err != nil {
		return "", err
	}
	shared := owner
	for !sandbox.Within(shared, target) {
		shared = filepath.Dir(shared)
	}
	outside := shared != owner
	if outside {
		if root := Repository(owner); root == "" || !sandbox.Within(root, target) {
			return "", fmt.Errorf("%s lies outside the skill and its repository", target)
		}
	}
	parts := strings.Split(filepath.ToSlash(target[len(shared):]), "/")
	if slices.ContainsFunc(parts, func(part string) bool { return part == ".git" || outside && strings.HasPrefix(part, ".") }) {
		return "", fmt.Errorf("%s is hidden, and not the skill's own", target)
	}
	return target, nil
}

// Admits refuses a case that would hand its agent a file of a protected folder.
func (r *Runner) Admits(c *Case) error {
	borrowed := slices.Clone(c.Borrowed)
	for _, m := range c.Spec.Mounts {
		borrowed = append(borrowed, m.borrowed...)
	}
	if len(borrowed) == 0 {
		return nil
	}
	closed := realPaths(append([]string{r.Results}, r.Policy.Filesystem.Protected...)...)
	for _, file := range borrowed {
		if slices.ContainsFunc(closed, func(dir string) bool { return sandbox.Within(dir, file) }) {
			return fmt.Errorf("%s cannot be given to the agent: it lies in a protected folder", file)
		}
	}
	return nil
}
