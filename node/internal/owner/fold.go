package owner

import (
	"github.com/varco-limiter/varco/bucket"
	"github.com/varco-limiter/varco/consensus/state"
)

// foldReports adds what other members did without this owner. A report stays in
// the replica until a record that includes it is committed, so each counts once
// whoever owns the partition by then.
func (o *Owner) foldReports(p *partition, v *state.View) {
	if !p.shard.HasReports() {
		p.folded = nil
		return
	}
	p.now = max(p.now, v.At)
	folded := map[bucket.Key]state.ReportID{}
	for key, id := range p.folded {
		if !v.Decides(key.Limit) {
			folded[key] = id // The record that is about to be flushed must still clear them.
		}
	}
	for key, reports := range p.shard.Reports(v.Decides) {
		last := &reports[len(reports)-1]
		if l, fresh := v.Policies.Known(key.Limit), reports.After(p.folded[key]); l != nil && len(fresh) > 0 {
			o.billReported(p, key, fresh, v.Overridden(l.Resolve(last.Rule), key.Subject, p.now))
			o.fold(p, key, fresh, l.Resolve(last.Rule).Counting(v.Override(key, p.now)))
			p.wake(key)
		}
		folded[key] = last.ID
	}
	p.folded = folded
}

// fold adds reports to a bucket. With no rule, its limit no longer counts anybody,
// and the record only clears them.
func (o *Owner) fold(p *partition, key bucket.Key, reports state.Reports, r *bucket.Rule) {
	c, at := bucket.Cell{Draw: bucket.Draw{Rule: r, Subject: key.Subject}}, place{}
	if r == nil {
		p.find(key, forgotten, nil, &c.Bucket, &at)
		o.store(&at, &c.Bucket, true)
		return
	}
	for i := range reports {
		for _, a := range reports[i].Amendments {
			o.amend(p, key.Overflow(), r, a)
		}
	}
	credits := p.creditsBefore(reports, key, r)
	o.load(p, &c, &at, reports, false)
	reports.Merge(&c.Bucket, r)
	o.billCredit(p, key, r, spentSince(&c.Bucket, credits))
	o.store(&at, &c.Bucket, true)
}
