package promise

import (
	"time"

	"github.com/varco-limiter/varco/bucket"
)

// MaxSkew is how far a member's wall clock may be from the voters' median.
const MaxSkew = 500 * time.Millisecond

// Reading is a node's two clocks at one moment. Buckets run on the wall clock, which nodes
// share; waits run on the monotonic one, which never steps.
type Reading struct {
	Wall bucket.Instant
	Mono time.Duration
	// Ahead is how far Wall was moved past the node's own wall clock, because that is behind
	// the region's time. It is zero unless the clocks have stepped back.
	Ahead time.Duration
}

// Own returns what the node's own wall clock showed.
func (r Reading) Own() bucket.Instant { return r.Wall.Add(-r.Ahead) }

// Origin is what the wall clock would have shown when the monotonic one showed
// zero. It changes only when one of the two steps or stands still.
func (r Reading) Origin() bucket.Instant { return r.Own().Add(-r.Mono) }

// Within reports whether less than d has passed since an earlier reading. It asks both clocks,
// because a pause may freeze either one: a suspended machine stops its monotonic clock, and a
// paused virtual machine may stop its wall clock. If they disagree, one has stepped, and
// nothing is known of the time between.
func (r Reading) Within(d time.Duration, since Reading) bool {
	return r.Mono-since.Mono < d && r.Own().Sub(since.Own()) < d && r.Origin().Sub(since.Origin()).Abs() <= MaxSkew
}
