package meter

import (
	"math/bits"
	"math/rand/v2"
	"slices"
	"sync/atomic"
	"time"
)

// sampleSize is about how many events a second are looked at. Below that, all are.
const sampleSize = 1024

// A sampler picks one event in 2^shift at random. Each pick weighs as much as the events
// that it stands for, so sums are right on average however the shift moves.
type sampler struct {
	shift atomic.Uint32
	// picked and weighed are since the last refit.
	picked, weighed atomic.Uint64
}

// pick returns the weight of an event, which is zero for most.
func (s *sampler) pick() uint64 {
	shift := s.shift.Load()
	weight := uint64(1) << shift
	if rand.Uint64()&(weight-1) != 0 {
		return 0
	}
	// A surge does not wait for the next refit.
	s.weighed.Add(weight)
	if s.picked.Add(1)%sampleSize == 0 {
		s.shift.CompareAndSwap(shift, shift+1)
	}
	return weight
}

// refit is called every second.
func (s *sampler) refit() {
	s.picked.Store(0)
	s.shift.Store(uint32(bits.Len64(s.weighed.Swap(0) / sampleSize)))
}

// bounds reach from a decision in memory to a check's longest wait.
var bounds = [...]time.Duration{
	time.Microsecond, 2500 * time.Nanosecond, 10 * time.Microsecond, 25 * time.Microsecond,
	100 * time.Microsecond, 250 * time.Microsecond, 500 * time.Microsecond,
	time.Millisecond, 2500 * time.Microsecond, 5 * time.Millisecond, 10 * time.Millisecond, 25 * time.Millisecond,
	50 * time.Millisecond, 100 * time.Millisecond, 250 * time.Millisecond, 500 * time.Millisecond, time.Second,
}

// Histogram counts durations. Unlike Prometheus's, it takes a sample with a weight. It is safe for
// concurrent use.
type Histogram struct {
	counts [len(bounds) + 1]atomic.Uint64
	// The sum is kept in two parts: in nanoseconds alone it would overflow within days at full load.
	micros, nanos atomic.Uint64
}

// Add counts d that many times.
func (h *Histogram) Add(d time.Duration, times uint64) {
	i, _ := slices.BinarySearch(bounds[:], d)
	h.counts[i].Add(times)
	d = max(d, 0)
	h.micros.Add(uint64(d/time.Microsecond) * times)
	h.nanos.Add(uint64(d%time.Microsecond) * times)
}

// Durations is a histogram as it stood.
type Durations struct {
	Count   uint64
	Seconds float64
	// Within says how many took at most each of some durations.
	Within map[time.Duration]uint64
}

// Read returns h as it stands.
func (h *Histogram) Read() Durations {
	d := Durations{Seconds: float64(h.micros.Load())/1e6 + float64(h.nanos.Load())/1e9, Within: map[time.Duration]uint64{}}
	for i := range h.counts {
		d.Count += h.counts[i].Load()
		if i < len(bounds) {
			d.Within[bounds[i]] = d.Count
		}
	}
	return d
}
