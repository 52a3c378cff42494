// Package shed bounds the work that a node's API has in flight, and says what to turn away.
//
// Work is shed only here, where it enters the cluster. Owners shed nothing that a peer forwards,
// because that peer would answer from a lease. Instead the bound keeps what one node forwards well
// within what an owner decides in a peer timeout.
//
// A call enters once its last byte has arrived and before it is decoded, and leaves before its
// answer is sent. So a caller that sends or reads slowly holds no room. Nothing waits for room:
// a queue would only make every answer late.
//
// A check that waits for its turn at a limit is no load while it sleeps, and has a bound of its own.
//
// Renewals, Raft, health checks and administration do not pass through here. Go's scheduler has no
// priorities, so the way to put them first is to keep the line in front of them short.
package shed

import (
	"cmp"
	"runtime"
	"sync/atomic"
	"time"
)

const (
	// DefaultMax is the load at which large batches are refused. It is about 50 ms of work for two
	// cores, and over three times what 64 batches of 100 checks weigh.
	DefaultMax = 24_000

	// A call weighs its checks, plus callWeight for the goroutine and the system calls that even
	// one check needs. Checks longer than bytesPerCheck weigh by their bytes instead.
	callWeight    = 3
	bytesPerCheck = 1 << 10

	// A batch is large past smallBatchBytes, which is about a hundred short checks. Any other
	// request counts as a large batch past singleBytes.
	smallBatchBytes = 4 << 10
	singleBytes     = 64 << 10

	// yieldAbove is the number of checks above which a call lets others run first: see Decoded.
	yieldAbove = 32
)

// Class orders calls by how soon they are shed.
type Class uint8

// The classes. Settlements go last, because they end work that was admitted, and give units back.
const (
	LargeBatch Class = iota
	SmallBatch
	Single
	Settlement
	Classes // how many there are
)

// ceilings has the load at which each class is refused, in quarters of Load.Max. The room between
// two ceilings is safe from any flood of the classes below.
var ceilings = [Classes]int64{LargeBatch: 4, SmallBatch: 5, Single: 8, Settlement: 12}

func (c Class) String() string {
	return [Classes]string{"large_batch", "small_batch", "single", "settlement"}[c]
}

// Sized returns the class of a request that would be of class c, were it short.
func (c Class) Sized(bytes int) Class {
	if bytes > singleBytes || c == SmallBatch && bytes > smallBatchBytes {
		return LargeBatch
	}
	return c
}

// Load is the work in flight on both ports of a node, in checks. The zero value is ready for use.
type Load struct {
	// Max replaces DefaultMax if it is set.
	Max int64
	// OnShed, if set, is called for each call that finds no room. It must not wait.
	OnShed func()

	inFlight atomic.Int64
	waiting  atomic.Int64
	shed     [Classes]atomic.Uint64
	returns  timetable
}

// Limit returns the load at which large batches are refused.
func (l *Load) Limit() int64 { return cmp.Or(l.Max, DefaultMax) }

// InFlight returns the load now.
func (l *Load) InFlight() int64 { return l.inFlight.Load() }

// Shed returns how many calls of a class have found no room.
func (l *Load) Shed(c Class) uint64 { return l.shed[c].Load() }

// Enter admits a request of some size, or fails with a Refusal. Only the load before it
// counts, so that a request which is heavier than the limit still passes on a quiet node.
func (l *Load) Enter(c Class, bytes int) (Ticket, error) {
	weight := callWeight + int64(max(1, bytes/bytesPerCheck))
	if before := l.inFlight.Add(weight) - weight; 4*before < ceilings[c]*l.Limit() {
		return Ticket{load: l, weight: weight}, nil
	}
	l.inFlight.Add(-weight)
	l.shed[c].Add(1)
	if l.OnShed != nil {
		l.OnShed()
	}
	if c == LargeBatch {
		return Ticket{}, l.returns.book(time.Now())
	}
	return Ticket{}, ShortestDelay
}

// Ticket is one call's part of the load.
type Ticket struct {
	load   *Load
	weight int64
}

// Decoded gives the call the weight of its checks, now that their number is known.
//
// A batch then goes to the back of the scheduler's queue. Otherwise, on a node that owns every
// bucket, it would run to its end without waiting: the load would never show more batches than
// cores, while thousands stood in that queue ahead of the node's renewal.
func (t *Ticket) Decoded(checks int) {
	if more := callWeight + int64(checks) - t.weight; more > 0 {
		t.load.inFlight.Add(more)
		t.weight += more
	}
	if checks > yieldAbove {
		runtime.Gosched()
	}
}

// Leave ends the call.
func (t *Ticket) Leave() { t.load.inFlight.Add(-t.weight) }
