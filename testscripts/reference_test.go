package testscripts

import (
	"flag"
	"fmt"
	"os"
	"regexp"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/sevro-go/sevro/engine/text"
	"github.com/sevro-go/sevro/graders"
)

var update = flag.Bool("update", false, "rewrite the tables in docs/scenarios.md")

func row(name, usage, summary string) string {
	cell := strings.NewReplacer("|", `\|`).Replace
	return fmt.Sprintf("| `%s` | %s |\n", cell(strings.TrimSpace(name+" "+usage)), cell(summary))
}

func TestTheReferencePageIsCurrent(t *testing.T) {
	tables := map[string]string{}
	for _, name := range text.Keys(settings()) {
		tables["Setting"] += row(name, settings()[name].usage, settings()[name].summary)
	}
	for heading, commands := range map[string]map[string]command{"Command": shellCommands(), "Grader": graderCommands()} {
		for _, name := range text.Keys(commands) {
			tables[heading] += row(name, commands[name].usage, commands[name].summary)
		}
	}
	const file = "../docs/scenarios.md"
	data, err := os.ReadFile(file)
	require.NoError(t, err)
	want := string(data)
	for heading, rows := range tables {
		head := "| " + heading + " | Meaning |\n|---|---|\n"
		require.Contains(t, want, head)
		want = regexp.MustCompile(regexp.QuoteMeta(head)+`(\|.*\n)*`).ReplaceAllLiteralString(want, head+rows)
	}
	if *update {
		require.NoError(t, os.WriteFile(file, []byte(want), 0o644))
		return
	}
	assert.Equal(t, want, string(data), "run: go test ./testscripts -update")
}

func TestEveryGraderCanBeReplaced(t *testing.T) {
	assert.Equal(t, text.Keys(graderCommands()), graders.Names())
}
