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
}

// Clone returns a copy of b that shares nothing with it.
func (b *Bucket) Clone() Bucket {
	return Bucket{
		Tally: Tally{Level: b.Level, Log: slices.Clone(b.Log)},
		Holds: slices.Clone(b.Holds), Credits: slices.Clone(b.Credits), Conduct: b.Conduct,
	}
}

// Advance brings b up to now, and makes it run at r's rate from there. A time
// before b's own counts as b's own.
func (b *Bucket) Advance(r *Rule, now Instant) {
	b.pass(r, now)
	if rate := r.rateFor(b.Rate); rate != b.Rate || !r.Limit.Algorithm.Refills() {
		b.Tally = r.counter().retune(b.Tally, r, rate)
	}
}

// rateFor keeps a bucket's rate under a rule that blocks, so that a block does
// not also stop the refill of what was used before it.
func (r *Rule) rateFor(current Rate) Rate {
	if r.counts() {
		return r.Rate
	}
	return current
}

// pass moves b to a later time. Each hold that runs out on the way is charged at
// its deadline.
func (b *Bucket) pass(r *Rule, to Instant) {
	if b.At == 0 {
		b.At, b.Rate = to, r.Rate
		b.Tally = r.counter().retune(b.Tally, r, r.Rate)
	}
	for len(b.Holds) > 0 && b.Holds[0].Deadline <= to {
		hold := b.Holds[0]
		b.elapse(r, hold.Deadline)
		b.Holds = b.Holds[1:]
		b.Charge(r, hold.Units)
	}
	b.elapse(r, to)
}

// elapse moves b to a later time, through each change of policy on the way.
func (b *Bucket) elapse(r *Rule, to Instant) {
	for len(b.Credits) > 0 && b.Credits[0].Expires <= max(to, b.At) {
		b.Credits = b.Credits[1:]
	}
	if to <= b.At {
		return
	}
	c := r.counter()
	eras := r.Limit.eras
	changed := len(eras) > 0 && eras[len(eras)-1].since.Add(eraGrace) > b.At
	if changed {
		for i, e := range eras {
			if !e.awaits(b) || e.since > to {
				continue
			}
			rate := e.rateFor(r.Limit.Algorithm, b.Rate)
			if i == len(eras)-1 {
				rate = r.rateFor(rate)
			}
			b.flow(r, max(e.since, b.At))
			b.Tally = c.retune(b.Tally, r, rate)
		}
	}
	if changed || b.paced(r) {
		b.flow(r, to)
		return
	}
	if r.Limit.Algorithm.Refills() && len(r.Limit.Schedule) == 0 {
		b.refill(to.Sub(b.At), to)
		return
	}
	b.Tally = c.elapse(b.Tally, r, to)
}

// Charge is the one place where units are spent: from the limit while it has
// some, then from credit, then into debt. A negative n refunds, up to full.
func (b *Bucket) Charge(r *Rule, n Units) {
	if n > 0 && len(b.Credits) > 0 {
		n -= b.spendCredit(n - min(n, max(b.free(r), 0)))
	}
	if r.Limit.Algorithm.Refills() {
		b.addTokens(n)
		return
	}
	b.Tally = r.counter().add(b.Tally, n)
}

// Reset forgets what was used, and what reputation was lost. Holds and credit stay:
// they belong to calls in progress, and to whoever paid.
func (b *Bucket) Reset(r *Rule) {
	b.Tally = r.counter().add(b.Tally, -maxDebt)
	b.Conduct.pardon(r.Limit.Reputation)
}

// Merge adds what another bucket of the same subject has used and holds. As in a
// charge, what the limit has no room for comes out of credit.
func (b *Bucket) Merge(r *Rule, other Bucket) {
	now := max(b.At, other.At)
	b.Advance(r, now)
	other.Advance(r, now)
	c := r.counter()
	b.Tally = c.merge(b.Tally, c.retune(other.Tally, r, b.Rate))
	if over := min(-b.free(r), other.Counted(r)); over > 0 && len(b.Credits) > 0 {
		spent := b.spendCredit(over)
		b.Tally = c.add(b.Tally, -spent)
	}
	for _, h := range other.Holds {
		if b.find(h.ID) < 0 {
			b.hold(h)
		}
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
	return len(b.Holds) == 0 && len(b.Credits) == 0 && b.Counted(r) == 0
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
	end := b.Tally
	if len(b.Holds) > 0 {
		ahead := b.Recorded()
		if n := len(ahead.Holds); n > 0 {
			ahead.pass(r, ahead.Holds[n-1].Deadline)
		}
		end = ahead.Tally
	}
	var full Instant
	if b.paced(r) {
		full = b.pacedUntil(end, r, 0)
	} else {
		full = r.counter().until(end, r, 0)
	}
	if full != Never {
		s.Reset = full.Sub(b.At)
	}
	return s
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
			var at Instant
			if ahead.paced(r) {
				at = ahead.pacedUntil(ahead.Tally, r, capacity-want)
			} else {
				at = r.counter().until(ahead.Tally, r, capacity-want)
			}
			if at < next {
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
