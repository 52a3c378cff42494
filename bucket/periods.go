package bucket

import (
	"cmp"
	"iter"
	"slices"
	"time"
)

// The three window algorithms keep one count for each period that a subject meets, so that the
// checks admitted under a rule never exceed it, whatever other rules came between:
//
//  1. Every unit is added to every count that the bucket has.
//  2. A count is kept for as long as anything that was admitted under its own rule is in it.
//     If it must go sooner, it becomes a Floor under every count that starts meanwhile.
//  3. A count that starts is a copy of an earlier rule's, so what was used stays used. It also
//     includes the losses that fall in it, for units that an owner admitted under it and never
//     logged.

// MaxPeriods is how many counts a bucket keeps. Rules with one period and billing day share one.
const MaxPeriods = 4

// Period is the count of a rule that the bucket is not under just now.
type Period struct {
	Tally
	PeriodNotes
	// Until is when the last unit that was admitted under that rule stops counting.
	Until Instant
}

// PeriodNotes are kept for each count: the current one, and each Period.
type PeriodNotes struct {
	// Started says that the count began as a copy, and has yet to include the losses.
	Started bool
	// Shared is how many of its oldest units other regions have too. See Bucket.MarkShared.
	Shared Units
}

// Floor stands in for counts that a bucket had to drop. Until they would have run out, every new count
// starts with at least Units, in case it is for one of their rules.
type Floor struct {
	Units Units
	Until Instant
}

func (f *Floor) raise(units Units, until Instant) {
	if units > 0 {
		f.Units, f.Until = max(f.Units, units), max(f.Until, until)
	}
}

// sameWindows reports whether two rules' windows have the same edges.
func (t *params) sameWindows(other params) bool {
	return t.rate.Period == other.rate.Period && (t.rate.Period != Month || max(t.StartsOn, 1) == max(other.StartsOn, 1))
}

func (p *Past) find(wanted params) int {
	return slices.IndexFunc(p.Periods, func(period Period) bool { return wanted.sameWindows(period.params()) })
}

// changePeriod sets b's current count aside, and makes the count of next's period the current one.
func (b *Bucket) changePeriod(r *Rule, next params) {
	p := b.editPast()
	old := Period{Tally: b.Tally, PeriodNotes: p.Current, Until: b.countsUntil(r, b.Tally)}
	var current Period
	if i := p.find(next); i >= 0 {
		current = p.Periods[i]
		p.Periods = slices.Delete(p.Periods, i, i+1)
	} else {
		current = b.startPeriod(r, next)
	}
	b.Tally, p.Current = r.retuned(current.Tally, next), current.PeriodNotes
	p.Periods = append(p.Periods, old)
	b.trimPeriods(r)
}

// startPeriod returns a new count. It is a copy of the one that b is under, or of a higher one that is set
// aside and is for no longer a period. Otherwise a second under a rule of 1/s, between two monthly rules
// with different billing days, would give the month back.
func (b *Bucket) startPeriod(r *Rule, next params) Period {
	c, source := r.counter(), Period{Tally: b.Tally, PeriodNotes: b.Past.Current}
	for _, kept := range b.Past.Periods {
		if kept.Rate.Period <= next.rate.Period && c.used(kept.Tally, r) > c.used(source.Tally, r) {
			source = kept
		}
	}
	t := source.Tally
	t.Log = slices.Clip(t.Log) // The two logs grow apart.
	t = r.retuned(t, next)
	expired := c.used(source.Tally, r) - c.used(t, r)
	notes := PeriodNotes{Started: true, Shared: source.Shared}
	notes.fade(expired)
	return Period{Tally: r.atLeast(t, b.Past.Dropped), PeriodNotes: notes, Until: b.At}
}

// atLeast returns t with no fewer units than a floor has.
func (r *Rule) atLeast(t Tally, f Floor) Tally {
	if f.Until <= t.At {
		return t
	}
	c, lasting := r.counter(), t
	if len(t.Log) > 0 {
		// Entries that run out sooner than the floor's would are no stand-in for them.
		lasting = c.elapse(t, r, min(f.Until, t.At.Add(t.Rate.Period))-1)
	}
	return c.add(t, max(f.Units-c.used(lasting, r), 0))
}

// maxCommitWait is longer than any check waits for a commit.
const maxCommitWait = 3 * time.Second

// countsUntil returns when t has run out, with whatever b's holds may yet add to it.
func (b *Bucket) countsUntil(r *Rule, t Tally) Instant {
	c, charged := r.counter(), Instant(0)
	for _, h := range b.Holds {
		if h.Deadline == Never {
			charged = max(charged, b.At.Add(maxCommitWait))
		} else {
			charged = max(charged, h.Deadline)
		}
	}
	if charged > t.At {
		t.Log = slices.Clip(t.Log)
		t = c.add(c.elapse(t, r, charged), 1)
	}
	return c.until(t, r, 0)
}

// keepPeriodsForHolds keeps the counts that are set aside until b's holds have been charged and have run
// out. Call it when a deadline moves: a hold does not say under which period's rule it was granted.
func (b *Bucket) keepPeriodsForHolds(r *Rule) {
	if b.Past == nil {
		return
	}
	for i := range b.editPast().Periods {
		if period := &b.Past.Periods[i]; period.Until > b.At {
			period.Until = max(period.Until, b.countsUntil(r, period.Tally))
		}
	}
}

// elapsePeriods brings the counts that are set aside up to b's time.
func (b *Bucket) elapsePeriods(r *Rule) {
	p, c := b.editPast(), r.counter()
	for i := range p.Periods {
		period := &p.Periods[i]
		before := c.used(period.Tally, r)
		period.Tally = c.elapse(period.Tally, r, b.At)
		period.fade(before - c.used(period.Tally, r))
	}
	if p.Dropped.Until <= b.At {
		p.Dropped = Floor{}
	}
	b.trimPeriods(r)
}

// trimPeriods drops the counts that b no longer needs, or has no room for. The caller has called editPast.
//
// A count of a shorter period than the current one stays while there is room, even when it has run out.
// Take 3/hour with a variant of 1/s. If the second's count were dropped, the next one would start as a
// copy of the hour's, and deny a check that fits. Keeping it costs nothing, since the hour's count keeps
// the bucket alive anyway.
func (b *Bucket) trimPeriods(r *Rule) {
	p := b.Past
	p.Periods = slices.DeleteFunc(p.Periods, func(period Period) bool {
		return period.Until <= b.At && period.Rate.Period >= b.Rate.Period
	})
	for len(p.Periods) >= MaxPeriods {
		slices.SortStableFunc(p.Periods, func(x, y Period) int { return cmp.Compare(y.Until, x.Until) })
		last := len(p.Periods) - 1
		if soonest := &p.Periods[last]; soonest.Until > b.At {
			p.Dropped.raise(r.counter().used(soonest.Tally, r), soonest.Until)
		}
		p.Periods = p.Periods[:last]
	}
}

// leaveZone turns b's counts into a floor, once its limit has another time zone. Their windows' edges were
// in the old zone, which b knows only by a hash. The floor keeps what was used in case of a rollback.
func (b *Bucket) leaveZone(r *Rule) {
	p := b.editPast()
	for _, period := range append(p.Periods, Period{Tally: b.Tally}) {
		units, until := r.counter().used(period.Tally, r), r.counter().until(period.Tally, r, 0)
		if r.Limit.Algorithm == SlidingWindow { // It finds its edges from the zone, and so must assume the worst.
			units, until = period.Used.plus(Units(period.Rest)), period.At.Add(2*period.Rate.Period)
		}
		p.Dropped.raise(units, until)
	}
	p.Periods, p.Current.Started, b.Under.Zone = nil, true, r.Limit.zoneHash()
}

// enterZone follows leaveZone, once b has been brought up to date.
func (b *Bucket) enterZone(r *Rule) {
	b.Tally = r.retuned(b.Tally, b.params())
	if b.Past != nil {
		b.Tally = r.atLeast(b.Tally, b.Past.Dropped)
	}
}

// Started reports whether b has started a count that has yet to be given to CoverLosses.
func (b *Bucket) Started() bool { return b.Past != nil && b.Past.Current.Started }

// CoverLosses raises a count that b has just started to what the limit's losses, oldest first, come to in
// its window. The count began as a copy of another period's, where they may have run out: a loss of five
// minutes ago is gone from a count of 20/s, and still counts under 20/hour. b has been advanced under r.
func (b *Bucket) CoverLosses(r *Rule, losses iter.Seq[Loss]) {
	c := r.counter()
	var lost Tally
	for loss := range losses {
		at := min(loss.At, b.At)
		if lost.At == 0 {
			lost = r.retuned(Tally{Level: Level{At: at, Rate: b.Rate}}, b.params())
		}
		lost = r.lose(c.elapse(lost, r, max(at, lost.At)), loss.Allowance, r.Limit.largest(r.peakCapacity()))
	}
	if lost.At != 0 {
		lost = c.elapse(lost, r, b.At)
		b.Tally = r.atLeast(b.Tally, Floor{Units: c.used(lost, r), Until: c.until(lost, r, 0)})
	}
	b.editPast().Current.Started = false
	b.dropEmptyPast()
}

// mergePeriods adds another bucket's units to the counts that b has set aside, and takes over
// those that only the other has. Both are under r, at one time.
func (b *Bucket) mergePeriods(r *Rule, other *Bucket) {
	theirs, c := cmp.Or(other.Past, &Past{}), r.counter()
	if len(theirs.Periods) == 0 && theirs.Dropped.Units == 0 && (b.Past == nil || len(b.Past.Periods) == 0) {
		return
	}
	p := b.editPast()
	for _, period := range theirs.Periods {
		if p.find(period.params()) < 0 {
			p.Periods = append(p.Periods, b.startPeriod(r, period.params()))
		}
	}
	for i := range p.Periods {
		own := &p.Periods[i]
		if k := theirs.find(own.params()); k >= 0 {
			own.Tally = c.merge(own.Tally, theirs.Periods[k].Tally)
			own.Until = max(own.Until, theirs.Periods[k].Until)
		} else {
			own.Tally = c.merge(own.Tally, r.retuned(other.Tally, own.params()))
		}
	}
	if theirs.Dropped.Units > 0 {
		p.Dropped = Floor{Units: p.Dropped.Units.plus(theirs.Dropped.Units), Until: max(p.Dropped.Until, theirs.Dropped.Until)}
	}
	b.trimPeriods(r)
}

// roomUnder returns what the limit has left under r, which need not be the rule that b is
// under: a reservation is settled under the one that granted it.
func (b *Bucket) roomUnder(r *Rule) Units {
	if b.Past != nil {
		if i := b.Past.find(r.params()); i >= 0 {
			return b.Capacity(r) - r.counter().used(b.Past.Periods[i].Tally, r)
		}
	}
	return b.free(r)
}

// leastRoom returns what the limit has left under the tightest rule that may have granted one
// of b's holds. A hold that runs out does not say which did.
func (b *Bucket) leastRoom(r *Rule) Units {
	room := func(t Tally) Units {
		rule := Rule{Limit: r.Limit, Capacity: t.Under.Capacity}
		return b.Capacity(&rule) - r.counter().used(t, r)
	}
	least := b.free(r)
	if t := b.params(); t.counts() && !t.has(notInPolicy) {
		least = room(b.Tally)
	}
	for i := 0; b.Past != nil && i < len(b.Past.Periods); i++ {
		if period := &b.Past.Periods[i]; period.Until > b.At {
			least = min(least, room(period.Tally))
		}
	}
	return least
}
