package sandbox

import (
	"os"
	"path/filepath"
	"regexp"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

// decides applies a profile's rules about paths as sandbox-exec does: the last that matches wins.
func decides(args []string, operation, path string) (allowed bool) {
	params := map[string]string{}
	for i := 0; args[i] == "-D"; i += 2 {
		name, value, _ := strings.Cut(args[i+1], "=")
		params[name] = value
	}
	for _, m := range regexp.MustCompile(`\((allow|deny) ([^()]+) \(subpath \(param "(\w+)"\)\)\)`).FindAllStringSubmatch(args[len(args)-1], -1) {
		if strings.Contains(m[2], operation) && Within(params[m[3]], path) {
			allowed = m[1] == "allow"
		}
	}
	return allowed
}

func TestSeatbeltProfile(t *testing.T) {
	root, err := filepath.EvalSymlinks(t.TempDir())
	require.NoError(t, err)
	const odd = `work") (allow default) ("`
	in := func(name string) string { return filepath.Join(root, name) }
	for _, dir := range []string{"home/.nvm/secret", "project/results", odd} {
		require.NoError(t, os.MkdirAll(in(dir), 0o755))
	}
	s := &Sandbox{view: Policy{Readable: []string{in("home/.nvm")}, Private: []string{in("home")}, Protected: []string{in("home/.nvm/secret")}}.view()}
	plan := Plan{Mounts: []Mount{{Path: in(odd), Writable: true}, {Path: in("project"), Hide: []string{in("project/results")}}}}
	args := s.seatbelt(plan, in("evals.test"))
	profile := args[len(args)-1]
	assert.True(t, strings.HasPrefix(profile, "(version 1)\n(deny default)\n"))
	assert.NotContains(t, profile, "allow default")
	assert.Equal(t, strings.Count(profile, "("), strings.Count(profile, ")"))
	for path, want := range map[string][2]bool{
		"/usr/bin/git": {true, false}, in(odd + "/f"): {true, true}, in("project/f"): {true, false}, in("home/.nvm/node"): {true, false},
		in("home/f"): {}, in("home/.nvm/secret/f"): {}, in("project/results/f"): {}, in("evals.test"): {},
	} {
		assert.Equal(t, want, [2]bool{decides(args, "file-read", path), decides(args, "file-write", path)}, path)
	}

	assert.NotContains(t, profile, "(remote ip)")
	plan.Network = true
	args = s.seatbelt(plan, in("evals.test"))
	assert.Contains(t, args[len(args)-1], "(remote ip)")
}
