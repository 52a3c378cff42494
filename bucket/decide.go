package bucket

import "time"

// Cell is a draw beside a working copy of its bucket, advanced to the time of
// the check. The cells of one check have different keys.
type Cell struct {
	Draw
	Bucket  Bucket
	Verdict Verdict
}

// Act says how a check that passes takes its units. Its zero value charges them at once.
type Act struct {
	Hold HoldID
	// TentativeUntil, if set, says that other owners may yet deny the check. Its
	// units are held until it is concluded, or until that time.
	TentativeUntil Instant
	// Pending says that the owner answers only after a commit, which may fail. Until then the units are held:
	// in the check's own hold if it is tentative, or else in one that all such checks share.
	Pending bool
	// ReserveUntil, if set, turns the draw into a hold until that time. That applies to limits with a unit or
	// slots (see Limit.Holds), and to every limit if Hold is a block's ID.
	ReserveUntil Instant
}

// Reserves reports whether a makes a reservation of c.
func (a *Act) Reserves(c *Cell) bool {
	return a.ReserveUntil != 0 && (c.Rule.Limit.Holds() || a.Hold.IsBlock())
}

// Pools reports whether a puts what c takes in the hold that waiting checks share.
// A refund cannot be held, and is made at once.
func (a *Act) Pools(c *Cell) bool {
	return a.Pending && a.TentativeUntil == 0 && !a.Reserves(c) && c.Cost > 0
}

// Bucketless reports whether r gives its verdict without looking at a bucket.
func (r *Rule) Bucketless() bool { return r.Unlimited || r.blocked }

// neverRefills reports whether r gives its burst once, as 0/s does.
func (r *Rule) neverRefills() bool { return r.Limit.Algorithm.Refills() && r.Rate.Count == 0 }

// Judge gives every cell its verdict, changing no bucket, and reports whether
// the check passes.
func Judge(cells []Cell) (passed bool) {
	passed = true
	for i := range cells {
		c := &cells[i]
		c.Judge()
		passed = passed && (c.Verdict.Reason == Fits || c.Rule.Limit.Shadow)
	}
	return passed
}

// Judge gives c its verdict.
func (c *Cell) Judge() {
	r, b, v := c.Rule, &c.Bucket, &c.Verdict
	if r.Bucketless() {
		*v = (Verdict{})
		if r.blocked {
			v.Reason, v.Subreason, v.Retry = TooLarge, Blocked, r.blockedFor
			v.Before = Standing{Reset: r.blockedFor, Next: r.blockedFor}
			v.After = v.Before
		}
		return
	}
	standing := b.Standing(r)
	*v = Verdict{Capacity: b.Capacity(r), Credit: min(b.credit(), MaxUnits), Window: r.window(), Before: standing, After: standing}
	need := c.Need
	if r.Capacity == 0 {
		need = max(need, 1) // A rule of zero denies even a check that draws nothing.
	}
	switch short := need - b.Available(r); {
	case len(b.Holds) >= MaxHolds:
		v.Reason, v.Retry, v.Held = Exhausted, b.Holds[0].Deadline.Sub(b.At), true
	case short > 0:
		wait, ever := b.wait(r, need)
		switch {
		case ever:
			v.Reason, v.Retry = Exhausted, max(wait, time.Nanosecond)
		case r.Capacity == 0, r.neverRefills() && need <= v.Capacity:
			v.Reason, v.Subreason = TooLarge, Spent
		default:
			v.Reason = TooLarge
		}
		v.Held, v.Contended = short <= b.Held(), short <= b.tentative()
	case r.Limit.Algorithm.Delays():
		v.Delay = standing.Reset
	}
	if b.Banned(r.Limit) {
		c.enforceBan()
	}
}

// Takes returns how many units c would take or hold, and whether it would change
// its bucket at all: a reservation of nothing still needs a hold to settle.
func (c *Cell) Takes(passed bool, act *Act) (n Units, changes bool) {
	l := c.Rule.Limit
	switch admitted := passed && c.Verdict.Reason == Fits; {
	case c.Rule.Bucketless(), !admitted && (!l.ChargeAlways || c.Bucket.Banned(l)):
		return 0, false
	case passed && act.Reserves(c):
		return c.Cost, true
	case l.Algorithm == Concurrency:
		return 0, false
	}
	return c.Cost, c.Cost != 0
}

// Apply takes the units of a check that was judged. A denied check takes none,
// except from limits that always charge and have not banned its subject.
func Apply(cells []Cell, passed bool, act *Act) {
	for i := range cells {
		c := &cells[i]
		n, changes := c.Takes(passed, act)
		if !changes {
			continue
		}
		r, b := c.Rule, &c.Bucket
		hold := Hold{ID: act.Hold, Units: n, Deadline: act.ReserveUntil, tentative: act.TentativeUntil != 0}
		if hold.tentative || act.Pending {
			hold.rule = r
		}
		switch {
		case !passed:
			b.Charge(r, n)
		case act.Reserves(c):
			b.hold(hold)
		case hold.tentative:
			hold.Deadline, hold.provisional = act.TentativeUntil, true
			b.hold(hold)
		case act.Pools(c):
			b.pool(r, n)
		default:
			b.Charge(r, n)
		}
		c.Verdict.After = b.Standing(r)
		if !passed {
			c.rejudge()
		}
	}
}

// rejudge corrects the retry time of a denied check that was charged all the same (ChargeAlways).
func (c *Cell) rejudge() {
	if wait, ever := c.Bucket.wait(c.Rule, c.Need); ever {
		c.Verdict.Retry = wait
	}
}

// Waive makes every cell pass whatever its bucket says. It is for a charge, which reports use that has
// already happened. A blocked subject has no bucket in its cell, so it is not counted.
func Waive(cells []Cell) {
	for i := range cells {
		v := &cells[i].Verdict
		*v = Verdict{Capacity: v.Capacity, Credit: v.Credit, Window: v.Window, Before: v.Before, After: v.After}
	}
}
