package sevrotest_test

import (
	"os/exec"
	"slices"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

const module = "github.com/sevro-go/sevro/"

func TestImportDirections(t *testing.T) {
	mayImport := map[string][]string{
		"engine":      {},
		"graders":     {"engine"},
		"hosts":       {"engine"},
		"testscripts": {"engine", "graders"},
		"sevrotest":   {"engine", "graders", "hosts", "testscripts"},
		"examples":    {"engine", "graders", "sevrotest"},
	}
	out, err := exec.Command("go", "list", "-f", `{{.ImportPath}}|{{join .Deps " "}}|{{join .Imports " "}} {{join .TestImports " "}} {{join .XTestImports " "}}`, module+"...").Output()
	require.NoError(t, err)
	tops := map[string]bool{}
	for line := range strings.Lines(string(out)) {
		fields := strings.Split(strings.TrimPrefix(line, module), "|")
		pkg, deps := fields[0], strings.Fields(fields[1])
		top, _, _ := strings.Cut(pkg, "/")
		require.Contains(t, mayImport, top)
		tops[top] = true
		for imported := range strings.FieldsSeq(fields[2]) {
			if path, ours := strings.CutPrefix(imported, module); ours {
				other, _, _ := strings.Cut(path, "/")
				assert.True(t, other == top || slices.Contains(mayImport[top], other), "%s imports %s", pkg, path)
			}
		}
		if (top == "engine" || top == "graders" || top == "hosts") && pkg != "hosts/internal/streamtest" {
			assert.NotContains(t, deps, "testing", pkg)
		}
	}
	assert.Len(t, tops, len(mayImport))
}
