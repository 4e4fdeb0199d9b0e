package e2e

import (
	"context"
	"fmt"
	"os"
	"path/filepath"
	"sync"
	"testing"
	"time"

	"github.com/chromedp/cdproto/emulation"
	"github.com/chromedp/cdproto/log"
	"github.com/chromedp/cdproto/network"
	"github.com/chromedp/cdproto/page"
	"github.com/chromedp/cdproto/runtime"
	"github.com/chromedp/chromedp"
	"github.com/chromedp/chromedp/kb"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/sevro-go/sevro/sevrotest/internal/testenv"
)

// A tab shows a project's HTML report in headless Chromium. By the end of the
// test the page must have logged nothing, and asked for nothing but itself.
type tab struct {
	t   testing.TB
	ctx context.Context
	url string
}

func newTab(p *project) *tab {
	t := p.t
	testenv.Need(t, "chromium")
	p.sevro("report", "-o", "report.html").exits(0)
	program := testenv.Find("chromium")
	ctx, cancel := context.WithTimeout(context.Background(), 5*time.Minute)
	t.Cleanup(cancel)
	ctx, cancel = chromedp.NewExecAllocator(ctx, append(chromedp.DefaultExecAllocatorOptions[:], chromedp.ExecPath(program), chromedp.WindowSize(1200, 900),
		chromedp.DisableGPU, chromedp.Flag("disable-quic", true), chromedp.Flag("disable-component-update", true), chromedp.Flag("no-sandbox", os.Geteuid() == 0))...)
	t.Cleanup(cancel)

	var mu sync.Mutex
	var complaints []string
	requests := map[string]bool{}
	ctx, cancel = chromedp.NewContext(ctx, chromedp.WithListener(func(event any) {
		mu.Lock()
		defer mu.Unlock()
		switch e := event.(type) {
		case *network.EventRequestWillBeSent:
			requests[e.Request.URL] = true
		case *runtime.EventExceptionThrown:
			complaints = append(complaints, e.ExceptionDetails.Exception.Description)
		case *log.EventEntryAdded:
			complaints = append(complaints, e.Entry.Text)
		case *runtime.EventConsoleAPICalled, *page.EventJavascriptDialogOpening:
			complaints = append(complaints, fmt.Sprintf("%T", e))
		}
	}))
	b := &tab{t, ctx, "file://" + filepath.Join(p.dir, "report.html")}
	t.Cleanup(func() {
		cancel()
		mu.Lock()
		defer mu.Unlock()
		assert.Empty(t, complaints)
		assert.Equal(t, map[string]bool{b.url: true}, requests)
	})
	b.do(chromedp.Navigate(b.url))
	return b
}

func (b *tab) do(steps ...chromedp.Action[chromedp.Void]) {
	b.t.Helper()
	require.NoError(b.t, chromedp.Do(b.ctx, steps...))
}

// value returns an expression as a string.
func (b *tab) value(expression string) string {
	b.t.Helper()
	v, err := chromedp.Run(b.ctx, chromedp.Evaluate[string]("(async () => String(await ("+expression+")))()", chromedp.EvalAwaitPromise))
	require.NoError(b.t, err)
	return v
}

// visible returns the texts of the elements that can be seen, with commas between them.
func (b *tab) visible(selector string) string {
	b.t.Helper()
	return b.value(`[...document.querySelectorAll(` + quote(selector) + `)].filter(e => e.checkVisibility()).map(e => e.innerText)`)
}

func TestPage(t *testing.T) {
	t.Parallel()
	p := newProject(t, files{
		"testdata/good.txtar":  "trials 2\nagent 'echo yes'\nanswer yes\n",
		"testdata/flaky.txtar": "trials 2\nagent 'echo new >f; echo Take $SEVRO_TRIAL.'\n# it is the first\nanswer 1\n-- workspace/f --\nold\n",
	})
	p.run(shell()).exits(1)
	b := newTab(p)
	cases := func() string { return b.visible("#grid .name") }
	assert.Equal(t, "TestEvals/flaky,TestEvals/good", cases())
	assert.Contains(t, b.visible(".cards"), "75% passed")

	b.do(chromedp.Click("#grid button.failed"))
	assert.Equal(t, "flaky, exec, trial 2 failed", b.visible("dialog h2"))
	assert.Equal(t, "Checks,Conversation,Changes", b.visible("dialog h3"))
	assert.Contains(t, b.visible("#detail"), "Take 2.")
	assert.Equal(t, "-old,+new", b.visible(".removed, .added"))
	assert.Equal(t, "3", b.value(`new Set([".added", ".removed", "pre"].map(s => getComputedStyle(document.querySelector(s)).color)).size`))
	b.do(chromedp.Click("#previous"))
	assert.Equal(t, "flaky, exec, trial 1 passed", b.visible("dialog h2"))
	b.do(chromedp.KeyEvent(kb.Escape))
	assert.Empty(t, b.visible("dialog"))

	b.do(chromedp.Click("#weakest button"))
	assert.Equal(t, "TestEvals/flaky", cases())

	// From here on, the keyboard alone.
	b.do(chromedp.Navigate(b.url), chromedp.KeyEvent(kb.Tab+"GOO"))
	assert.Equal(t, "TestEvals/good", cases())
	assert.Equal(t, "1 of 2", b.visible("#shown"))
	b.do(chromedp.KeyEvent(kb.Backspace + kb.Backspace + kb.Backspace + kb.Tab + " "))
	assert.Equal(t, "TestEvals/flaky", cases())
	b.do(chromedp.KeyEvent(" " + kb.Tab + kb.ArrowRight + kb.ArrowDown + kb.Enter))
	assert.Equal(t, "good, exec, trial 2 passed", b.visible("dialog h2"))
	b.do(chromedp.KeyEvent(kb.ArrowLeft+kb.ArrowLeft+kb.Escape), chromedp.WaitReady("button.failed:focus"), chromedp.KeyEvent(kb.Tab))
	assert.Equal(t, "it is the first", b.visible(":focus"), "the grid is one stop")

	backgrounds := map[string]bool{}
	for _, scheme := range []string{"light", "dark"} {
		_, err := chromedp.Call(b.ctx, emulation.SetEmulatedMedia, emulation.SetEmulatedMediaParams{Features: []*emulation.MediaFeature{{Name: "prefers-color-scheme", Value: scheme}}})
		require.NoError(t, err)
		backgrounds[b.value(`getComputedStyle(document.body).backgroundColor`)] = true
	}
	assert.Len(t, backgrounds, 2)
}

func TestPageOfHostileText(t *testing.T) {
	t.Parallel()
	b := newTab(hostileRun(t))
	assert.Contains(t, b.visible("#weakest"), "check "+hostileShown)
	b.do(chromedp.EmulateViewport(360, 700), chromedp.Click("#grid button"))
	assert.Contains(t, b.visible("#title"), "<b>&|`")
	for _, where := range []string{"check ", "file ", "+</script><!--"} {
		assert.Contains(t, b.visible("#detail"), where+hostileShown)
	}
	assert.Equal(t, "2", b.value(`document.querySelectorAll("script, img, b").length`))
	assert.Equal(t, "0,0", b.value(`[document.documentElement, document.querySelector("dialog")].map(e => e.scrollWidth - e.clientWidth)`), "nothing is wider than a phone")
}
