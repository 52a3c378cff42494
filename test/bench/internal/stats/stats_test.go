package stats

import (
	"math"
	"testing"
	"time"
)

func TestMedian(t *testing.T) {
	for want, values := range map[float64][]float64{7: {7}, 2: {90, 1, 2}, 2.5: {4, 1, 3, 2}} {
		if got := Median(values); got != want {
			t.Errorf("of %v: got %v, want %v", values, got, want)
		}
	}
	if got := Median(nil); !math.IsNaN(got) {
		t.Errorf("of nothing: got %v", got)
	}
}

func TestGrowth(t *testing.T) {
	for want, samples := range map[float64][]float64{
		1:   {1, 50, 4, 8, 8, 4}, // a sawtooth, after a spike at the start
		1.5: {1, 2, 3, 4, 5, 6},
		2:   {9, 1, 2, 4},
	} {
		if got := Growth(samples); got != want {
			t.Errorf("of %v: got %v, want %v", samples, got, want)
		}
	}
	if got := Growth([]float64{1, 2}); !math.IsNaN(got) {
		t.Errorf("of two samples: got %v", got)
	}
}

func TestHistogramIsWithinOnePercent(t *testing.T) {
	for d := time.Duration(0); d < math.MaxInt64/2; d += d/7 + 1 {
		var h Histogram
		h.Add(d)
		if got := h.Quantile(0.5); (got - d).Abs() > d/100 {
			t.Fatalf("got %d, want %d", got, d)
		}
	}
}

func TestQuantilesOfMergedHistograms(t *testing.T) {
	var low, high Histogram
	for d := range time.Duration(50) {
		low.Add(1 + d)
		high.Add(51 + d)
	}
	low.Merge(&high)
	for q, want := range map[float64]time.Duration{0: 1, 0.01: 1, 0.5: 50, 0.99: 99, 1: 100} {
		if got := low.Quantile(q); got != want {
			t.Errorf("at %v: got %d, want %d", q, got, want)
		}
	}
	if got := low.Under(60); got != 59 {
		t.Errorf("%d are under 60", got)
	}
}
