package call

import (
	"math/bits"
	"sync"

	"github.com/varco-limiter/varco/bucket"
)

// Calls are pooled by the size of their requests. In one pool, each of the thousands of calls that
// wait for a message or a commit would in time grow to the size of the largest batch.
var pools [sizeClasses]sync.Pool

const (
	// The first class is for requests under smallestBytes, and each next for four times as much.
	sizeClasses   = 6
	smallestBytes = 1 << 10
	// shortestCheck is the bytes of a check that names a subject, at least.
	shortestCheck = 8
	// checkFootprint is about the memory of a check and its decision, for one limit.
	checkFootprint = 400
)

// New returns an empty call.
func New(op Op) *Call { return newOfClass(op, 0) }

func newOfClass(op Op, class int) *Call {
	c, ok := pools[class].Get().(*Call)
	if !ok {
		c = &Call{class: class}
	}
	c.Op, c.TTL, c.Incoming, c.TraceParent, c.forGateway = op, bucket.DefaultTTL, c.Incoming[:0], "", false
	c.Checks, c.Decisions, c.In, c.Out = c.Checks[:0], c.Decisions[:0], c.In[:0], c.Out[:0]
	return c
}

// Fit gives a new call the memory of one whose request was about as long as its own.
func (c *Call) Fit(requestBytes int) {
	class := min((bits.Len(uint(requestBytes/smallestBytes))+1)/2, sizeClasses-1)
	if class == c.class {
		return
	}
	other := newOfClass(c.Op, class)
	*c, *other = *other, *c
	other.Release()
}

// Release ends the use of c and of every string decoded into it.
func (c *Call) Release() {
	// A batch of empty checks is short, and yet grows a call as much as any.
	if len(c.Checks)*shortestCheck <= smallestBytes<<(2*c.class) {
		pools[c.class].Put(c)
	}
}

// Footprint returns about how much memory c holds.
func (c *Call) Footprint() int { return len(c.In) + len(c.Out) + len(c.Checks)*checkFootprint }
