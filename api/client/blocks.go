package client

import (
	"hash/maphash"
	"sync"
	"sync/atomic"
	"time"
)

const (
	// blockLasts is how long the nodes let a block be spent. The client counts it from just
	// before it asks, so its count always ends before theirs.
	blockLasts = 500 * time.Millisecond
	// round is how often every block is replaced. That leaves the next one 300 ms to arrive.
	round = 200 * time.Millisecond
	// A check becomes hot, and gets blocks, once it repeats hotChecks times in a round. It
	// stays hot until it repeats less than half as often.
	hotChecks = 20

	// maxHot checks of maxHotBytes each fit in one call to a node.
	maxHot      = 1000
	maxHotBytes = 1024
	// maxCounted is how many different checks a round counts. A hot one is likely to
	// be among the first.
	maxCounted = 16 << 10
)

// blocks decides hot checks in this process. A caller only takes from a block, and never waits.
// One goroutine, the refiller, asks the nodes for new blocks and returns the old ones.
type blocks struct {
	// hot is keyed by the encoded check. The refiller replaces the map and never changes it, so
	// that callers read it without a lock.
	hot  atomic.Pointer[map[string]*hotCheck]
	wake chan struct{}

	seed       maphash.Seed
	mu         sync.Mutex
	counts     map[uint64]int // by hash: the checks that nodes allowed in this round
	candidates []string

	close func() error
}

// A hotCheck is a check that repeats often enough to be decided from blocks.
type hotCheck struct {
	block atomic.Pointer[block] // nil while it has none
	// missed counts the checks that found nothing to spend.
	missed atomic.Int64

	// Only the refiller uses these: since when it has counted demand, and when it may ask again
	// after a refusal.
	since, retry time.Time
}

// A block is a batch of prepaid checks: the nodes have set aside the units for some
// repetitions of one check. It has nothing to do with an override that blocks a subject.
type block struct {
	// left falls below zero as checks come that it cannot admit.
	left atomic.Int64
	// low is the value of left that wakes the refiller; negative for none.
	low      int64
	checks   int64
	asked    time.Time
	token    string
	decision Decision
}

// live looks at both clocks: the monotonic one may stand still while a machine
// sleeps, and the wall clock may be set back.
func (b *block) live(now time.Time) bool {
	return now.Sub(b.asked) < blockLasts && now.UnixNano()-b.asked.UnixNano() < int64(blockLasts)
}

// retire ends the spending, and returns how many checks were admitted. Call it once.
func (b *block) retire() int64 { return b.checks - max(b.left.Swap(0), 0) }

// spend returns the block that admits a check, or nil if a node must decide it.
func (bs *blocks) spend(check []byte) *block {
	p := (*bs.hot.Load())[string(check)]
	if p == nil {
		return nil
	}
	for b := p.block.Load(); b != nil && b.live(time.Now()); {
		left := b.left.Add(-1)
		if left >= 0 {
			if left == b.low {
				bs.wakeRefiller()
			}
			return b
		}
		// It may have been replaced just now.
		empty := b
		b = p.block.Load()
		if b == empty {
			break
		}
	}
	p.missed.Add(1)
	return nil
}

// countAllowed counts a check that a node allowed, and makes it a candidate for blocks once it is hot.
func (bs *blocks) countAllowed(check []byte) {
	hot := *bs.hot.Load()
	if len(check) > maxHotBytes || len(hot) == maxHot || hot[string(check)] != nil {
		return
	}
	hash := maphash.Bytes(bs.seed, check)
	bs.mu.Lock()
	defer bs.mu.Unlock()
	count := bs.counts[hash] + 1
	if count > 1 || len(bs.counts) < maxCounted {
		bs.counts[hash] = count
	}
	if count == hotChecks && len(bs.candidates) < maxHot {
		bs.candidates = append(bs.candidates, string(check))
		bs.wakeRefiller()
	}
}

func (bs *blocks) wakeRefiller() {
	select {
	case bs.wake <- struct{}{}:
	default:
	}
}
