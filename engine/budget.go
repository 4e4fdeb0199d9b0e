package engine

import (
	"bufio"
	"cmp"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"math"
	"os"
	"regexp"
	"strconv"
	"strings"
	"sync"
)

// A Budget is a ceiling on a run, in dollars or in tokens. The zero value is none.
type Budget struct {
	Amount float64
	USD    bool
}

var budgetSyntax = regexp.MustCompile(`^(\d*\.?\d+)(?:usd|([kmb]?)-?tokens)$`)

// ParseBudget reads "5usd" or "20m-tokens".
func ParseBudget(s string) (Budget, error) {
	if m := budgetSyntax.FindStringSubmatch(strings.ToLower(s)); m != nil {
		if amount, err := strconv.ParseFloat(m[1], 64); err == nil && amount > 0 {
			return Budget{amount * map[string]float64{"": 1, "k": 1e3, "m": 1e6, "b": 1e9}[m[2]], strings.HasSuffix(m[0], "usd")}, nil
		}
	}
	return Budget{}, fmt.Errorf("bad budget %q: want one such as 5usd or 20m-tokens", s)
}

func (b Budget) String() string {
	if b.USD {
		return fmt.Sprintf("$%g", b.Amount)
	}
	return fmt.Sprintf("%.0f tokens", b.Amount)
}

// Counts reports whether the budget can count a model's tokens.
func (b Budget) Counts(model string, prices map[string]Price) error {
	if !b.USD || cost(map[string]Tokens{model: {Input: 3, Cached: 1, CacheWrite: 1, Output: 1}}, prices) != nil {
		return nil
	}
	return fmt.Errorf("a budget in dollars needs all four prices of the model %q in %s; or set it in tokens", model, PolicyFile)
}

// A Ledger counts what a run's agents, judges and reviewers spend. Every process
// of the run appends to one file and reads on in it, so none needs a lock.
type Ledger struct {
	budget Budget
	prices map[string]Price
	path   string
	call   string

	mu      sync.Mutex
	offset  int64
	spent   float64
	running map[string]float64 // what each trial of this call has spent so far
	dearest float64            // of the trials that have ended
}

type ledgerEntry struct {
	Call   string `json:"call"`
	Trial  string `json:"trial"`
	Event  string `json:"event,omitempty"` // "start" or "end"
	Model  string `json:"model,omitempty"`
	Tokens Tokens `json:"tokens,omitzero"`
}

// NewLedger returns the ledger in the file at path. What earlier calls spent counts too.
func NewLedger(path, call string, budget Budget, prices map[string]Price) *Ledger {
	return &Ledger{budget: budget, prices: prices, path: path, call: call, running: map[string]float64{}}
}

func (l *Ledger) add(e ledgerEntry) error {
	e.Call = l.call
	line, _ := json.Marshal(e) // it always encodes
	f, err := os.OpenFile(l.path, os.O_WRONLY|os.O_APPEND|os.O_CREATE, 0o644)
	if err != nil {
		return err
	}
	_, err = f.Write(append(line, '\n'))
	return errors.Join(err, f.Close())
}

// catchUp reads what any process has added.
func (l *Ledger) catchUp() error {
	f, err := os.Open(l.path)
	if os.IsNotExist(err) {
		return nil
	} else if err != nil {
		return err
	}
	defer f.Close()
	for in := bufio.NewReader(io.NewSectionReader(f, l.offset, math.MaxInt64-l.offset)); ; {
		line, err := in.ReadBytes('\n')
		if err != nil { // an unfinished line is read again next time
			return nil
		}
		var e ledgerEntry
		if l.offset += int64(len(line)); json.Unmarshal(line, &e) == nil {
			l.count(e)
		}
	}
}

func (l *Ledger) count(e ledgerEntry) {
	amount := float64(e.Tokens.Input + e.Tokens.Output)
	if l.budget.USD {
		amount = *cmp.Or(cost(map[string]Tokens{e.Model: e.Tokens}, l.prices), new(math.Inf(1))) // what has no price uses up any budget
	}
	key := e.Call + " " + e.Trial
	l.spent, l.running[key] = l.spent+amount, l.running[key]+amount
	if e.Event == "end" {
		l.dearest = max(l.dearest, l.running[key])
		delete(l.running, key)
	}
}

// begin admits a trial if the budget is likely to cover it and those under way.
func (l *Ledger) begin(trial string) error {
	l.mu.Lock()
	defer l.mu.Unlock()
	if l.budget.Amount == 0 {
		return nil
	}
	if err := l.catchUp(); err != nil {
		return err
	}
	likely := l.spent + l.dearest
	for key, spent := range l.running {
		if strings.HasPrefix(key, l.call+" ") {
			likely += max(l.dearest-spent, 0)
		}
	}
	if likely > l.budget.Amount || l.spent >= l.budget.Amount {
		return because(CauseBudget, fmt.Errorf("not started: the budget of %s would not cover more; raise it, and set SEVRO_RESUME=latest", l.budget))
	}
	return l.add(ledgerEntry{Trial: trial, Event: "start"})
}

func (l *Ledger) end(trial string) {
	_ = l.add(ledgerEntry{Trial: trial, Event: "end"}) // without it, the budget only holds more back
}

// admit refuses a request once the budget is used up.
func (l *Ledger) admit(model string) error {
	l.mu.Lock()
	defer l.mu.Unlock()
	if l.budget.Amount == 0 {
		return nil
	}
	if err := errors.Join(l.catchUp(), l.budget.Counts(model, l.prices)); err != nil {
		return because(CauseBudget, err)
	}
	if l.spent >= l.budget.Amount {
		return because(CauseBudget, fmt.Errorf("the budget of %s is used up", l.budget))
	}
	return nil
}
