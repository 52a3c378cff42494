package history

import "slices"

// SharesFairly is the part of the promise that fair limits add. The bounds on the total are those of any limit.
const SharesFairly Promise = "only a tenant that may be over its share is denied for it"

// Fair says how a limit is shared among tenants.
type Fair struct {
	// Heaviest is the largest weight of any tenant.
	Heaviest int64
}

// shareDenials checks the denials that were given as over a tenant's share. An owner may forget the
// shares at any time, so none is ever required.
func (v *verifier) shareDenials(l *ledger, calls []drawing, course rules) {
	q := v.inquiryInto(l, course)
	for i, r := range l.refusals {
		fault := ""
		switch {
		case !r.draw.OverShare:
		case l.limit.Fair == nil:
			fault = "the limit is not fair"
		case r.op.Degraded && !r.op.spansOwners():
			fault = "no owner decided it"
		case r.op.doubtful || v.Crowded:
		case !q.mayBeOverShare(r, calls, span{decidedSince(l.refusals[:i], r), r.op.Return}):
			fault = "the tenant had too little, or too much was left"
		}
		if fault != "" {
			v.broken(SharesFairly, l, r.op.Return, "%v for its share, though %s", r.op, fault)
			return
		}
	}
}

// company is what the earlier calls on a bucket say of one tenant's place there.
type company struct {
	// taken is all that the tenant may have taken, and largest the largest call of any.
	taken, largest amount
	// denied says that it may have been denied before.
	denied bool
	// rivals says that another tenant has called, or the same at another priority. outranked says that one was higher.
	rivals, outranked bool
}

func (q *inquiry) companyOf(r drawing, calls []drawing, s span) (c company) {
	own := map[*Op]bool{}
	for _, other := range calls {
		switch d := other.draw; {
		case other.op == r.op || other.op.Call > s.until:
			continue
		case d.Tenant == r.draw.Tenant && d.Priority == r.draw.Priority:
			own[other.op] = true
			// An attempt that was denied may have been followed by one that passed.
			c.denied = c.denied || other.op.Answer != Allowed || other.op.Degraded || other.op.Return > other.op.Call
		default:
			c.rivals, c.outranked = true, c.outranked || d.Priority > r.draw.Priority
		}
		c.largest = max(c.largest, units(other.draw.Units))
	}
	for _, e := range q.possible {
		if own[e.op] || e.op == r.op { // Its own first attempt may still hold units.
			c.taken += max(e.held, e.charged)
		}
	}
	return c
}

// mayBeOverShare reports whether any rule that r may have met in s could have kept what was left from it.
func (q *inquiry) mayBeOverShare(r drawing, calls []drawing, s span) bool {
	c, met := q.companyOf(r, calls, s), q.tenures.met(r.draw.Variant, s)
	_, need := met.costs().of(r.draw.Units)
	return slices.ContainsFunc(met, func(e tenure) bool {
		left := q.left(&e, r.op, s)
		switch after := left - need; {
		case e.unlimited, left >= e.capacity && !c.outranked: // Nothing is kept from a full bucket.
			return false
		case c.taken == 0 && !c.denied && !c.outranked && r.draw.Priority >= 0: // A newcomer gets whatever there is.
			return false
		case q.limit.Algorithm == Concurrency:
			return after <= c.slotsKept(e.capacity)
		case r.draw.Priority < 0:
			return true
		case !c.rivals:
			return after < e.capacity/5
		default:
			// A fifth may be kept for modest tenants, and room for one large call of each priority.
			free := after - e.capacity/5 - 2*c.largest
			return free/amount(q.limit.Fair.Heaviest) < min(c.taken, e.capacity-left)+need
		}
	})
}

// slotsKept returns the most slots that may be kept from a tenant.
func (c company) slotsKept(slots amount) amount {
	switch {
	case c.outranked:
		return max(slots/10, unit)
	case c.rivals:
		return max(slots/40, unit)
	}
	return (slots / 50).floor() - unit
}
