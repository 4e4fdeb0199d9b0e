package stats

import (
	"math"
	"math/bits"
	"math/rand/v2"
	"testing"

	"github.com/stretchr/testify/assert"
)

// The figures are from Newcombe (1998), "Two-sided confidence intervals for the single proportion".
func TestWilson(t *testing.T) {
	for c, want := range map[Count][2]float64{{81, 263}: {0.2553, 0.3662}, {15, 148}: {0.0624, 0.1605}, {0, 20}: {0, 0.1611}, {1, 29}: {0.0061, 0.1718}} {
		got := Rate(c)
		assert.InDeltaSlice(t, want[:], []float64{got.Low, got.High}, 0.00005)
	}
	assert.InDeltaSlice(t, []float64{12.706, 2.776, 1.984}, []float64{student(1), student(4), student(99)}, 0.001)
}

func TestTrialsThatAreAlikeCountForFewer(t *testing.T) {
	assert.Equal(t, Rate(Count{2, 4}), Rate(Count{5, 5}, Count{0, 5}, Count{5, 5}, Count{0, 5}))
	assert.Equal(t, Rate(Count{8, 16}), Rate(Count{2, 4}, Count{2, 4}, Count{2, 4}, Count{2, 4}))
}

func TestPassKMatchesEnumeration(t *testing.T) {
	for n := 1; n <= 8; n++ {
		for passed := range n + 1 {
			passes := uint(1)<<passed - 1
			for k := 1; k <= n; k++ {
				var draws, some, all float64
				for draw := range uint(1) << n {
					if bits.OnesCount(draw) == k {
						draws, some, all = draws+1, some+float64(min(draw&passes, 1)), all+float64(1-min(draw&^passes, 1))
					}
				}
				assert.InDelta(t, some/draws, PassAny(Count{passed, n}, k), 1e-12)
				assert.InDelta(t, all/draws, PassAll(Count{passed, n}, k), 1e-12)
			}
		}
	}
}

const simulations = 4000

// limit is 5%, plus three standard errors of the simulation.
var limit = 0.05 + 3*math.Sqrt(0.05*0.95/simulations)

// found returns how often the arms are called different. draw gives one case's chance of a pass in each arm.
func found(cases, trials int, draw func(*rand.Rand) (a, b float64)) float64 {
	random := rand.New(rand.NewPCG(uint64(cases), uint64(trials)))
	var different float64
	for range simulations {
		var arms [2][]Count
		for range cases {
			a, b := draw(random)
			for arm, p := range []float64{a, b} {
				c := Count{Of: trials}
				for range trials {
					if random.Float64() < p {
						c.Passed++
					}
				}
				arms[arm] = append(arms[arm], c)
			}
		}
		if d := RateDifference(arms[0], arms[1]); d.Low > 0 || d.High < 0 {
			different++
		}
	}
	return different / simulations
}

func TestEqualArmsAreRarelyCalledDifferent(t *testing.T) {
	extremes := func(r *rand.Rand) float64 { return math.Pow(math.Sin(r.Float64()*math.Pi/2), 2) }
	draws := map[string]func(*rand.Rand) (a, b float64){
		"uniform":  func(r *rand.Rand) (a, b float64) { a = r.Float64(); return a, a },
		"extremes": func(r *rand.Rand) (a, b float64) { a = extremes(r); return a, a },
		"even":     func(*rand.Rand) (a, b float64) { return 0.5, 0.5 },
		"easy":     func(r *rand.Rand) (a, b float64) { a = 0.7 + 0.3*r.Float64(); return a, a },
	}
	var worst float64
	for _, trials := range []int{3, 5} {
		for _, cases := range []int{1, 5, 20, 100} {
			for name, draw := range draws {
				share := found(cases, trials, draw)
				worst = max(worst, share)
				assert.LessOrEqual(t, share, limit, "%s, %d cases, %d trials", name, cases, trials)
			}
			if cases > 1 { // each arm is better at some cases, and neither on the whole
				share := found(cases, trials, func(r *rand.Rand) (a, b float64) { return extremes(r), extremes(r) })
				worst = max(worst, share)
				assert.LessOrEqual(t, share, limit, "%d cases, %d trials", cases, trials)
			}
		}
	}
	t.Logf("at worst %.1f%%", 100*worst)
}

func TestAGainOfTwentyPointsIsFound(t *testing.T) {
	for _, trials := range []int{3, 5} {
		power := found(100, trials, func(r *rand.Rand) (a, b float64) { a = 0.8 * r.Float64(); return a, a + 0.2 })
		t.Logf("%d trials: %.1f%%", trials, 100*power)
		assert.GreaterOrEqual(t, power, 0.9)
	}
}

func TestMeanDifference(t *testing.T) {
	for _, cases := range []int{1, 5, 20} {
		random := rand.New(rand.NewPCG(1, uint64(cases)))
		var different float64
		for range simulations {
			var arms [2][][]float64
			for range cases {
				size := math.Exp(random.NormFloat64())
				for arm := range arms {
					draw := func() float64 { return size * math.Exp(random.NormFloat64()/2) }
					arms[arm] = append(arms[arm], []float64{draw(), draw(), draw()})
				}
			}
			if d, _ := MeanDifference(arms[0], arms[1]); d.Low > 0 || d.High < 0 {
				different++
			}
		}
		assert.LessOrEqual(t, different/simulations, limit)
	}
	d, ok := MeanDifference([][]float64{{1, 2, 3}}, [][]float64{{11, 12, 13}})
	assert.True(t, ok)
	assert.InDeltaSlice(t, []float64{10, 7.733, 12.267}, []float64{d.Value, d.Low, d.High}, 0.001)
	_, ok = MeanDifference([][]float64{{1}}, [][]float64{{2, 3}})
	assert.False(t, ok)
}
