package owner

import (
	"cmp"

	"github.com/varco-limiter/varco/bucket"
	"github.com/varco-limiter/varco/bucket/usage"
	"github.com/varco-limiter/varco/consensus/state"
	"github.com/varco-limiter/varco/node/internal/clock"
	"github.com/varco-limiter/varco/node/internal/op"
)

// What an owner counts as usage, and when:
//
//	a check or a charge            as it is taken. If its answer is lost, its sender takes it off.
//	a check on several owners      when it is confirmed
//	a reservation or a block       as a hold, and then as its settlement
//	credit                         as the bucket's record shows it spent
//
// Denials, and all that a lease admits, are counted by the node that answers.

// billed reports whether any of w's limits has usage.
func (w *work) billed() bool {
	for i := range w.cells {
		if w.cells[i].Rule.Limit.KeepUsage > 0 {
			return true
		}
	}
	return false
}

// tab returns the tab of an op's draw, with its subject's values if the op has them.
func (w *work) tab(x *op.Op, i int) *usage.Tab {
	c, at := &w.cells[i], &w.places[i]
	if at.tab != nil {
		return at.tab
	}
	at.tab = at.partition.tabs.Of(c.Key())
	if !at.tab.Named() {
		w.values = x.AppendValuesOf(w.values[:0], i, c.Rule.Limit)
		at.tab.Name(w.values)
	}
	return at.tab
}

// usedAtOnce returns what a check adds to a cell's usage as it is taken. That does not go by the bucket:
// a shadow limit that is exhausted, an unlimited rule and a concurrency limit take nothing from theirs.
func usedAtOnce(x *op.Op, c *bucket.Cell, act *bucket.Act) bucket.Units {
	l := c.Rule.Limit
	if l.KeepUsage == 0 || !x.Passed && !l.ChargeAlways || x.Passed && (x.Tentative || act.Reserves(c)) {
		return 0
	}
	return c.Cost
}

// usageNeedsCommit reports whether what a check uses must be in the log before it is answered.
func usageNeedsCommit(x *op.Op, w *work, act *bucket.Act) bool {
	for i := range w.cells {
		c := &w.cells[i]
		if c.Rule.Limit.KeepUsage == 0 {
			continue
		}
		n := usedAtOnce(x, c, act)
		if x.Passed && act.Reserves(c) || n != 0 && w.tab(x, i).NeedsCommit(n, c.Rule.Limit.Allowance, w.places[i].partition.now) {
			return true
		}
	}
	return false
}

// applyAndBill is bucket.Apply for a check that has limits with usage. If there is a waiter, it waits
// for that usage too.
func (o *Owner) applyAndBill(x *op.Op, w *work, act *bucket.Act, wait *waiter) {
	for i := range w.cells {
		c, at := &w.cells[i], &w.places[i]
		var credits []bucket.Credit
		if !c.Rule.Bucketless() {
			credits = recordedCredits(&c.Bucket)
		}
		bucket.Apply(w.cells[i:i+1], x.Passed, act)
		if c.Rule.Limit.KeepUsage == 0 {
			continue
		}
		counts := usage.Counts{Used: usedAtOnce(x, c, act), FromCredit: spentSince(&c.Bucket, credits)}
		switch p := at.partition; {
		case x.Passed && act.Reserves(c):
			counts.Used = c.Cost
			p.noteHold(c.Key(), x.Hold, act.ReserveUntil)
			p.tabs.Note(w.tab(x, i), c.Rule, usage.Entry{Kind: usage.Held, At: p.now, Hold: x.Hold, Deadline: act.ReserveUntil, Counts: counts})
		case counts == usage.Counts{}:
			continue
		case x.Charge != 0:
			p.tabs.Note(w.tab(x, i), c.Rule, usage.Entry{Kind: usage.Charged, At: p.now, Charge: x.Charge, Counts: counts})
		default:
			p.tabs.Count(w.tab(x, i), c.Rule, p.now, counts)
		}
		o.logUsage(x, c, at, counts.Used, wait)
	}
}

// logUsage sees to it that n units, which were just counted, reach the log in time.
func (o *Owner) logUsage(x *op.Op, c *bucket.Cell, at *place, n bucket.Units, wait *waiter) {
	p := at.partition
	x.Billed = true
	if wait != nil {
		wait.add(&place{partition: p, key: c.Key()})
	}
	if wait != nil || at.tab.Answered(n, c.Rule.Limit.Allowance, p.now) || p.tabs.Size() >= entryBytes {
		p.tabs.MakeDue(at.tab)
		o.markBusy(p)
	}
}

// recordedCredits returns b's credit as its record shows it, where the checks that wait have spent theirs.
func recordedCredits(b *bucket.Bucket) []bucket.Credit {
	if len(b.Credits) == 0 {
		return nil
	}
	return b.PeekRecorded().Credits
}

// spentSince returns how much credit b has spent since recordedCredits returned some.
func spentSince(b *bucket.Bucket, credits []bucket.Credit) bucket.Units {
	if len(credits) == 0 {
		return 0
	}
	recorded := b.PeekRecorded()
	return recorded.CreditSpentSince(credits)
}

// unbillCredit takes off the credit of a check that has been given back.
func (o *Owner) unbillCredit(p *partition, key bucket.Key, b *bucket.Bucket, credits []bucket.Credit) {
	if spent := spentSince(b, credits); spent < 0 {
		if t := p.tabs.Find(key); t != nil {
			t.Correct(usage.Counts{FromCredit: spent})
			p.tabs.MakeDue(t)
			o.markBusy(p)
		}
	}
}

// billConfirmed counts a check on several owners, once all have agreed.
func (o *Owner) billConfirmed(x *op.Op, v *state.View, w *work, now clock.Reading) (wait *waiter) {
	x.Passed, x.Tentative = true, false
	for i := range w.cells {
		c := &w.cells[i]
		c.Rule = v.Overridden(c.Rule, c.Subject, now.Wall)
	}
	var plain bucket.Act
	if usageNeedsCommit(x, w, &plain) {
		if o.failing(now) {
			x.Outcome = op.NoOwner
			return nil
		}
		wait = &waiter{op: x}
	}
	for i := range w.cells {
		c, at := &w.cells[i], &w.places[i]
		if n := usedAtOnce(x, c, &plain); n > 0 {
			at.partition.tabs.Count(w.tab(x, i), c.Rule, at.partition.now, usage.Counts{Used: n})
			o.logUsage(x, c, at, n, wait)
		}
	}
	return wait
}

// billAmendment passes a settlement or an extension on to usage. The book has holds of its own, so it
// takes each settlement once, and also knows those of an unlimited rule.
func (o *Owner) billAmendment(p *partition, key bucket.Key, r *bucket.Rule, a bucket.Amendment) {
	if r.Limit.KeepUsage == 0 {
		return
	}
	if p.heldForUsage(key, a.Hold, a.At) {
		p.noteHold(key, a.Hold, a.Deadline)
	}
	p.tabs.Amend(p.tabs.Of(key), r, a)
	o.markBusy(p)
}

// billReported passes on the amendments in some reports. Their sender has done so too, but its region's
// book does not have the holds of a limit whose home is here.
func (o *Owner) billReported(p *partition, key bucket.Key, reports state.Reports, r *bucket.Rule) {
	for i := range reports {
		for _, a := range reports[i].Amendments {
			o.billAmendment(p, key, r, a)
		}
	}
}

// recordUnchanged makes a record due for a refund that changes only a bill, as under an unlimited rule.
// Its entry in the audit trail needs one to go with.
func (o *Owner) recordUnchanged(v *state.View, c *bucket.Cell, at *place) {
	p := at.partition
	rule := cmp.Or(c.Rule.Limit.Rules[0].Counting(v.Override(c.Key(), p.now)), forgotten)
	p.find(c.Key(), rule, nil, &p.spare, at)
	o.store(at, &p.spare, true)
	at.changes = true
}

// billCredit counts the credit that a settlement or a report has spent.
func (o *Owner) billCredit(p *partition, key bucket.Key, r *bucket.Rule, spent bucket.Units) {
	if spent > 0 && r.Limit.KeepUsage > 0 {
		t := p.tabs.Of(key)
		p.tabs.Count(t, r, p.now, usage.Counts{FromCredit: spent})
		p.tabs.MakeDue(t)
		o.markBusy(p)
	}
}

// creditsAt returns the credit that b has at a later time, if its limit has usage. What the holds that
// run out by then spend is no part of any use.
func creditsAt(b bucket.Bucket, r *bucket.Rule, now bucket.Instant) []bucket.Credit {
	if r.Limit.KeepUsage == 0 || len(b.Credits) == 0 {
		return nil
	}
	b = b.Clone()
	b.Advance(r, now)
	return recordedCredits(&b)
}

// creditsBefore is creditsAt for a bucket that has yet to get some reports.
func (p *partition) creditsBefore(reports state.Reports, key bucket.Key, r *bucket.Rule) []bucket.Credit {
	if r.Limit.KeepUsage == 0 {
		return nil
	}
	at := p.now
	for i := range reports {
		for _, a := range reports[i].Amendments {
			at = min(at, a.At) // Its hold may have run out since.
		}
	}
	p.find(key, r, nil, &p.spare, new(place))
	return creditsAt(p.spare, r, at)
}
