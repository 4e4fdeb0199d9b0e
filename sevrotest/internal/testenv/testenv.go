// Package testenv gives this project's tests their tools, and keeps the
// developer's own keys, settings and agent CLIs from them.
package testenv

import (
	"os"
	"os/exec"
	"path/filepath"
	"runtime"
	"slices"
	"strings"
	"sync"
	"testing"
)

// Root returns the module's root.
func Root() string {
	_, file, _, _ := runtime.Caller(0)
	return filepath.Join(filepath.Dir(file), "..", "..", "..")
}

func agentCLI(name string) bool { return name == "claude" || name == "codex" }

func pinned() string { return filepath.Join(Root(), ".ci", "node_modules", ".bin") }

// Path returns a PATH that has the pinned agent CLIs first, then the other tools that tests use.
var Path = sync.OnceValue(func() string {
	dirs := []string{pinned()}
	for _, tool := range []string{"go", "git", "bwrap", "node", "sh", "gcc"} {
		if path, err := exec.LookPath(tool); err == nil && !slices.Contains(dirs, filepath.Dir(path)) {
			dirs = append(dirs, filepath.Dir(path))
		}
	}
	return strings.Join(append(dirs, "/usr/bin", "/bin"), string(filepath.ListSeparator))
})

// Sandboxed reports whether bubblewrap works here.
var Sandboxed = sync.OnceValue(func() bool {
	return exec.Command("bwrap", "--unshare-all", "--ro-bind", "/", "/", "--proc", "/proc", "true").Run() == nil
})

func has(tool string) bool {
	if tool == "bwrap" {
		return Sandboxed()
	}
	return Find(tool) != ""
}

// Find returns where a tool is on [Path], or "".
func Find(tool string) string {
	for _, dir := range filepath.SplitList(Path()) {
		if _, err := os.Stat(filepath.Join(dir, tool)); err == nil {
			return filepath.Join(dir, tool)
		} else if agentCLI(tool) {
			break // only the pinned one will do
		}
	}
	return ""
}

// Need skips a test if a tool is missing, or fails it if REQUIRE_TOOLS is set, as it is in CI.
func Need(t testing.TB, tools ...string) {
	t.Helper()
	for _, tool := range tools {
		if agentCLI(tool) {
			Need(t, "bwrap", "node")
		}
		if !has(tool) {
			Lacks(t, tool)
		}
	}
}

// Lacks ends a test as Need does.
func Lacks(t testing.TB, tool string) {
	t.Helper()
	if os.Getenv("REQUIRE_TOOLS") != "" {
		t.Fatalf("%s is missing or does not work", tool)
	}
	t.Skipf("needs %s: .ci/install installs it", tool)
}

// Isolate gives this process a fresh HOME, and no settings or keys, for the length of a test.
func Isolate(t *testing.T) {
	t.Helper()
	t.Setenv("PATH", Path())
	t.Setenv("HOME", t.TempDir())
	for _, entry := range os.Environ() {
		name, _, _ := strings.Cut(entry, "=")
		for _, prefix := range []string{"ANTHROPIC_", "OPENAI_", "CLAUDE", "CODEX_", "SEVRO_"} {
			if strings.HasPrefix(name, prefix) {
				t.Setenv(name, "")
			}
		}
	}
}
