package e2e

import (
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"testing"

	"github.com/chromedp/chromedp"
	"github.com/stretchr/testify/require"

	"github.com/sevro-go/sevro/engine"
	"github.com/sevro-go/sevro/sevrotest/internal/testenv"
)

// largeRun returns a project whose run "large" has 10,000 trials: 500 cases, an arm and its
// baseline, and ten trials of each. They are copies of one case's, taken by the real Claude Code.
func largeRun(b *testing.B) *project {
	testenv.Need(b, "claude")
	p := newProject(b, files{
		"skill/SKILL.md":   tinySkill("skill", "Keep each change small, and say what it was."),
		"testdata/a.txtar": "mount ../skill\nagent 'Mend f.'\n# it is mended\ngrep new f\n# nothing else is\nchanged -only f\n# it says so\nanswer Mended\n-- workspace/f --\nold\n",
	})
	var answers int
	m := newModel(b, func(r request) reply {
		if len(r.body.Get(`messages.#(role=="assistant")#`).Array()) < 3 {
			return run("claude", "cat f; ls -la; echo new >f")
		}
		answers++
		return reply{text: []string{"Mended.", "Mended.", "I gave up."}[answers%3]}
	})
	p.run(m.live("claude"), "SEVRO_TRIALS=10 SEVRO_BASELINE=none SEVRO_KEEP=none SEVRO_RUN=large")
	test := filepath.Join(p.dir, ".sevro/results/large/TestEvals")
	plans, err := engine.ReadPlans(test)
	require.NoError(b, err)
	plan, seed := plans[0], os.DirFS(filepath.Join(test, "a"))
	for i := 1; i < 500; i++ {
		name := fmt.Sprint("case-", i)
		require.NoError(b, os.CopyFS(filepath.Join(test, name), seed))
		for _, arm := range plans[0].Arms {
			arm.Case, arm.Folder = name, name+"/"+arm.Name
			plan.Arms = append(plan.Arms, arm)
		}
	}
	require.NoError(b, plan.Write(test, ""))
	var size int64
	require.NoError(b, fs.WalkDir(seed, ".", func(_ string, d fs.DirEntry, err error) error {
		if err != nil || d.IsDir() {
			return err
		}
		info, err := d.Info()
		if err == nil {
			size += 500 * info.Size()
		}
		return err
	}))
	p.sevro("report").exits(0).prints("500 cases")
	b.Logf("%d MB of evidence", size>>20)
	return p
}

func BenchmarkLargeRun(b *testing.B) {
	large := largeRun(b)
	in := func(b *testing.B) *project {
		p := *large
		p.t = b
		return &p
	}
	for _, format := range reportFormats {
		b.Run(format, func(b *testing.B) {
			var size int
			for b.Loop() {
				size = len(in(b).sevro("report", "--format", format).exits(0).stdout)
			}
			b.ReportMetric(float64(size)/1e3, "kB")
		})
	}
	b.Run("compare", func(b *testing.B) {
		for b.Loop() {
			in(b).sevro("compare", "claude", "claude").exits(0).prints("over 500 cases")
		}
	})
	// Each step on the page lasts until the next frame has been drawn.
	const drawn = `new Promise(done => requestAnimationFrame(() => setTimeout(done)))`
	onPage := func(name string, step func(*tab)) {
		b.Run(name, func(b *testing.B) {
			page := newTab(in(b))
			for page.value(drawn); b.Loop(); {
				step(page)
				page.value(drawn)
			}
		})
	}
	onPage("page-load", func(page *tab) { page.do(chromedp.Navigate(page.url)) })
	onPage("page-filter-and-clear", func(page *tab) {
		for _, text := range []string{"case-42", ""} {
			page.value(`(byId("filter").value = "` + text + `", byId("filter").dispatchEvent(new Event("input")), ` + drawn + `)`)
		}
	})
	onPage("page-open-and-close", func(page *tab) {
		page.value(`(document.querySelector("button.failed").click(), ` + drawn + `)`)
		page.value(`byId("trial").close()`)
	})
	for _, flag := range []string{"--bulky", "--keep=0"} {
		b.Run("prune"+flag, func(b *testing.B) {
			for b.Loop() {
				b.StopTimer()
				p := largeRun(b)
				b.StartTimer()
				p.sevro("prune", flag).exits(0).prints("removed")
			}
		})
	}
}
