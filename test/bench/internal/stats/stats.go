// Package stats is the benchmark's arithmetic.
package stats

import (
	"math"
	"math/bits"
	"slices"
	"time"
)

// Median returns the middle value, or the mean of the middle two. Of nothing it is NaN.
func Median(values []float64) float64 {
	if len(values) == 0 {
		return math.NaN()
	}
	sorted := slices.Sorted(slices.Values(values))
	return (sorted[(len(sorted)-1)/2] + sorted[len(sorted)/2]) / 2
}

// Growth compares the peak of the last third of the samples with the peak of the
// middle third. The first third is warm-up, and peaks see through a sawtooth. Of
// fewer than three samples it is NaN.
func Growth(samples []float64) float64 {
	third := len(samples) / 3
	if third == 0 {
		return math.NaN()
	}
	last := len(samples) - third
	return slices.Max(samples[last:]) / slices.Max(samples[third:last])
}

// precision is how many bits after the leading one a Histogram keeps.
const precision = 6

// Histogram counts durations to within 1%. The zero value is empty.
type Histogram struct {
	counts [(64 - precision) << precision]uint32
	total  int64
}

// Add counts d, which must not be negative.
func (h *Histogram) Add(d time.Duration) {
	h.counts[binOf(d)]++
	h.total++
}

func binOf(d time.Duration) int {
	shift := max(bits.Len64(uint64(d))-1-precision, 0)
	return shift<<precision + int(d>>shift)
}

// Under returns how many are surely less than d.
func (h *Histogram) Under(d time.Duration) (count int64) {
	for _, n := range h.counts[:binOf(d)] {
		count += int64(n)
	}
	return count
}

// Merge counts all that other has counted.
func (h *Histogram) Merge(other *Histogram) {
	for i := range other.counts {
		h.counts[i] += other.counts[i]
	}
	h.total += other.total
}

// Quantile returns the duration that the fraction q of all are at or under.
func (h *Histogram) Quantile(q float64) time.Duration {
	rank := max(int64(math.Ceil(q*float64(h.total))), 1)
	for i := range h.counts {
		if rank -= int64(h.counts[i]); rank <= 0 {
			shift := max(i>>precision-1, 0)
			least, width := time.Duration(i-shift<<precision)<<shift, time.Duration(1)<<shift
			return least + width/2
		}
	}
	return 0
}
