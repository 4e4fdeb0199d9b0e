package command

import (
	"fmt"
	"maps"
	"os"
	"slices"
	"strconv"
	"strings"
	"sync"
	"time"

	"golang.org/x/term"

	"github.com/sevro-go/sevro/engine"
	"github.com/sevro-go/sevro/engine/text"
)

// progress shows trials as they run: on a terminal in a block that is drawn
// again and again, elsewhere a line for each. The nil progress shows nothing.
type progress struct {
	out     *os.File
	live    bool
	total   int
	started time.Time
	ticker  *time.Ticker

	mu             sync.Mutex
	running        map[string]stage
	tally          engine.Tally
	tokens, usd    float64
	counted, costs int // trials whose tokens, and cost, are known
	drawn          int // lines
}

type stage struct {
	trial, name string
	since       time.Time
}

func newProgress(out *os.File, total int) *progress {
	p := &progress{out: out, live: isTerminal(out), total: total, started: time.Now(), running: map[string]stage{}, ticker: time.NewTicker(200 * time.Millisecond)}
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
		p.running[key] = stage{trial, name, time.Now()}
	}
}

func (p *progress) done() int { return p.tally.Passed + p.tally.Failed + p.tally.Unassessed }

func (p *progress) finish(key, trial string, attrs map[string]string) {
	if p == nil {
		return
	}
	p.mu.Lock()
	defer p.mu.Unlock()
	delete(p.running, key)
	p.tally.Add(engine.Verdict(attrs["verdict"]))
	if n, err := strconv.ParseFloat(attrs["tokens"], 64); err == nil {
		p.tokens, p.counted = p.tokens+n, p.counted+1
	}
	if n, err := strconv.ParseFloat(attrs["cost_usd"], 64); err == nil {
		p.usd, p.costs = p.usd+n, p.costs+1
	}
	if !p.live {
		fmt.Fprintf(p.out, "[%d/%d] %s: the agent %s\n", p.done(), p.total, text.Printable(trial), strings.Replace(attrs["verdict"], "not_", "was not ", 1))
	}
}

func (p *progress) spend() string {
	least := func(known int) string {
		if known < p.done() {
			return "at least "
		}
		return ""
	}
	switch {
	case p.costs > 0:
		return fmt.Sprintf("%s$%.2f spent", least(p.costs), p.usd)
	case p.counted > 0:
		return fmt.Sprintf("%s%.0f tokens, cost unknown", least(p.counted), p.tokens)
	}
	return "spend unknown"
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
		fmt.Sprintf("%s%s %d/%d  %s  %s", strings.Repeat("█", filled), strings.Repeat("░", barWidth-filled), done, p.total, left, p.spend()),
		fmt.Sprintf("%d passed, %d failed, %d not assessed", p.tally.Passed, p.tally.Failed, p.tally.Unassessed),
	}
	for _, key := range slices.Sorted(maps.Keys(p.running))[:min(len(p.running), mostRunning)] {
		s := p.running[key]
		lines = append(lines, fmt.Sprintf("  %-7s %4s  %s", s.name, time.Since(s.since).Round(time.Second), text.Printable(s.trial)))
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
