package client

import (
	"hash/maphash"
	"sync"
	"sync/atomic"
	"time"
)

const (
	// blockLasts is the nodes' term: a block may be spent for this long, from before
	// it was asked for.
	blockLasts = 500 * time.Millisecond
	// round is how often every block is replaced. The rest of blockLasts is for the
	// next one to arrive in.
	round = 200 * time.Millisecond
	// hotChecks in a round make a check hot. It stays so down to half of that.
	hotChecks = 20

	// maxHot checks of maxHotBytes each fit in one call to a node.
	maxHot      = 1000
	maxHotBytes = 1024
	// maxCounted is how many different checks a round counts. A hot one is likely to
	// be among the first.
	maxCounted = 16 << 10
)

// blocks decides hot checks in this process. Callers only spend; the keeper, a
// goroutine, does all the talking.
type blocks struct {
	// hot is by encoded check. The keeper replaces the map and never changes it, so
	// that callers read it without a lock.
	hot  atomic.Pointer[map[string]*purse]
	wake chan struct{}

	seed     maphash.Seed
	mu       sync.Mutex
	counts   map[uint64]int // by hash: the checks that nodes allowed in this round
	nominees []string

	close func() error
}

// A purse belongs to one hot check.
type purse struct {
	block atomic.Pointer[block] // nil while it has none
	// missed counts the checks that found nothing to spend.
	missed atomic.Int64

	// The keeper's own: since when demand has been counted, and when to ask again
	// after a refusal.
	since, retry time.Time
}

// A block is leave to admit some repetitions of one check.
type block struct {
	// left falls below zero as checks come that it cannot admit.
	left atomic.Int64
	// low is the value of left that wakes the keeper; negative for none.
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
		if left := b.left.Add(-1); left >= 0 {
			if left == b.low {
				bs.wakeKeeper()
			}
			return b
		}
		// It may have been replaced just now.
		empty := b
		if b = p.block.Load(); b == empty {
			break
		}
	}
	p.missed.Add(1)
	return nil
}

// notice counts a check that a node allowed, and nominates it once it is hot.
func (bs *blocks) notice(check []byte) {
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
	if count == hotChecks && len(bs.nominees) < maxHot {
		bs.nominees = append(bs.nominees, string(check))
		bs.wakeKeeper()
	}
}

func (bs *blocks) wakeKeeper() {
	select {
	case bs.wake <- struct{}{}:
	default:
	}
}
