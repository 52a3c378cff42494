package bucket

import (
	"slices"
	"time"
)

// Bucket is one subject's state under one limit. Its zero value is full.
//
// A plain copy of a Bucket shares its slices. Advance never writes into those, so a caller may copy a
// stored bucket, advance it, judge it and throw it away. Any other method may write into them, so after
// one the caller must store the copy in the original's place, or have used Clone.
type Bucket struct {
	Tally
	// Holds are ordered by deadline, and Credits by expiry.
	Holds   []Hold
	Credits []Credit
	// Conduct is zero but under a limit with a reputation.
	Conduct Conduct
	// Past is nil unless the subject's rule has changed, or it has had a ban or a charge with an ID.
	Past *Past
}

// Clone returns a copy of b that shares nothing with it.
func (b *Bucket) Clone() Bucket {
	return Bucket{
		Tally: Tally{Level: b.Level, Log: slices.Clone(b.Log)},
		Holds: slices.Clone(b.Holds), Credits: slices.Clone(b.Credits), Conduct: b.Conduct, Past: b.Past.clone(),
	}
}

// Advance brings b up to now by the rule that it was last under, and then puts it under r. If b was last
// under 1/s and r is 100/s, the time since refills at 1/s. A time before b's own counts as b's own.
func (b *Bucket) Advance(r *Rule, now Instant) {
	b.catchUp(r, now)
	b.switchTo(r)
	b.dropMarkInFormat1()
}

// advanceKeepingRule is Advance without the change of rule. It is for events that are not checks, such as
// a settlement or a loss, which say nothing about which rule the subject is under now.
func (b *Bucket) advanceKeepingRule(r *Rule, to Instant) {
	b.catchUp(r, to)
	b.dropMarkInFormat1()
}

// catchUp moves b to a later time. Each hold that runs out on the way is charged at its deadline.
func (b *Bucket) catchUp(r *Rule, to Instant) {
	if b.At == 0 {
		b.begin(r, to)
	}
	b.addMark(r)
	rezoned := r.Limit.Algorithm.Aligned() && b.Under.Zone != r.Limit.zoneHash()
	if rezoned {
		b.leaveZone(r)
	}
	for len(b.Holds) > 0 && b.Holds[0].Deadline <= to {
		hold := b.Holds[0]
		b.elapse(r, hold.Deadline)
		b.Holds = b.Holds[1:]
		var room Units
		if len(b.Credits) > 0 { // Room only says when credit is spent, and takes longer to find than all the rest.
			room = b.leastRoom(r)
		}
		b.chargeHold(r, hold, hold.Units, room)
	}
	b.elapse(r, to)
	if rezoned {
		b.enterZone(r)
	}
}

// begin makes a bucket that nobody has touched a full one at some time. That time may be in the past, when
// a loss is being charged, so it gets the rate that its variant had then.
func (b *Bucket) begin(r *Rule, at Instant) {
	t := r.params()
	if l := r.Limit; l.Algorithm.Refills() && len(l.changesAfter(at)) > 0 && !t.has(notInPolicy) {
		t = t.updatedTo(variantIn(l.rulesAt(at), t.Variant))
	}
	if r.Limit.format1.Load() {
		t.Flags |= inFormat1
	}
	b.At, b.Rate = at, t.rate
	b.Tally = r.retuned(b.Tally, t)
}

// elapse moves b to a later time, through each change of policy and each end of an override on the way.
// The last two cases are shortcuts for a bucket that has neither.
func (b *Bucket) elapse(r *Rule, to Instant) {
	for len(b.Credits) > 0 && b.Credits[0].Expires <= max(to, b.At) {
		b.Credits = b.Credits[1:]
	}
	changes := r.Limit.changesAfter(b.At)
	switch {
	case to <= b.At:
	case len(changes) > 0 || b.Past != nil || b.paced(r):
		b.applyChanges(r, changes, to)
		b.endOverrideBy(r, to)
		b.elapseUnderOneRule(r, to)
	case r.Limit.Algorithm.Refills() && len(r.Limit.Schedule) == 0:
		b.refill(to.Sub(b.At), to)
	default:
		b.Tally = r.counter().elapse(b.Tally, r, to)
	}
}

// elapseUnderOneRule moves b to a later time, up to which its rule does not change.
func (b *Bucket) elapseUnderOneRule(r *Rule, to Instant) {
	switch {
	case to <= b.At:
	case b.Past != nil:
		b.elapseWithPast(r, to)
	default:
		b.elapseCount(r, to)
	}
}

// Charge spends n units under r: from the limit while it has room, then from credit, then into debt. A
// negative n refunds, up to full.
func (b *Bucket) Charge(r *Rule, n Units) {
	if len(b.Credits) == 0 {
		b.add(r, n)
		return
	}
	b.spend(r, n, b.roomUnder(r))
}

// spend is Charge for a caller that has worked out how much room the limit has.
func (b *Bucket) spend(r *Rule, n, room Units) {
	if n > 0 && len(b.Credits) > 0 {
		n -= b.spendCredit(n - min(n, max(room, 0)))
	}
	b.add(r, n)
}

// Reset forgets what was used, in every period, what reputation was lost, and any ban. Holds and credit
// stay: they belong to calls in progress, and to whoever paid.
func (b *Bucket) Reset(r *Rule) {
	b.add(r, -maxDebt)
	if b.Past != nil {
		p := b.editPast()
		p.Dropped, p.Ban, p.Unproven = Floor{}, Ban{}, 0
		b.dropEmptyPast()
	}
	b.Conduct.forgive(r.Limit.Reputation)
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
		b.mergeBan(r.Limit, &other)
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

// Refilled is Full, except that b may still have a reputation to remember.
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

// Standing returns what b has left, when it has more and when it is full again, assuming that every hold is charged.
func (b *Bucket) Standing(r *Rule) Standing {
	s := Standing{Remaining: min(max(b.Available(r), 0), MaxUnits)}
	var full Instant
	if len(b.Holds) == 0 {
		full = b.until(r, 0)
	} else {
		ahead := b.PeekRecorded()
		ahead.Holds = ahead.decisiveHolds(r)
		if n := len(ahead.Holds); n > 0 {
			ahead.advanceKeepingRule(r, ahead.Holds[n-1].Deadline)
		}
		full = ahead.until(r, 0)
	}
	if full != Never {
		s.Reset = full.Sub(b.At)
	}
	s.Next = b.next(r, s)
	return s
}

// comesBackApart reports whether each of b's units comes back at a time that no other unit, and
// no credit or change of rule, has a part in.
func (b *Bucket) comesBackApart(r *Rule) bool {
	return algorithms[r.Limit.Algorithm].apart && len(b.Credits) == 0 && b.Past == nil && len(r.Limit.changesAfter(b.At)) == 0
}

// decisiveHolds returns the holds that bear on when b is full again. Where each unit comes back by
// itself, that is the last to be charged, so a check need not step through thousands before it.
func (b *Bucket) decisiveHolds(r *Rule) []Hold {
	if !b.comesBackApart(r) {
		return b.Holds
	}
	last := len(b.Holds) - 1
	for last > 0 && b.Holds[last].Units <= 0 {
		last--
	}
	return b.Holds[max(last, 0):]
}

// next returns the time until b has one more unit than in a standing, or is full.
func (b *Bucket) next(r *Rule, s Standing) time.Duration {
	lacking := r.Capacity - s.Remaining
	switch plain := len(b.Holds) == 0 && len(b.Credits) == 0 && len(r.Limit.Schedule) == 0; {
	case s.Reset == 0, plain && lacking <= 1:
		return s.Reset
	case plain: // Every check comes here, so it is spared the search below.
		return min(b.until(r, lacking-1).Sub(b.At), s.Reset)
	}
	if wait, ever := b.wait(r, s.Remaining+1); ever {
		return min(wait, s.Reset)
	}
	return s.Reset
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

// wait returns how long it is until need units are available, if all holds are charged and nothing else is
// taken, and false if they never are. It steps a copy of b from one event to the next: a hold that ends,
// credit that expires, or a schedule that changes the capacity.
func (b *Bucket) wait(r *Rule, need Units) (time.Duration, bool) {
	if need > r.peakCapacity()+b.credit() {
		return 0, false
	}
	ahead := b.PeekRecorded()
	held := ahead.Held()
	// Then a hold that ends only moves its units to the end of the log, and delays none that are in it.
	inOrder := ahead.comesBackApart(r) && len(r.Limit.Schedule) == 0 && len(ahead.Log)+len(ahead.Holds) <= MaxLogEntries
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
			if at := ahead.until(r, capacity-want); at < next || inOrder && at != Never {
				return at.Sub(b.At), true
			}
		}
		if next == Never {
			return 0, false
		}
		before := ahead.Holds
		ahead.advanceKeepingRule(r, next)
		for _, h := range before[:len(before)-len(ahead.Holds)] {
			held -= h.Units
		}
	}
}
