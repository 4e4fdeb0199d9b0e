package engine

import (
	"fmt"
	"math/big"
	"regexp"
	"strconv"
)

// A Threshold is the share of an arm's trials that must pass. The zero value
// means all of them.
type Threshold struct{ share *big.Rat }

var shareSyntax = regexp.MustCompile(`^(\d{0,9}\.?\d{1,30}|(0|[1-9]\d{0,8})/[1-9]\d{0,8})$`)

// ParseThreshold reads a decimal, such as 0.8, or a fraction, such as 4/5.
func ParseThreshold(s string) (Threshold, error) {
	if shareSyntax.MatchString(s) {
		if share, ok := new(big.Rat).SetString(s); ok && share.Cmp(big.NewRat(1, 1)) <= 0 {
			return Threshold{share}, nil
		}
	}
	return Threshold{}, fmt.Errorf("bad threshold %q: want a share from 0 to 1, such as 0.8 or 4/5", s)
}

// ThresholdOf returns the fraction that a Go constant stands for, so that 5.0/6,
// which rounds up as a float, is met by five trials of six.
func ThresholdOf(f float64) (Threshold, error) {
	for d := 1.0; d <= 10_000 && f >= 0 && f <= 1; d++ {
		if n := int64(f*d + 0.5); float64(n)/d == f {
			return Threshold{big.NewRat(n, int64(d))}, nil
		}
	}
	return ParseThreshold(strconv.FormatFloat(f, 'f', -1, 64))
}

// Needed returns the smallest k ≥ 1 for which k/trials reaches the threshold.
func (t Threshold) Needed(trials int) int {
	if t.share == nil {
		return max(trials, 1)
	}
	product := new(big.Int).Mul(t.share.Num(), big.NewInt(int64(trials)))
	k, rest := product.QuoRem(product, t.share.Denom(), new(big.Int))
	return max(int(k.Int64())+rest.Sign(), 1)
}

// String returns the threshold as a fraction in its lowest terms.
func (t Threshold) String() string {
	if t.share == nil {
		return "1"
	}
	return t.share.RatString()
}

// MaxTrials is the most trials that an arm may have.
const MaxTrials = 100_000

// ParseTrials reads a number of trials.
func ParseTrials(s string) (int, error) {
	n, err := strconv.Atoi(s)
	if err != nil || n < 1 || n > MaxTrials {
		return 0, fmt.Errorf("bad number of trials %q: want a whole number from 1 to %d", s, MaxTrials)
	}
	return n, nil
}

// MarshalText writes the threshold as String does.
func (t Threshold) MarshalText() ([]byte, error) { return []byte(t.String()), nil }

// UnmarshalText reads any fraction that MarshalText can write.
func (t *Threshold) UnmarshalText(data []byte) error {
	t.share = new(big.Rat)
	return t.share.UnmarshalText(data)
}
