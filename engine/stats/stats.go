// Package stats has the intervals and estimators of reports. docs/statistics.md gives the method.
package stats

import (
	"math"

	"gonum.org/v1/gonum/mathext"
)

// An Interval is an estimate with its 95% confidence interval.
type Interval struct {
	Value float64 `json:"value"`
	Low   float64 `json:"low"`
	High  float64 `json:"high"`
}

// A Count is the assessed trials of one case.
type Count struct{ Passed, Of int }

func (c Count) rate() float64 { return float64(c.Passed) / float64(c.Of) }

var z = mathext.NormalQuantile(0.975)

// student returns the 97.5th percentile of Student's t.
func student(degrees float64) float64 {
	return math.Sqrt(degrees * (1/mathext.InvRegIncBeta(degrees/2, 0.5, 0.05) - 1))
}

func wilson(p, n float64) Interval {
	centre, half := p+z*z/(2*n), z*math.Sqrt(p*(1-p)/n+z*z/(4*n*n))
	scale := 1 + z*z/n
	return Interval{p, min(max((centre-half)/scale, 0), p), max(min((centre+half)/scale, 1), p)}
}

// corrected is Wilson's interval with the continuity correction. Without it, two
// equal arms of five trials each are called different 7% of the time.
func corrected(c Count) Interval {
	p, n := c.rate(), float64(c.Of)
	return Interval{p, wilson(max(p-0.5/n, 0), n).Low, wilson(min(p+0.5/n, 1), n).High}
}

// Rate returns the share of trials that passed, with Wilson's interval. Over
// several cases the trials count for fewer, as far as those of one case are alike.
func Rate(cases ...Count) Interval {
	var all Count
	for _, c := range cases {
		all = Count{all.Passed + c.Passed, all.Of + c.Of}
	}
	p, n, m := all.rate(), float64(all.Of), float64(len(cases))
	var spread float64
	for _, c := range cases {
		spread += math.Pow(float64(c.Passed)-p*float64(c.Of), 2)
	}
	switch {
	case m == 1:
	case all.Passed == 0 || all.Passed == all.Of: // nothing shows that the trials of a case differ
		n = m
	case spread > 0:
		n = min(n, max(m, p*(1-p)*n*n*(m-1)/(m*spread)))
	}
	return wilson(p, n)
}

// PassAll estimates, without bias, the chance that all of k trials pass: pass^k.
func PassAll(c Count, k int) float64 {
	p := 1.0
	for i := range k {
		p *= float64(max(c.Passed-i, 0)) / float64(c.Of-i)
	}
	return p
}

// PassAny estimates, without bias, the chance that any of k trials passes: pass@k.
func PassAny(c Count, k int) float64 { return 1 - PassAll(Count{c.Of - c.Passed, c.Of}, k) }

func meanAndVariance(xs []float64) (mean, variance float64) {
	for _, x := range xs {
		mean += x
	}
	mean /= float64(len(xs))
	for _, x := range xs {
		variance += (x - mean) * (x - mean) / float64(len(xs)-1)
	}
	return mean, variance
}

// paired returns the mean of the cases' differences. Its interval is the wider,
// on each side, of a t interval over the cases and the given margins.
func paired(differences []float64, below, above float64) Interval {
	mean, variance := meanAndVariance(differences)
	if n := float64(len(differences)); n > 1 {
		half := student(n-1) * math.Sqrt(variance/n)
		below, above = max(below, half), max(above, half)
	}
	return Interval{mean, mean - below, mean + above}
}

// RateDifference returns b's pass rate less a's, paired by case.
func RateDifference(a, b []Count) Interval {
	var differences []float64
	var below, above float64 // Newcombe's margins, added in squares
	for i := range a {
		x, y := Rate(a[i]), Rate(b[i])
		if len(a) == 1 {
			x, y = corrected(a[i]), corrected(b[i])
		}
		differences = append(differences, y.Value-x.Value)
		below = math.Hypot(below, math.Hypot(y.Value-y.Low, x.High-x.Value))
		above = math.Hypot(above, math.Hypot(y.High-y.Value, x.Value-x.Low))
	}
	n := float64(len(a))
	d := paired(differences, below/n, above/n)
	return Interval{d.Value, max(d.Low, -1), min(d.High, 1)}
}

// MeanDifference returns the mean of b's measurements less a's, paired by case.
// It is not ok if there are too few for an interval.
func MeanDifference(a, b [][]float64) (_ Interval, ok bool) {
	var differences []float64
	var variance, weights float64 // for Welch's margin
	ok = len(a) > 1
	for i := range a {
		var means [2]float64
		for j, xs := range [][]float64{a[i], b[i]} {
			var v float64
			if means[j], v = meanAndVariance(xs); len(xs) > 1 {
				n := float64(len(xs))
				variance, weights = variance+v/n, weights+v*v/(n*n*(n-1))
			}
		}
		differences, ok = append(differences, means[1]-means[0]), ok || len(a[i]) > 1 && len(b[i]) > 1
	}
	var margin float64
	if weights > 0 {
		margin = student(variance*variance/weights) * math.Sqrt(variance) / float64(len(a))
	}
	return paired(differences, margin, margin), ok
}
