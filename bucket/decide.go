package bucket

import "time"

// Cell is a draw beside a working copy of its bucket, advanced to the time of
// the check. The cells of one check have different keys.
type Cell struct {
	Draw
	Bucket  Bucket
	Verdict Verdict
}

// Act says how a check that passes takes its units. Its zero value charges them.
type Act struct {
	Hold HoldID
	// TentativeUntil, if set, says that other owners may yet deny the check. Its
	// units are held until it is concluded, or until that time.
	TentativeUntil Instant
	// Pending says that the check waits for a commit, which may fail. Unless it is
	// tentative, its units are pooled until then.
	Pending bool
	// ReserveUntil, if set, makes a reservation of each limit that holds, or a block.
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
func (r *Rule) Bucketless() bool { return r.Unlimited || r.barred }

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
		if *v = (Verdict{}); r.barred {
			v.Reason = TooLarge
		}
		return
	}
	standing := b.Standing(r)
	*v = Verdict{Capacity: b.Capacity(r), Window: r.window(), Before: standing, After: standing}
	need := c.Need
	if r.Capacity == 0 {
		need = max(need, 1) // a block also stops a check that draws nothing
	}
	switch short := need - b.Available(r); {
	case len(b.Holds) >= MaxHolds:
		v.Reason, v.Retry, v.Held = Exhausted, b.Holds[0].Deadline.Sub(b.At), true
	case short > 0:
		wait, ever := b.wait(r, need)
		if v.Reason = TooLarge; ever {
			v.Reason, v.Retry = Exhausted, max(wait, time.Nanosecond)
		}
		v.Held, v.Contended = short <= b.Held(), short <= b.tentative()
	case r.Limit.Algorithm.Delays():
		v.Delay = standing.Reset
	}
}

// Takes returns how many units c would take or hold, and whether it would change
// its bucket at all: a reservation of nothing still needs a hold to settle.
func (c *Cell) Takes(passed bool, act *Act) (n Units, changes bool) {
	l := c.Rule.Limit
	switch admitted := passed && c.Verdict.Reason == Fits; {
	case c.Rule.Bucketless(), !admitted && !l.ChargeAlways:
		return 0, false
	case passed && act.Reserves(c):
		return c.Cost, true
	case l.Algorithm == Concurrency:
		return 0, false
	}
	return c.Cost, c.Cost != 0
}

// Apply takes the units of a check that was judged. A denied check takes none,
// except from limits that always charge.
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
			hold.Deadline, hold.short = act.TentativeUntil, true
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

// rejudge moves the retry time of a denied check past its own charge.
func (c *Cell) rejudge() {
	if wait, ever := c.Bucket.wait(c.Rule, c.Need); ever {
		c.Verdict.Retry = wait
	}
}

// Waive lets every cell pass whatever its bucket says: usage after the fact. A
// subject that is blocked is not counted.
func Waive(cells []Cell) {
	for i := range cells {
		v := &cells[i].Verdict
		*v = Verdict{Capacity: v.Capacity, Window: v.Window, Before: v.Before, After: v.After}
	}
}
