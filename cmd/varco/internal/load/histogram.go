package load

import (
	"math"
	"math/bits"
	"time"
)

const (
	// Each doubling is cut into 1<<fineBits bins, so a bin is under 1.6% wide.
	fineBits = 6
	// longestBits covers 78 hours, in nanoseconds.
	longestBits = 48
)

// Histogram holds any number of latencies in 22 KiB.
type Histogram struct {
	bins    [(longestBits - fineBits + 1) << fineBits]int64
	count   int64
	longest time.Duration
}

func binOf(d time.Duration) int {
	n := uint64(min(max(d, 0), 1<<longestBits-1))
	shift := max(bits.Len64(n)-fineBits-1, 0)
	return shift<<fineBits + int(n>>shift)
}

// topOf returns the longest latency in a bin.
func topOf(bin int) time.Duration {
	shift := max(bin>>fineBits-1, 0)
	return time.Duration(bin-shift<<fineBits+1)<<shift - 1
}

func (h *Histogram) record(d time.Duration) {
	h.bins[binOf(d)]++
	h.count++
	h.longest = max(h.longest, d)
}

func (h *Histogram) merge(other *Histogram) {
	for i, n := range &other.bins {
		h.bins[i] += n
	}
	h.count += other.count
	h.longest = max(h.longest, other.longest)
}

// Quantile returns a latency that the fraction q of calls stayed within. It errs
// upward, and is exact for 1.
func (h *Histogram) Quantile(q float64) time.Duration {
	rank := int64(math.Ceil(q * float64(h.count)))
	for bin, n := range &h.bins {
		if rank -= n; rank <= 0 {
			return min(topOf(bin), h.longest)
		}
	}
	return h.longest
}
