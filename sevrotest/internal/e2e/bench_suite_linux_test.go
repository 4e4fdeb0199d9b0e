package e2e

import (
	"fmt"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/sevro-go/sevro/sevrotest/internal/testenv"
)

// BenchmarkSuite times what a user calls, on suites of two sizes.
func BenchmarkSuite(b *testing.B) {
	testenv.Need(b, "bwrap", "python3")
	for _, cases := range []int{10, 1000} {
		content, evals := files{"skills/tidy/SKILL.md": tidySkill}, []string{}
		for i := range 200 {
			content[fmt.Sprintf("skills/tidy/references/%d.md", i)] = strings.Repeat(fmt.Sprintln("Reference", i), 400)
		}
		for i := range cases {
			content[fmt.Sprintf("testdata/%d.txtar", i)] = fmt.Sprintf("%s-- workspace/n --\n%d\n-- reference --\nrun echo new >a.txt\nsay hello\n", catScenario, i)
			content[fmt.Sprintf("cases/%d.json", i)] = strings.Replace(jsonCase("hello", fmt.Sprintf(`{"files": {"n": "%d"}}`, i), `passed regex {"pattern": "hello"}`), `"a"`, quote(fmt.Sprint(i)), 1)
			evals = append(evals, fmt.Sprintf(`{"id": %d, "prompt": "hello", "assertions": ["One", "Two", "Three"]}`, i))
		}
		content["skills/tidy/evals/evals.json"] = "[" + strings.Join(evals, ",\n") + "]"
		p := extended(b, "", fmt.Sprintf(`if name == "resolve": result["cases"] = [dict(case, id=str(n)) for n in range(%d)]`, cases))
		p.write(content)
		const live = "SEVRO_HOST=exec:/bin/cat SEVRO_TRIALS=1"
		p.seconds(cases, live, "SEVRO_RUN=kept")
		for _, step := range []struct {
			name   string
			trials int
			words  string
		}{
			{"scripted", 2 * cases, ""}, {"live", cases, live}, {"replay", cases, "SEVRO_HOST=replay:kept"}, {"resume", cases, live + " SEVRO_RESUME=kept"},
			{"pick-one", 2, "-run=^TestEvals$/^7$"}, {"evals.json", 0, skillsTest}, {"json-cases", 0, casesTest}, {"extension", 0, extensionTest},
		} {
			b.Run(fmt.Sprint(step.name, "/", cases), func(b *testing.B) {
				var seconds float64
				for b.Loop() {
					seconds += p.seconds(step.trials, step.words)
				}
				b.ReportMetric(seconds*1e9/float64(b.N), "ns/op")
			})
		}
		b.Run(fmt.Sprint("lint/", cases), func(b *testing.B) {
			lint := func() { require.NoError(b, p.sevroCommand("lint", "testdata", "cases", "skills").Run()) }
			for lint(); b.Loop(); { // the first builds the command
				lint()
			}
		})
	}
}
