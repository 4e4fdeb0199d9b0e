package graders

import (
	"errors"
	"fmt"
	"strings"
	"time"

	"github.com/sevro-go/sevro/engine"
)

// Limits are what an agent may use. A zero field sets no limit.
type Limits struct {
	Tokens  int64 // input, cached included, plus output
	CostUSD float64
	Time    time.Duration
}

// Within passes if the agent stayed within the limits. It is not requested of a scripted agent.
func Within(l Limits) engine.Check {
	var err error
	if l == (Limits{}) || l.Tokens < 0 || !(l.CostUSD >= 0) || l.Time < 0 {
		err = errors.New("within needs a limit above zero")
	}
	args := []string{"-tokens", fmt.Sprint(l.Tokens), "-cost", fmt.Sprint(l.CostUSD), "-time", l.Time.String()}
	c := check("within", args, err, func(e *engine.Evidence) engine.Result {
		if e.Scripted() {
			return engine.Result{Status: engine.NotRequested, Detail: "a scripted agent uses no model"}
		}
		var seen []string
		var over, unknown bool
		if l.Time > 0 {
			over, seen = e.Duration() > l.Time, append(seen, fmt.Sprintf("%v of %v", e.Duration(), l.Time))
		}
		if l.Tokens > 0 {
			used := e.Usage().Tokens()
			over, seen = over || used > l.Tokens, append(seen, fmt.Sprintf("%d of %d tokens", used, l.Tokens))
		}
		if l.CostUSD > 0 {
			if cost := e.Usage().CostUSD; cost != nil {
				over, seen = over || *cost > l.CostUSD, append(seen, fmt.Sprintf("$%.6g of $%g", *cost, l.CostUSD))
			} else {
				unknown = true
			}
		}
		if unknown && !over {
			return engine.Result{Status: engine.Unavailable, Detail: "the cost is unknown: it needs complete usage, and the model's prices in " + engine.PolicyFile}
		}
		r := Outcome(!over, "the agent used %s", strings.Join(seen, ", "))
		r.Proven = over
		return r
	})
	c.Name = "within"
	return c
}
