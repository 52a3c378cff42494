package wait

import (
	"sync"
	"time"

	"github.com/varco-limiter/varco/node/internal/meter"
)

// End is how a wait ended.
type End uint8

// The ends.
const (
	Served    End = iota
	TimedOut      // its time ran out, or others got ahead until it would
	Hopeless      // it was denied at once, since it could not be served in time
	QueueFull     // too many were waiting
	Abandoned     // its caller left, or its node stopped
	Ends          // how many there are
)

func (e End) String() string {
	return [Ends]string{"served", "timed_out", "hopeless", "queue_full", "abandoned"}[e]
}

// bounds are those of the histogram of waits.
var bounds = [...]time.Duration{
	10 * time.Millisecond, 100 * time.Millisecond, 500 * time.Millisecond, time.Second, 2500 * time.Millisecond,
	5 * time.Second, 10 * time.Second, 30 * time.Second, time.Minute, 2 * time.Minute, 5 * time.Minute,
}

type counters struct {
	mu     sync.Mutex
	ended  [Ends]uint64
	within [len(bounds)]uint64
	sum    float64
}

func (c *counters) count(end End, waited time.Duration) {
	c.mu.Lock()
	defer c.mu.Unlock()
	c.ended[end]++
	if end != Served {
		return
	}
	c.sum += waited.Seconds()
	for i, bound := range bounds {
		if waited <= bound {
			c.within[i]++
		}
	}
}

// Figures is what a node's metrics say of waiting.
type Figures struct {
	// Ended counts the checks that this node received, and that had to wait, by the name of their End.
	Ended map[string]uint64
	// Served is how long those that were served had waited.
	Served meter.Durations
}

// Figures returns them as they stand.
func (s *Service) Figures() Figures {
	f := Figures{Ended: map[string]uint64{}}
	c := &s.counters
	c.mu.Lock()
	defer c.mu.Unlock()
	for end, count := range c.ended {
		f.Ended[End(end).String()] = count
	}
	f.Served = meter.Durations{Count: c.ended[Served], Seconds: c.sum, Within: map[time.Duration]uint64{}}
	for i, bound := range bounds {
		f.Served.Within[bound] = c.within[i]
	}
	return f
}
