package owner

import (
	"github.com/varco-limiter/varco/bucket"
	"github.com/varco-limiter/varco/consensus/state"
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

// sweepShares forgets the tenants of the buckets that have refilled and gone, or are no longer fair.
func (p *partition) sweepShares(v *state.View, by bucket.Instant) {
	p.mu.Lock()
	defer p.mu.Unlock()
	p.shares.Sweep(by, func(key bucket.Key) bool {
		l := v.Policies.Known(key.Limit)
		_, listed := p.table.Find(key)
		return l != nil && l.Fair && (listed || p.shard.Has(key))
	})
}

// FairTenants returns how many tenants owed or held something at each fair bucket's last check, by limit.
func (o *Owner) FairTenants() map[bucket.LimitID]int {
	tenants := map[bucket.LimitID]int{}
	for i := range o.partitions {
		p := &o.partitions[i]
		p.mu.Lock()
		p.shares.Count(tenants)
		p.mu.Unlock()
	}
	return tenants
}

// listedTenants is how many an inspection has.
const listedTenants = 100

// sharing returns how the bucket of a loaded cell is shared, or nil if it is not. named is the rule
// that the operator's attributes fit.
func (p *partition) sharing(c *bucket.Cell, named *bucket.Rule) *bucket.Sharing {
	if c.Rule == nil || !c.Rule.Limit.Fair {
		return nil
	}
	return new(p.shares.Sharing(c, named, listedTenants))
}
