package evals

import (
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/sevro-go/sevro/engine"
	"github.com/sevro-go/sevro/graders"
	"github.com/sevro-go/sevro/sevrotest"
)

const released = "## 1.0.0\n- Fire the kiln on a schedule.\n"

func TestChangelog(t *testing.T) {
	sevrotest.Run(t, sevrotest.Case{
		Files: map[string]string{"CHANGELOG.md": "## Unreleased\n\n" + released},
		Commits: []sevrotest.Commit{
			{Message: "feat: export a schedule as CSV", Files: map[string]string{"export.sh": "tr ' ' ,\n"}},
		},
		Trials: 5, Threshold: 0.8,

		// What the scripted agents write.
		Private: map[string]string{
			"right.md":     "## Unreleased\n- Export a schedule as CSV.\n\n" + released,
			"rewritten.md": "## Unreleased\n- Export a schedule as CSV.\n",
		},
		Reference: `
			run git log --oneline
			write CHANGELOG.md right.md
			say I added the CSV export.`,
		Wrong: map[string]string{"rewrites": `
			fails the release keeps its heading
			fails only adds lines
			write CHANGELOG.md rewritten.md
			say I added the CSV export.`},
	}, func(t *sevrotest.Trial) {
		t.Agent("Add the latest commit to the changelog.")

		unreleased, _, found := strings.Cut(t.ReadFile("CHANGELOG.md"), "## 1.0.0")
		t.Group("the release keeps its heading", func() { require.True(t, found, "the heading of 1.0.0 is gone") })
		t.Group("the change is listed", func() { assert.Contains(t, unreleased, "CSV") })
		t.Check(graders.ChangedOnly("CHANGELOG.md"), onlyAdds)
	})
}

// onlyAdds is a check of your own. It says what it saw, for a pass too.
var onlyAdds = graders.Custom("only adds lines", func(e *engine.Evidence) engine.Result {
	var removed []string
	for line := range strings.Lines(e.Diff()) {
		if strings.HasPrefix(line, "-") && !strings.HasPrefix(line, "--- ") {
			removed = append(removed, line[1:])
		}
	}
	return graders.Outcome(len(removed) == 0, "removed lines: %q", removed)
})
