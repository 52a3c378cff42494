package bucket

import (
	"slices"
	"time"
)

// Bucket is one subject's state under one limit. Its zero value is full.
//
// Advance writes within none of its slices, so a copy of a stored bucket may be
// advanced, judged and thrown away. After any other change, the copy must
// replace the original.
type Bucket struct {
	Tally
	// Holds are ordered by deadline, and Credits by expiry.
	Holds   []Hold
	Credits []Credit
	// Conduct is zero but under a limit with a reputation.
	Conduct Conduct
	// Past is nil unless the subject's rule has changed, or it has had a charge with an ID.
	Past *Past
}

// Clone returns a copy of b that shares nothing with it.
func (b *Bucket) Clone() Bucket {
	return Bucket{
		Tally: Tally{Level: b.Level, Log: slices.Clone(b.Log)},
		Holds: slices.Clone(b.Holds), Credits: slices.Clone(b.Credits), Conduct: b.Conduct, Past: b.Past.clone(),
	}
}

// Advance brings b up to now by the rule that it was under, and puts it under r from there. A
// time before b's own counts as b's own.
func (b *Bucket) Advance(r *Rule, now Instant) {
	b.run(r, now)
	b.enter(r)
	b.forgetRule()
}

// pass is Advance that leaves b under the rule that it was under.
func (b *Bucket) pass(r *Rule, to Instant) {
	b.run(r, to)
	b.forgetRule()
}

// run moves b to a later time. Each hold that runs out on the way is charged at its deadline.
func (b *Bucket) run(r *Rule, to Instant) {
	if b.At == 0 {
		b.begin(r, to)
	}
	b.recallRule(r)
	rezoned := r.Limit.Algorithm.Aligned() && b.Under.Zone != r.Limit.zoneHash()
	if rezoned {
		b.leaveZone(r)
	}
	for len(b.Holds) > 0 && b.Holds[0].Deadline <= to {
		hold := b.Holds[0]
		b.elapse(r, hold.Deadline)
		b.Holds = b.Holds[1:]
		b.spend(r, hold.Units, b.leastRoom(r))
	}
	b.elapse(r, to)
	if rezoned {
		b.enterZone(r)
	}
}

// begin makes a bucket that nobody has touched a full one at some time. A loss can make that
// a time when its variant had another rate.
func (b *Bucket) begin(r *Rule, at Instant) {
	t := r.terms()
	if l := r.Limit; l.Algorithm.Refills() && len(l.erasAfter(at)) > 0 && !t.has(unnamed) {
		t = t.following(heirIn(l.rulesAt(at), t.Variant))
	}
	if r.Limit.format1.Load() {
		t.Flags |= inFormat1
	}
	b.At, b.Rate = at, t.rate
	b.Tally = r.retuned(b.Tally, t)
}

// elapse moves b to a later time, through each change of its rule on the way.
func (b *Bucket) elapse(r *Rule, to Instant) {
	for len(b.Credits) > 0 && b.Credits[0].Expires <= max(to, b.At) {
		b.Credits = b.Credits[1:]
	}
	eras := r.Limit.erasAfter(b.At)
	switch {
	case to <= b.At:
	case len(eras) > 0 || b.Past != nil || b.paced(r):
		b.enterEras(r, eras, to)
		b.lapseBy(r, to)
		b.flow(r, to)
	case r.Limit.Algorithm.Refills() && len(r.Limit.Schedule) == 0:
		b.refill(to.Sub(b.At), to)
	default:
		b.Tally = r.counter().elapse(b.Tally, r, to)
	}
}

// flow moves b to a later time under one rule.
func (b *Bucket) flow(r *Rule, to Instant) {
	switch {
	case to <= b.At:
	case b.Past != nil:
		b.flowWithPast(r, to)
	default:
		b.flowLevel(r, to)
	}
}

// Charge spends n units under r. A negative n refunds, up to full.
func (b *Bucket) Charge(r *Rule, n Units) {
	if len(b.Credits) == 0 {
		b.add(r, n)
		return
	}
	b.spend(r, n, b.roomUnder(r))
}

// spend takes n units from the limit while it has room, then from credit, then into debt.
func (b *Bucket) spend(r *Rule, n, room Units) {
	if n > 0 && len(b.Credits) > 0 {
		n -= b.spendCredit(n - min(n, max(room, 0)))
	}
	b.add(r, n)
}

// Reset forgets what was used, in every period, and what reputation was lost. Holds and credit
// stay: they belong to calls in progress, and to whoever paid.
func (b *Bucket) Reset(r *Rule) {
	b.add(r, -maxDebt)
	if b.Past != nil {
		b.edit().Dropped = Floor{}
		b.tidy()
	}
	b.Conduct.pardon(r.Limit.Reputation)
}

// Merge adds what another bucket of the same subject has used and holds. As in a
// charge, what the limit has no room for comes out of credit.
func (b *Bucket) Merge(r *Rule, other Bucket) {
	now := max(b.At, other.At)
	b.Advance(r, now)
	other.Advance(r, now)
	if other.Past != nil && other.Past.Whole {
		b.DropShared(r)
	}
	if b.NeedsFormat2() {
		b.mergePeriods(r, &other)
		b.mergeReceipts(&other)
	}
	c := r.counter()
	b.Tally = c.merge(b.Tally, c.retune(other.Tally, r, b.Rate))
	if over := min(-b.free(r), other.Counted(r)); over > 0 && len(b.Credits) > 0 {
		b.add(r, -b.spendCredit(over))
	}
	for _, h := range other.Holds {
		if b.find(h.ID) < 0 {
			b.hold(h)
		}
	}
	if len(other.Holds) > 0 {
		b.keepPeriodsForHolds(r)
	}
	b.mergeCredits(other.Credits)
}

// Counted returns how many units count against r, which in debt is more than its
// capacity.
func (b *Bucket) Counted(r *Rule) Units {
	if r.Limit.Algorithm.Refills() {
		return b.Used
	}
	return r.counter().used(b.Tally, r)
}

// Capacity returns r's capacity at b's time.
func (b *Bucket) Capacity(r *Rule) Units {
	capacity, _ := r.capacityAt(b.At)
	return capacity
}

// Full reports whether b is no different from a bucket that nobody has touched.
func (b *Bucket) Full(r *Rule) bool { return b.Conduct.At == 0 && b.Refilled(r) }

// Refilled reports whether b is full but for its conduct.
func (b *Bucket) Refilled(r *Rule) bool {
	return len(b.Holds) == 0 && len(b.Credits) == 0 && b.Counted(r) == 0 && (b.Past == nil || !b.Past.counts(r))
}

// free is what the limit itself has left, before holds; negative in debt.
func (b *Bucket) free(r *Rule) Units { return b.Capacity(r) - b.Counted(r) }

// Available returns how many units a check could take; negative in debt.
func (b *Bucket) Available(r *Rule) Units {
	free := b.free(r)
	if credit := b.credit(); credit > 0 {
		free = max(free, 0) + credit
	}
	return free - b.Held()
}

// Standing returns how b stands, if its holds are all used.
func (b *Bucket) Standing(r *Rule) Standing {
	s := Standing{Remaining: min(max(b.Available(r), 0), MaxUnits)}
	var full Instant
	if len(b.Holds) == 0 {
		full = b.until(r, 0)
	} else {
		ahead := b.Recorded()
		if n := len(ahead.Holds); n > 0 {
			ahead.pass(r, ahead.Holds[n-1].Deadline)
		}
		full = ahead.until(r, 0)
	}
	if full != Never {
		s.Reset = full.Sub(b.At)
	}
	return s
}

// until returns when the count that b is under first falls to most, if nothing is taken.
func (b *Bucket) until(r *Rule, most Units) Instant {
	switch {
	case b.Past != nil && b.Past.Excess.Used > 0:
		return b.untilWithExcess(r, most)
	case b.paced(r):
		return b.pacedUntil(r, most)
	}
	return r.counter().until(b.Tally, r, most)
}

// wait returns how long it is until need units are available, if all holds are
// used and nothing else is taken, and false if they never are.
func (b *Bucket) wait(r *Rule, need Units) (time.Duration, bool) {
	if need > r.peakCapacity()+b.credit() {
		return 0, false
	}
	ahead := b.Recorded()
	held := ahead.Held()
	for horizon := b.At.Add(scheduleHorizon); ; {
		capacity, next := r.capacityAt(ahead.At)
		if ahead.At > horizon {
			next = Never
		}
		if len(ahead.Holds) > 0 {
			next = min(next, ahead.Holds[0].Deadline)
		}
		if len(ahead.Credits) > 0 {
			next = min(next, ahead.Credits[0].Expires)
		}
		credit := ahead.credit()
		want := need + held - credit
		if credit > 0 && want <= 0 {
			return ahead.At.Sub(b.At), true
		}
		if want <= capacity {
			if at := ahead.until(r, capacity-want); at < next {
				return at.Sub(b.At), true
			}
		}
		if next == Never {
			return 0, false
		}
		before := ahead.Holds
		ahead.pass(r, next)
		for _, h := range before[:len(before)-len(ahead.Holds)] {
			held -= h.Units
		}
	}
}
