package route

import (
	"context"
	"sync"
	"time"

	"github.com/varco-limiter/varco/bucket"
	"github.com/varco-limiter/varco/node/internal/clock"
	"github.com/varco-limiter/varco/node/internal/op"
)

// blockSlots bounds the hot buckets that a node keeps blocks of, and their goroutines.
const blockSlots = 1024

// threshold is how many of a bucket's checks a node forwards within a window before it is hot.
type threshold struct {
	checks int
	window time.Duration
}

var (
	hotInRegion = threshold{50, 100 * time.Millisecond}
	// A check that crosses to another region costs far more, and a caller that waits for each
	// answer from 20 ms away could never reach hotInRegion.
	hotInOtherRegion = threshold{8, 250 * time.Millisecond}
)

// blocks lets a node decide for a hot bucket that it does not own.
type blocks struct {
	slots [blockSlots]hotBucket

	mu      sync.Mutex
	closing chan struct{}
	closed  bool
	refills sync.WaitGroup
}

// A hotBucket counts the demand for one bucket and, while that is hot, has a block of it.
type hotBucket struct {
	mu      sync.Mutex
	drawKey drawKey
	hot     threshold
	// Since the monotonic time since, so many checks have asked for so many units.
	demand bucket.Units
	checks int
	since  time.Duration
	// low is set while a goroutine keeps the block refilled, and wakes it when half is spent.
	low chan struct{}
	block
}

type block struct {
	prepaid
	left bucket.Units
}

// spent is units that a check took from a block.
type spent struct {
	hotBucket *hotBucket
	hold      bucket.HoldID
	units     bucket.Units
	draw      int
}

// giveBack undoes the spending if another limit denied the check. The block's units are
// held either way, so this refund, unlike one to a bucket, admits nothing extra. It reports
// false if the block has been settled meanwhile.
func (s *spent) giveBack() bool {
	p := s.hotBucket
	p.mu.Lock()
	defer p.mu.Unlock()
	if p.hold == s.hold {
		p.left += s.units
	}
	return p.hold == s.hold
}

// spendBlock takes a draw from a block, if there is one, and counts it as demand.
func (j *job) spendBlock(c *call, i int, now clock.Reading) bool {
	d := &j.draws[i]
	if !d.Rule.GivesBlocks() || d.Cost <= 0 || c.view.Override(d.Key(), now.Wall) != nil {
		return false
	}
	which := drawKeyOf(d, c.view)
	p := &c.router.blocks.slots[slotOf(which.key)%blockSlots]
	p.mu.Lock()
	defer p.mu.Unlock()
	if p.low == nil && now.Mono-p.since > p.hot.window {
		p.drawKey, p.hot, p.demand, p.checks, p.since = which, hotInRegion, 0, 0, now.Mono
		if !c.view.Decides(d.Rule.Limit.ID) {
			p.hot = hotInOtherRegion
		}
	}
	if p.drawKey != which {
		return false
	}
	p.demand, p.checks = min(p.demand+d.Cost, bucket.MaxUnits), p.checks+1
	if p.low == nil && p.checks >= p.hot.checks {
		c.router.startRefills(p, *d)
	}
	if p.left < d.Cost || !now.Within(bucket.BlockLasts, p.asked) {
		return false
	}
	// The owner's figures are as of the grant, with all of the block taken out.
	v := p.verdicts[0]
	v.Before = v.After
	v.Before.Remaining += p.left
	p.left -= d.Cost
	v.After.Remaining += p.left
	j.verdicts[i], j.spent = v, append(j.spent, spent{p, p.hold, d.Cost, i})
	if half := bucket.Units(p.prepaid.checks / 2); p.left <= half && p.left+d.Cost > half {
		select {
		case p.low <- struct{}{}:
		default:
		}
	}
	return true
}

func (r *Router) startRefills(p *hotBucket, d bucket.Draw) {
	bs := &r.blocks
	bs.mu.Lock()
	defer bs.mu.Unlock()
	if !bs.closed {
		p.low, d.Need = make(chan struct{}, 1), 1
		low := p.low
		bs.refills.Go(func() { r.refill(p, d, low) })
	}
}

// refill asks for each block before the last runs out, for as long as the bucket is hot and
// its owner gives them. Each has as many units as the recent demand would spend in a block's life.
func (r *Router) refill(p *hotBucket, d bucket.Draw, low chan struct{}) {
	ctx := context.Background() // Each wait below has a limit of its own.
	for {
		now := r.Now()
		p.mu.Lock()
		elapsed := max(now.Mono-p.since, time.Millisecond)
		hot := time.Duration(p.checks)*p.hot.window >= time.Duration(p.hot.checks)*elapsed/2
		want := float64(p.demand) * float64(bucket.BlockLasts) / float64(elapsed)
		p.demand, p.checks, p.since = 0, 0, now.Mono
		p.mu.Unlock()

		var next prepaid
		if hot && !r.closing() {
			next, _ = r.askBlock(ctx, []bucket.Draw{d}, op.Source{}, int64(min(want, float64(bucket.MaxUnits))))
		}
		p.mu.Lock()
		old := p.block
		p.block = block{prepaid: next, left: bucket.Units(next.checks)}
		p.mu.Unlock()
		if old.checks > 0 {
			// If this fails the hold runs out, and is charged in full.
			_, _ = r.settleBlock(ctx, old.ticket, old.checks-int64(old.left))
		}

		// A refusal is waited out too, so that a bucket that is low is not asked again and again.
		if hot {
			select {
			case <-low:
			case <-r.blocks.closing:
			case <-time.After(bucket.BlockLasts / 2):
			}
		}
		if next.checks == 0 {
			p.mu.Lock()
			p.low, p.demand, p.checks = nil, 0, 0
			p.mu.Unlock()
			return
		}
	}
}

func (r *Router) closing() bool {
	select {
	case <-r.blocks.closing:
		return true
	default:
		return false
	}
}

// ReturnBlocks gives back what is left of the node's blocks, and takes no more.
func (r *Router) ReturnBlocks() {
	bs := &r.blocks
	bs.mu.Lock()
	if !bs.closed {
		bs.closed = true
		close(bs.closing)
	}
	bs.mu.Unlock()
	bs.refills.Wait()
}
