package formats_test

import (
	"flag"
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"
	"pgregory.net/rapid"

	"github.com/sevro-go/sevro/engine"
	"github.com/sevro-go/sevro/engine/fixture"
	"github.com/sevro-go/sevro/sevrotest/internal/formats"
	"github.com/sevro-go/sevro/sevrotest/internal/formats/jsoncases"
	"github.com/sevro-go/sevro/sevrotest/internal/formats/skillevals"
)

func TestEveryValueKnowsItsLine(t *testing.T) {
	require.NoError(t, flag.Set("rapid.seed", "1"))
	rapid.Check(t, func(t *rapid.T) {
		var b strings.Builder
		space := func() { b.WriteString(rapid.StringMatching(`[ \t\n]{0,3}`).Draw(t, "space")) }
		var write func(depth int)
		write = func(depth int) { // each leaf is the number of its own line
			space()
			defer space()
			brackets := rapid.SampledFrom([]string{"", "[]", "{}"}).Draw(t, "kind")
			if brackets == "" || depth == 3 {
				fmt.Fprint(&b, 1+strings.Count(b.String(), "\n"))
				return
			}
			b.WriteByte(brackets[0])
			for i := range rapid.IntRange(0, 3).Draw(t, "parts") {
				b.WriteString(","[:min(i, 1)])
				if space(); brackets == "{}" {
					fmt.Fprintf(&b, `"é\n%d":`, i)
				}
				write(depth + 1)
			}
			b.WriteByte(brackets[1])
		}
		write(0)
		root, err := formats.Parse("f", b.String())
		require.NoError(t, err)
		for queue := []formats.Value{root}; len(queue) > 0; queue = queue[1:] {
			switch v := queue[0]; {
			case v.IsArray():
				queue = append(queue, v.List()...)
			case v.IsObject():
				queue = append(queue, v.Fields().Rest...)
			default:
				require.Equal(t, "f:"+v.Raw, v.At())
			}
		}
	})
}

// FuzzLoad holds both readers to a case that is sound, or a problem that names the file.
func FuzzLoad(f *testing.F) {
	for _, name := range []string{"cases/port.json", "skills/release-notes/evals/evals.json", "skills/release-notes/evals/triggers.json"} {
		data, err := os.ReadFile("../../../examples/imported/" + name)
		require.NoError(f, err)
		f.Add(string(data))
	}
	f.Add(`{"should_trigger": ["a"], "x": {"y": [{"turns": ["a", {"user": "b", "checks": [{"check": {"contains_any": ["a"]}}]}], "files": {"a": "b"}, "fixture": "."}]}}`)
	f.Add(`[{"id": "a", "prompt": "p", "fixture": {"kind": "generated", "commits": [{"message": "m"}]}, "checks": [{"id": "b", "grader": "sevro.shell", "configuration": {"run": "x", "notRegex": "y"}}]}]`)
	dir := f.TempDir()
	require.NoError(f, fixture.Files{"go.mod": "", "s/SKILL.md": "Body.\n", "s/evals/in.txt": ""}.Write(dir))
	file := filepath.Join(dir, "s", "evals", "evals.json")
	f.Fuzz(func(t *testing.T, source string) {
		require.NoError(t, os.WriteFile(file, []byte(source), 0o644))
		for _, load := range []func(string) ([]formats.Entry, error){skillevals.Load, jsoncases.Load} {
			entries, err := load(file)
			require.NoError(t, err)
			for _, entry := range entries {
				c, err := entry.For(engine.Agent{})
				if err != nil {
					require.Contains(t, err.Error(), "evals.json:")
					continue
				}
				require.NoError(t, c.Validate())
				require.NotEmpty(t, strings.TrimSpace(c.Prompts[0]))
			}
		}
	})
}
