package shed

import (
	"sync"
	"time"
)

const (
	// A brake holds the second refusal in a row for firstHold, and each next one holdGrowth times as
	// long, up to longestHold. That is less than a stopping node waits for its calls.
	firstHold   = 16 * time.Millisecond
	holdGrowth  = 4
	longestHold = 2 * time.Second
)

// A Brake slows a connection that answers the refusal of a batch with another batch. Reading a batch
// only to refuse it costs a few percent of deciding it, so thousands of callers that ignore
// the delay would leave no time for anything else.
//
// A caller that waits as it was told is always refused at once. One with several batches under way
// cannot have heard in time, so only one refusal is held at a time, and the first holds are short.
type Brake struct {
	holding   sync.Mutex
	refusedAt time.Time
	next      time.Duration
}

// Wait comes before each refusal of a batch, once its memory has been given back.
func (b *Brake) Wait() {
	if !b.holding.TryLock() {
		return
	}
	defer b.holding.Unlock()
	if time.Since(b.refusedAt) >= ShortestDelay.Delay() {
		b.next = 0
	}
	time.Sleep(b.next)
	b.refusedAt, b.next = time.Now(), min(max(b.next*holdGrowth, firstHold), longestHold)
}
