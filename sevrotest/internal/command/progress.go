package command

import (
	"cmp"
	"fmt"
	"os"
	"slices"
	"strconv"
	"strings"
	"sync"
	"time"

	"golang.org/x/term"
	"gotest.tools/gotestsum/testjson"

	"github.com/sevro-go/sevro/engine"
	"github.com/sevro-go/sevro/engine/text"
	"github.com/sevro-go/sevro/sevrotest/internal/report"
)

// progress shows trials as they run: on a terminal in a block that is drawn
// again and again, elsewhere a line for each. The nil progress shows nothing.
type progress struct {
	out     *os.File
	live    bool
	total   int
	started time.Time
	ticker  *time.Ticker

	mu      sync.Mutex
	running []stage // the oldest first
	tally   engine.Tally
	spend   spend
	drawn   int // lines
}

type stage struct {
	key, trial, name string
	since            time.Time
}

func newProgress(out *os.File, total int) *progress {
	p := &progress{out: out, live: isTerminal(out), total: total, started: time.Now(), ticker: time.NewTicker(200 * time.Millisecond)}
	go func() {
		for range p.ticker.C {
			p.draw()
		}
	}()
	return p
}

func (p *progress) enter(key, trial, name string) {
	if p != nil {
		p.mu.Lock()
		defer p.mu.Unlock()
		now := stage{key, trial, name, time.Now()}
		if i := slices.IndexFunc(p.running, func(s stage) bool { return s.key == key }); i >= 0 {
			p.running[i] = now
		} else {
			p.running = append(p.running, now)
		}
	}
}

func (p *progress) done() int { return p.tally.Passed + p.tally.Failed + p.tally.Unassessed }

// finish counts a live trial as soon as it has a verdict. Its test may end much later, with its arm.
func (p *progress) finish(key, trial string, attrs map[string]string) {
	if p == nil {
		return
	}
	p.mu.Lock()
	defer p.mu.Unlock()
	p.spend.add(attrs)
	p.end(key, trial, engine.Verdict(attrs["verdict"]), "")
}

// finishScript counts a scripted trial by how its test ended, since most scripted agents are meant to fail.
func (p *progress) finishScript(key, trial string, attrs map[string]string, test testjson.Action) {
	if p == nil {
		return
	}
	p.mu.Lock()
	defer p.mu.Unlock()
	switch verdict := engine.Verdict(attrs["verdict"]); {
	case test == testjson.ActionSkip || verdict == engine.VerdictNotAssessed:
		p.end(key, trial, engine.VerdictNotAssessed, "")
	case test == testjson.ActionPass:
		p.end(key, trial, engine.VerdictPassed, fmt.Sprintf("%s, as it should", verdict))
	default:
		p.end(key, trial, engine.VerdictFailed, fmt.Sprintf("%s, NOT as it should", verdict))
	}
}

func (p *progress) end(key, trial string, counted engine.Verdict, said string) {
	p.running = slices.DeleteFunc(p.running, func(s stage) bool { return s.key == key })
	if p.tally.Add(counted); !p.live {
		fmt.Fprintf(p.out, "[%d/%d] %s: %s\n", p.done(), p.total, text.Printable(trial), cmp.Or(said, strings.ReplaceAll(string(counted), "_", " ")))
	}
}

// A spend is what the live agents have used so far.
type spend struct {
	tokens, usd            float64
	trials, counted, costs int // all, those whose tokens are known, and those whose cost is
}

func (s *spend) add(attrs map[string]string) {
	s.trials++
	if n, err := strconv.ParseFloat(attrs["tokens"], 64); err == nil {
		s.tokens, s.counted = s.tokens+n, s.counted+1
	}
	if n, err := strconv.ParseFloat(attrs["cost_usd"], 64); err == nil {
		s.usd, s.costs = s.usd+n, s.costs+1
	}
}

func (s spend) String() string {
	least := func(known int) string {
		if known < s.trials {
			return "at least "
		}
		return ""
	}
	switch {
	case s.trials == 0:
		return ""
	case s.costs > 0:
		return least(s.costs) + report.Dollars(&s.usd) + " spent on agents"
	case s.counted > 0:
		return fmt.Sprintf("%s%.0f tokens, cost unknown", least(s.counted), s.tokens)
	}
	return "cost unknown"
}

func (p *progress) draw() {
	p.mu.Lock()
	defer p.mu.Unlock()
	if !p.live {
		return
	}
	const barWidth, mostRunning = 24, 10
	done, left := min(p.done(), p.total), "time left unknown"
	if done > 0 {
		left = fmt.Sprint("about ", (time.Since(p.started) / time.Duration(done) * time.Duration(p.total-done)).Round(time.Second), " left")
	}
	filled := barWidth * done / p.total
	lines := []string{
		fmt.Sprintf("%s%s %d/%d  %s", strings.Repeat("█", filled), strings.Repeat("░", barWidth-filled), done, p.total, left),
		fmt.Sprintf("%d passed, %d failed, %d not assessed  %s", p.tally.Passed, p.tally.Failed, p.tally.Unassessed, p.spend),
	}
	for _, s := range p.running[:min(len(p.running), mostRunning)] {
		lines = append(lines, fmt.Sprintf("  %-7s %6s  %s", s.name, time.Since(s.since).Round(time.Second), text.Printable(s.trial)))
	}
	if more := len(p.running) - mostRunning; more > 0 {
		lines = append(lines, fmt.Sprintf("  and %d more", more))
	}
	_, height, _ := term.GetSize(int(p.out.Fd())) // without one, all is drawn
	if height > 1 {
		lines = lines[:min(len(lines), height-1)]
	}
	// Wrapping is off while drawing, so each line takes one row.
	fmt.Fprintf(p.out, "%s\x1b[?7l%s\n\x1b[?7h", p.erase(), strings.Join(lines, "\n"))
	p.drawn = len(lines)
}

func (p *progress) erase() string {
	if p.drawn == 0 {
		return ""
	}
	return fmt.Sprintf("\x1b[%dF\x1b[J", p.drawn)
}

func (p *progress) stop() {
	p.ticker.Stop()
	p.mu.Lock()
	defer p.mu.Unlock()
	fmt.Fprint(p.out, p.erase())
	p.live = false
}
