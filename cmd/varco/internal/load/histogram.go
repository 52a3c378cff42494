package load

import (
	"math"
	"time"

	"github.com/HdrHistogram/hdrhistogram-go"
)

// longestBits covers 78 hours, in nanoseconds. A longer latency counts as that long.
const longestBits = 48

// Histogram holds any number of latencies, to two significant digits, in 43 KiB.
type Histogram struct {
	bins    *hdrhistogram.Histogram
	longest time.Duration
}

func newHistogram() *Histogram { return &Histogram{bins: hdrhistogram.New(1, 1<<longestBits-1, 2)} }

func (h *Histogram) record(d time.Duration) {
	_ = h.bins.RecordValue(int64(min(max(d, 0), 1<<longestBits-1))) // It fails only out of range.
	h.longest = max(h.longest, d)
}

func (h *Histogram) merge(other *Histogram) {
	h.bins.Merge(other.bins)
	h.longest = max(h.longest, other.longest)
}

// Quantile returns a latency that the fraction q of calls stayed within. It errs
// upward, and is exact for 1.
func (h *Histogram) Quantile(q float64) time.Duration {
	// The library rounds to the nearest call, which could leave out the slowest of a few.
	calls := float64(max(h.bins.TotalCount(), 1))
	return min(time.Duration(h.bins.ValueAtPercentile(100*math.Ceil(q*calls)/calls)), h.longest)
}
