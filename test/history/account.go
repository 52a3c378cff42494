package history

import (
	"slices"
	"time"
)

// bounds is the least and the most that something can be.
type bounds struct{ least, most amount }

// posting is what one call adds to a column of a bill, at some time in its span.
type posting struct {
	op *Op
	span
	// bounds hold once the span is over, and passing within it.
	bounds
	passing bounds
	// met has the numbers that it may have been counted under.
	met tenures
}

type column []posting

// account is what the calls on one bucket prove of its usage. Unlike a ledger, it has nothing that
// refills, and nothing for a loss.
type account struct {
	*ledger
	used, unconfirmed, denied column
}

func (v *verifier) newAccount(l *ledger, calls []drawing) *account {
	a := &account{ledger: l}
	for _, c := range v.onceEach(l.limit, calls) {
		o, d := c.op, c.draw
		if o.Verb == Check || o.Verb == Reserve {
			v.postDenial(a, o, d)
		}
		switch holds := l.limit.HasUnit || l.limit.Algorithm == Concurrency; {
		case o.Verb == Reserve && holds:
			v.postHold(a, o, d)
		case o.Verb == Check, o.Verb == Reserve, o.Verb == Charge:
			v.postUse(a, o, d)
		}
	}
	for i := range v.overtaken {
		o := &v.overtaken[i]
		if slices.ContainsFunc(o.Draws, func(d Draw) bool { return d.Denied && d.Limit == l.limit.Name && d.Subject == l.subject }) {
			a.denied = append(a.denied, posting{op: o, span: o.span(), bounds: bounds{0, unit}, passing: bounds{0, unit}})
		}
	}
	return a
}

// postedBy returns when all that was counted by a time is in the log, if it ever gets there.
func (t *timeline) postedBy(from, counted time.Duration) time.Duration {
	s := span{from, counted + unloggedFor + t.Lag}
	if trouble, found := t.trouble(s); found {
		return max(s.until, trouble.until)
	}
	return s.until
}

// unreported reports whether o's node may have ended before the log had what only that node knew of o.
// One that stops as planned waits for that, unless its region is in trouble.
func (v *verifier) unreported(o *Op) bool {
	s := span{o.Call, v.postedBy(o.Call, o.Return)}
	_, troubled := v.regional.trouble(s)
	return o.doubtful || v.happened(o.Node, s, Crash) || troubled && v.happened(o.Node, s, Stop)
}

// inFlight reports whether o may have reached an owner whose answer never came back.
func (t *timeline) inFlight(o *Op) bool {
	_, troubled := t.trouble(o.span())
	took := o.Return - o.Call
	return !o.Shed && (o.doubtful || troubled && (o.Answer == Failed || o.Degraded && took >= t.Transit || took > t.Prompt))
}

func (v *verifier) postDenial(a *account, o *Op, d Draw) {
	if !d.Denied && o.Answer != Failed {
		return
	}
	p := posting{op: o, span: span{o.Call, v.postedBy(o.Call, o.Return)}, bounds: bounds{unit, unit}, passing: bounds{0, unit}}
	unsaved := slices.ContainsFunc(v.Restores, func(r Restore) bool { return p.overlaps(span{r.SaveCall, r.SaveReturn}) })
	if !d.Denied || unsaved || v.unreported(o) || v.happened(o.Node, p.span, Leave) {
		p.least = 0
	}
	a.denied = append(a.denied, p)
}

// postUse enters a check, a charge or a refund.
func (v *verifier) postUse(a *account, o *Op, d Draw) {
	p := posting{op: o, span: span{o.Call, v.postedBy(o.Call, o.Return)}, met: a.tenures.met(d.Variant, o.span())}
	least, most := p.met.costs().of(max(d.Units, -d.Units))
	if a.limit.Blocks {
		p.until = v.postedBy(o.Call, o.Return+blockHold)
	}
	// The node that answers has to report what its lease admits, and what an owner would not confirm.
	_, troubled := v.trouble(o.span())
	forgotten := o.doubtful || (o.Degraded || troubled && o.spansOwners()) && v.unreported(o)
	switch {
	case o.Answer == Allowed && !forgotten:
		p.bounds = bounds{least, most}
	case o.Answer == Allowed, o.Answer == Failed:
		p.bounds = bounds{0, most}
	}
	if d.Units < 0 {
		p.bounds = bounds{-p.most, -p.least}
	}
	p.passing = bounds{min(p.least, 0), max(p.most, 0)}
	if d.Units > 0 && o.ID == "" && v.inFlight(o) {
		// Its node takes it off the bill, whether or not the owner had counted it.
		p.least -= most
		p.passing = bounds{p.passing.least - most, p.passing.most + most}
		if v.unreported(o) {
			p.most += most
		}
	}
	if p.passing != (bounds{}) {
		a.used = append(a.used, p)
	}
}

// postHold enters a reservation: as use if it is settled, and as unconfirmed if it runs out.
func (v *verifier) postHold(a *account, o *Op, d Draw) {
	var held bounds
	held.least, held.most = a.tenures.met(d.Variant, o.span()).costs().of(d.Units)
	runsOut := func(deadline span, b bounds) {
		s := span{deadline.from, v.postedBy(o.Call, deadline.until)}
		a.unconfirmed = append(a.unconfirmed, posting{op: o, span: s, bounds: b, passing: bounds{0, b.most}})
	}
	// An owner may have granted what the caller never got. The word to give that back can be late, or lost.
	_, troubled := v.trouble(span{o.Call, o.Return + o.TTL})
	if o.Answer == Failed || v.inFlight(o) || o.spansOwners() && (troubled || o.doubtful) {
		runsOut(span{o.Call, v.delivered(o) + o.TTL}, bounds{0, held.most})
	}
	if o.Answer != Allowed {
		return
	}
	r := v.reservations[o.Reservation]
	deadline := v.deadlineOnBill(a.limit, r)
	p, settled := v.settlement(a, r, d, held)
	switch {
	case p != nil && settled:
		a.used = append(a.used, *p)
	case p != nil:
		a.used = append(a.used, *p)
		runsOut(deadline, bounds{0, held.most})
	case r.shaken || o.Degraded && v.unreported(o):
		runsOut(deadline, bounds{0, held.most})
	default:
		runsOut(deadline, held)
	}
}

// deadlineOnBill returns when r runs out for the region that bills it, which may have missed extends.
func (v *verifier) deadlineOnBill(l *Limit, r *reservation) span {
	deadline := r.deadline(v.timeline, Forever)
	for _, o := range r.amends {
		if o.Verb == Extend && v.missesFormerHome(l, r, o) {
			earlier := r.deadline(v.timeline, o.Call)
			deadline = span{min(deadline.from, earlier.from), max(deadline.until, earlier.until)}
		}
	}
	return deadline
}

// settlement returns what r's settles add to the use of one draw, and whether one of them surely counted.
// It returns nil if none can have.
func (v *verifier) settlement(a *account, r *reservation, d Draw, held bounds) (p *posting, settled bool) {
	deadline, first := r.deadline(v.timeline, Forever), Forever
	for _, o := range r.amends {
		if o.Verb != Settle || r.void(o) || o.Call > min(deadline.until, first) {
			continue
		}
		used := held
		if i := slices.IndexFunc(o.Draws, func(u Draw) bool { return u.Limit == d.Limit }); i >= 0 {
			used.least, used.most = a.tenures.met(d.Variant, span{r.grant.Call, o.Return}).costs().of(o.Draws[i].Units)
		}
		if p == nil {
			p = &posting{op: o, span: o.span(), bounds: used}
		}
		p.bounds = bounds{min(p.least, used.least), max(p.most, used.most)}
		p.until = max(p.until, v.postedBy(o.Call, o.Return))
		arrives := !v.missesFormerHome(a.limit, r, o)
		if r.certain(o) && r.inTime(v.timeline, o, deadline, deadline) {
			settled, first = settled || arrives, min(first, o.Return)
		}
		// One that went through the log counts too, unless a node ended with its part of the story.
		reported := !r.shaken && !v.unreported(o) && !v.unreported(r.grant)
		settled = settled || o.Answer == Changed && o.Return < deadline.from && reported && arrives
	}
	if p == nil {
		return nil, false
	}
	if !settled {
		p.least = 0
	}
	p.passing, p.met = bounds{0, p.most}, a.tenures.met(d.Variant, span{r.grant.Call, p.until})
	return p, settled
}

func (c column) where(fits func(*posting) bool) (some column) {
	for i := range c {
		if fits(&c[i]) {
			some = append(some, c[i])
		}
	}
	return some
}

// by bounds the sum of all that was posted by some moment in cut.
func (c column) by(cut span) (sum bounds) {
	for _, p := range c {
		switch {
		case p.until < cut.from:
			sum = bounds{sum.least + p.least, sum.most + p.most}
		case p.from <= cut.until:
			sum = bounds{sum.least + p.passing.least, sum.most + p.passing.most}
		}
	}
	return sum
}

// peak returns the most that was posted in s at any moment. A refund may have come after that moment.
func (c column) peak(s span) (sum amount) {
	for _, p := range c {
		if p.overlaps(s) {
			sum += p.passing.most
		}
	}
	return sum
}

// lostBy returns the most use that the nodes which were lost by a time took with them: for each, one
// allowance or the busiest two seconds, whichever is less.
func (a *account) lostBy(t *timeline, by time.Duration) (lost amount) {
	stretch := unloggedFor + 2*t.Skew
	for _, e := range t.Events {
		trouble, found := t.trouble(e.span())
		if !found {
			trouble = e.span()
		}
		during := span{trouble.from - stretch, trouble.until}
		if e.Kind != Loss || during.from > by {
			continue
		}
		exposed := a.used.where(func(p *posting) bool { return p.most > 0 && p.op.Verb != Settle && p.op.span().overlaps(during) })
		lost += min(a.tenures.allowance(during), exposed.busiest(stretch))
	}
	return lost
}

// busiest returns the most that can have been answered in any stretch of that length.
func (c column) busiest(stretch time.Duration) (most amount) {
	for _, first := range c {
		var sum amount
		for _, p := range c {
			if p.op.span().overlaps(span{first.op.Return, first.op.Return + stretch}) {
				sum += p.most
			}
		}
		most = max(most, sum)
	}
	return most
}
