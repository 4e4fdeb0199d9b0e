package engine

import (
	"regexp"
	"strings"
)

// Usage is what a model was used for, subagents and side requests included.
type Usage struct {
	Models   map[string]Tokens `json:"models,omitempty"`
	Complete bool              `json:"complete"` // if not, Models is a lower bound
	CostUSD  *float64          `json:"costUsd"`  // nil if unknown
}

// Tokens returns all input, cached included, plus all output.
func (u Usage) Tokens() (n int64) {
	for _, t := range u.Models {
		n += t.Input + t.Output
	}
	return n
}

func (u *Usage) count(model string, t Tokens) {
	if u.Models == nil {
		u.Models = map[string]Tokens{}
	}
	u.Models[model] = u.Models[model].Add(t)
}

// totalUsage is unknown wherever a turn's is, and for no turns.
func totalUsage(turns []Turn) Usage {
	total := Usage{Complete: len(turns) > 0}
	cost, costed := 0.0, len(turns) > 0
	for _, turn := range turns {
		for model, t := range turn.Usage.Models {
			total.count(model, t)
		}
		total.Complete = total.Complete && turn.Usage.Complete
		if costed = costed && turn.Usage.CostUSD != nil; costed {
			cost += *turn.Usage.CostUSD
		}
	}
	if costed {
		total.CostUSD = &cost
	}
	return total
}

// A Price is in US dollars for a million tokens. Tokens of a kind that has no
// price make the cost unknown.
type Price struct {
	Input      *float64 `json:"input"`
	Cached     *float64 `json:"cached"`
	CacheWrite *float64 `json:"cacheWrite"`
	Output     *float64 `json:"output"`
}

// cost returns nil unless every token has a price.
func cost(models map[string]Tokens, prices map[string]Price) *float64 {
	var usd float64
	for model, t := range models {
		price, ok := prices[model]
		if !ok {
			price = prices[family(model)]
		}
		counts := []int64{t.Input - t.Cached - t.CacheWrite, t.Cached, t.CacheWrite, t.Output}
		for i, rate := range []*float64{price.Input, price.Cached, price.CacheWrite, price.Output} {
			if rate != nil {
				usd += float64(counts[i]) * *rate / 1e6
			} else if counts[i] > 0 {
				return nil
			}
		}
	}
	return &usd
}

var (
	reseller = regexp.MustCompile(`^.*(/|anthropic\.)`)
	dated    = regexp.MustCompile(`(-0|-latest|[-@]\d{4}-?\d\d-?\d\d|-[01]\d[0-3]\d)?(-v\d+:\d+)?(\[\w+\])?$`)
)

// family drops what a service adds to a model's name without changing the
// model: a reseller's prefix, a snapshot's date.
func family(model string) string {
	return dated.ReplaceAllString(reseller.ReplaceAllString(strings.ToLower(model), ""), "")
}
