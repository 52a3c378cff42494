package owner

import (
	"github.com/varco-limiter/varco/bucket"
	"github.com/varco-limiter/varco/node/internal/op"
)

// judgeShares denies the judged cells that are over their tenants' shares, and reports whether the
// check still passes. An overflow bucket has other subjects' tenants too, and is not shared out.
func (o *Owner) judgeShares(x *op.Op, w *work) (passed bool) {
	passed = x.Passed
	for i := range w.cells {
		c, at := &w.cells[i], &w.places[i]
		if !c.Rule.Limit.Fair || at.key != c.Key() {
			continue
		}
		at.partition.shares.Judge(c, &o.accounts)
		if x.Kind != op.Peek {
			at.partition.shares.Ask(c, x.MayWait)
		}
		passed = passed && (c.Verdict.Reason == bucket.Fits || c.Rule.Limit.Shadow)
	}
	return passed
}

// takeShares counts against their tenants what the cells are about to take.
func (w *work) takeShares(passed bool, act *bucket.Act) {
	for i := range w.cells {
		if c, at := &w.cells[i], &w.places[i]; c.Rule.Limit.Fair && at.key == c.Key() {
			at.partition.shares.Take(c, passed, act)
		}
	}
}

// sweepShares forgets the tenants of the buckets that have refilled and gone.
func (p *partition) sweepShares(by bucket.Instant) {
	p.mu.Lock()
	defer p.mu.Unlock()
	p.shares.Sweep(by, func(key bucket.Key) bool {
		_, listed := p.table.Find(key)
		return listed || p.shard.Has(key)
	})
}

// FairAccounts returns how much of bucket.MaxAccounts the fair buckets here take.
func (o *Owner) FairAccounts() int { return o.accounts.Len() }
