// Package clock reads a node's two clocks, and holds its wall clock against the
// voters'.
package clock

import (
	"time"

	"github.com/varco-limiter/varco/bucket"
)

// MaxSkew is how far a member's wall clock may be from the voters' median.
const MaxSkew = 500 * time.Millisecond

// Reading is both clocks at one moment. Buckets run on the wall clock, which nodes
// share; waits run on the monotonic one, which never steps.
type Reading struct {
	Wall bucket.Instant
	Mono time.Duration
	// Ahead is how far Wall was moved past the node's own clock: see Agreement.Forward.
	Ahead time.Duration
}

// Own returns what the node's own wall clock showed.
func (r Reading) Own() bucket.Instant { return r.Wall.Add(-r.Ahead) }

// Source reads the clocks. It is never called under a lock.
type Source func() Reading

// System returns the machine's clocks.
func System() Source {
	start := time.Now()
	return func() Reading {
		now := time.Now()
		return Reading{Wall: bucket.At(now), Mono: now.Sub(start)}
	}
}

// Origin is what the wall clock would have shown when the monotonic one showed
// zero. It changes only when one of the two steps or stands still.
func (r Reading) Origin() bucket.Instant { return r.Own().Add(-r.Mono) }

// Within reports whether less than d has passed since an earlier reading, on both
// clocks, with no step between. A pause may freeze either clock, but not both.
func (r Reading) Within(d time.Duration, since Reading) bool {
	return r.Mono-since.Mono < d && r.Own().Sub(since.Own()) < d && r.Origin().Sub(since.Origin()).Abs() <= MaxSkew
}
