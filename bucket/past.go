package bucket

import (
	"slices"
	"time"
)

// Past is what a bucket must remember beyond its one count. Few buckets have any.
//
// Copies of a bucket share one Past, so code that changes it must first call Bucket.editPast.
type Past struct {
	// Periods has the counts of the other periods that the subject has met, and Current the
	// notes on the one that it is under.
	Periods []Period
	Current PeriodNotes
	// Dropped stands for the counts that Periods had no room for.
	Dropped Floor
	// Excess is the part of a token bucket's Used that drains at an earlier rule's rate.
	Excess Level
	// Debt is the part of a token bucket's Used that was past the burst of an earlier, smaller rule. It
	// is the last to drain, and never becomes an excess.
	Debt Units
	// OverrideEnds is when the override that the bucket runs by ends, or zero.
	OverrideEnds Instant
	// Forgiven is when the bucket was last reset, if the charge for a lost owner still counted then.
	Forgiven Instant
	// Charges has the charges with an ID that a retry must still find, oldest first.
	Charges []Receipt
	// Ban is the latest, while it is remembered. Unproven is the most of a token bucket's Used that
	// was charged for lost owners, and is kept only under a limit with bans.
	Ban      Ban
	Unproven Units
	// Whole says that the bucket includes all that the regions shared. See Bucket.MarkShared.
	Whole bool
	// SharedHolds names the holds that the old home's bucket has too.
	SharedHolds []HoldID
}

// editPast gives b its own copy of its Past, and returns it. If the edit may leave it empty, call
// dropEmptyPast afterwards.
func (b *Bucket) editPast() *Past {
	own := new(Past)
	if b.Past != nil {
		*own = *b.Past
		own.Periods = slices.Clone(own.Periods)
	}
	b.Past = own
	return own
}

// dropEmptyPast drops a Past that has nothing left, which returns b to the fast path.
func (b *Bucket) dropEmptyPast() {
	p := b.Past
	if p != nil && len(p.Periods)+len(p.Charges)+len(p.SharedHolds) == 0 && p.Current == (PeriodNotes{}) && p.Dropped == (Floor{}) &&
		p.Excess.Used == 0 && p.Debt == 0 && p.OverrideEnds == 0 && p.Forgiven == 0 && !p.Whole && p.Ban.Count == 0 && p.Unproven == 0 {
		b.Past = nil
	}
}

// clone returns a copy of p that shares no list with it.
func (p *Past) clone() *Past {
	if p == nil || len(p.Periods)+len(p.Charges)+len(p.SharedHolds) == 0 {
		return p
	}
	own := *p
	own.Periods, own.Charges, own.SharedHolds = slices.Clone(p.Periods), slices.Clone(p.Charges), slices.Clone(p.SharedHolds)
	for i := range own.Periods {
		own.Periods[i].Log = slices.Clone(own.Periods[i].Log)
	}
	return &own
}

// counts reports whether p has anything that a bucket must be kept for.
func (p *Past) counts(r *Rule) bool {
	return p.Dropped.Units > 0 || len(p.Charges) > 0 || p.Ban.Count > 0 ||
		slices.ContainsFunc(p.Periods, func(period Period) bool { return r.counter().used(period.Tally, r) > 0 })
}

// elapseWithPast is elapseUnderOneRule for a bucket that has a Past.
func (b *Bucket) elapseWithPast(r *Rule, to Instant) {
	p, before := b.Past, b.Counted(r)
	if p.Excess.Used > 0 {
		b.drainExcess(r, to)
	}
	b.elapseCount(r, to)
	if p.Current.Shared > 0 {
		b.editPast().Current.fade(before - b.Counted(r))
	}
	if len(p.Periods) > 0 || p.Dropped.Units > 0 {
		b.elapsePeriods(r)
	}
	b.payOffDebt()
	b.expireReceipts()
	b.fadeBan()
	b.dropEmptyPast()
}

// add charges n units to every count that b keeps, or refunds them.
func (b *Bucket) add(r *Rule, n Units) {
	if r.Limit.Algorithm.Refills() {
		b.addTokens(n)
	} else {
		b.Tally = r.counter().add(b.Tally, n)
	}
	if b.Past == nil || n >= 0 && len(b.Past.Periods) == 0 {
		return
	}
	p, c := b.editPast(), r.counter()
	for i := range p.Periods {
		period := &p.Periods[i]
		period.Tally = c.add(period.Tally, n)
		period.Shared = min(period.Shared, c.used(period.Tally, r))
	}
	p.Current.Shared = min(p.Current.Shared, b.Counted(r))
	p.Excess.addTokens(min(n, 0))
	b.payOffDebt()
	b.dropEmptyPast()
}

// Shift moves every time in b later. A member calls it on its leases when it finds that its clock was
// behind, since the jump forward would otherwise refill them.
func (b *Bucket) Shift(l *Limit, later time.Duration) {
	by := Instant(later)
	var r Rule
	l.Resting(b, nil, &r)
	*b = b.Clone()
	b.Tally = r.shifted(b.Tally, by)
	for i := range b.Holds {
		b.Holds[i].Deadline += by
	}
	if b.Past == nil {
		return
	}
	p := b.editPast()
	for i := range p.Periods {
		period := &p.Periods[i]
		period.Tally = r.shifted(period.Tally, by)
		period.Until = max(period.Until+by, r.counter().until(period.Tally, &r, 0))
	}
	if p.Dropped.Units > 0 {
		p.Dropped.Until += by
	}
}

func (r *Rule) shifted(t Tally, by Instant) Tally {
	if t.At == 0 {
		return t
	}
	t.At += by
	return r.counter().shift(t, r, by)
}
