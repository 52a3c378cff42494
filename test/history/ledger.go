package history

import (
	"cmp"
	"slices"
	"time"
)

const (
	// ownersHold is how long a check on several owners holds its units if the word
	// to confirm or cancel them is lost.
	ownersHold = 2 * time.Second
	// blockHold is how long a block is held if it is not given back.
	blockHold = time.Second
	// blockSpent is how long checks may be admitted from a block, by the rule that granted it.
	blockSpent = 500 * time.Millisecond
)

// source is who decided an admission.
type source uint8

const (
	byOwner source = iota
	byLease
	byEither // a degraded answer that spans owners
)

// sure is the least that an admission took. It is held from the op's return,
// and charged no sooner than ends. For a plain check that is the op's call.
type sure struct {
	op     *Op
	source source
	// variant is the draw's, and calendar the one that it surely counted in, if any.
	variant       string
	calendar      calendar
	held, charged amount
	ends          time.Duration
	// debt is what was used beyond the hold, and is in the bucket by debtBy.
	debt   amount
	debtBy time.Duration
}

// possible is the most that something took. It is held from begins at the
// earliest, and charged at ends at the latest.
type possible struct {
	op            *Op
	held, charged amount
	begins, ends  time.Duration
	// loss says that it is the allowance of a lost owner.
	loss bool
}

// ledger is what the calls on one bucket prove, and what they leave open.
type ledger struct {
	limit   *Limit
	subject string
	// overrides and tenures say which numbers each kind of draw may have met, and when.
	overrides []overriding
	tenures   tenures
	touches   []touch
	refunds   []refund
	grants    []grant
	// debts are the charges that were surely made, which no limit had to allow.
	debts    []sure
	sure     []sure     // latest ends first
	possible []possible // likewise
	refusals []drawing  // those that may have been denied, in order of call
	// plain says that every call was a check on one owner, and that no other
	// leaky bucket can have lengthened its delay.
	plain bool
}

// drawing is one draw of one call.
type drawing struct {
	op   *Op
	draw Draw
}

// newLedger enters the calls on one bucket, which come in order.
func newLedger(t *timeline, calls []drawing, reservations map[string]*reservation) *ledger {
	l := &ledger{limit: t.limit(calls[0].draw.Limit), subject: calls[0].draw.Subject, plain: true}
	l.overrides = t.overridesOf(l.limit, calls)
	l.tenures = t.tenuresOf(l.limit, l.overrides)
	for _, c := range t.onceEach(l.limit, calls) {
		o, d := c.op, c.draw
		l.touch(t, c, reservations[o.Reservation])
		l.plain = l.plain && o.Verb == Check && !o.spansOwners() && !slices.ContainsFunc(o.Draws, func(other Draw) bool {
			return other.Limit != d.Limit && t.limit(other.Limit).Algorithm == LeakyBucket
		})
		switch {
		case o.Verb == Grant:
			l.enterGrant(t, o, d)
		case o.Verb == Revoke:
			l.enterRevocation(t, o)
		case o.resets(), o.Verb == Charge && d.Units < 0:
			l.enterRefund(t, o, d)
		case o.Verb == Check, o.Verb == Reserve, o.Verb == Charge:
			l.enter(t, o, d, reservations[o.Reservation])
		}
	}
	l.close(t)
	return l
}

// enter records one draw of a check, a charge or a reservation.
func (l *ledger) enter(t *timeline, o *Op, d Draw, r *reservation) {
	holds := o.Verb == Reserve && (l.limit.HasUnit || l.limit.Algorithm == Concurrency)
	if o.Verb != Charge && (d.Denied || o.Answer == Failed) {
		l.refusals = append(l.refusals, drawing{o, d})
	}
	if l.limit.Algorithm == Concurrency && !holds {
		return // a check only tests for a slot
	}
	met := l.tenures.met(d.Variant, o.span())
	least, asked := met.costs().of(d.Units)
	if !slices.ContainsFunc(met, func(e tenure) bool { return !e.unlimited }) && o.Answer != Failed && !o.doubtful {
		return
	}
	if o.Answer == Allowed {
		s := sure{op: o, source: l.sourceOf(o), variant: d.Variant, calendar: met.calendar(), held: least, charged: least, ends: o.Call}
		p := possible{op: o, held: asked, charged: asked, begins: o.Call, ends: o.Return}
		switch {
		case holds:
			r.resolve(t, d, l.tenures.met(d.Variant, span{o.Call, Forever}).costs(), &s, &p)
		case o.spansOwners():
			p.ends = t.released(o)
		case l.limit.Blocks:
			p.ends += blockHold + 2*t.Skew
		}
		if o.Degraded {
			p.ends = max(p.ends, t.delivered(o)) // when it is reported
		}
		l.possible = append(l.possible, p)
		forgettable := o.doubtful || s.source == byOwner && t.mayForget(l.limit, o, p.ends)
		if !forgettable && met.allCount(o.Verb) {
			l.add(s)
		}
	}

	// A call may also take units that its answer does not show.
	stray := possible{op: o, held: asked, charged: asked, begins: o.Call, ends: t.delivered(o)}
	_, troubled := t.trouble(o.span())
	switch {
	case o.ID != "" && o.Answer != Failed:
		return
	case o.Answer == Failed, o.Degraded && o.Return-o.Call >= t.Transit:
		// It was in flight, and an owner may have counted it unheard.
	case troubled && o.Return-o.Call > t.Prompt:
		stray.op = nil // an attempt of its own may be what denied it
	case o.Answer != Allowed && o.spansOwners() && !d.Denied && o.Return-o.Call >= t.Transit:
		// It was held while the other owners decided, and then cancelled.
		if !t.unsteady(o) {
			stray.charged = 0
		}
	default:
		return
	}
	switch {
	case stray.charged > 0 && holds:
		stray.ends += o.TTL + 2*t.Skew
	case stray.charged > 0 && o.spansOwners():
		stray.ends += ownersHold + 2*t.Skew
	}
	l.possible = append(l.possible, stray)
}

func (l *ledger) add(s sure) {
	switch {
	case s.op.Verb == Charge:
		if !s.op.Degraded {
			l.debts = append(l.debts, sure{calendar: s.calendar, ends: s.ends, debt: s.charged, debtBy: s.op.Return})
		}
	case s.source == byOwner, l.limit.OnPartition == Lease:
		l.sure = append(l.sure, s)
	}
}

func (l *ledger) sourceOf(o *Op) source {
	switch {
	case !o.Degraded, l.limit.OnPartition == Deny:
		return byOwner
	case o.spansOwners():
		return byEither
	}
	return byLease
}

// close adds the losses and puts the entries in order.
func (l *ledger) close(t *timeline) {
	for _, e := range t.Events {
		if trouble, found := t.trouble(e.span()); found && e.Kind == Loss {
			// An owner acknowledges a revision within Lag while all is calm.
			allowance := l.tenures.allowance(span{trouble.from - t.Lag, trouble.until})
			l.possible = append(l.possible, possible{held: allowance, charged: allowance, begins: trouble.from, ends: trouble.until, loss: true})
		}
	}
	if l.limit.Blocks {
		l.addBlocks(t)
	}
	slices.SortStableFunc(l.sure, func(a, b sure) int { return cmp.Compare(b.ends, a.ends) })
	l.sortPossible()
	slices.SortStableFunc(l.refusals, func(a, b drawing) int { return cmp.Compare(a.op.Call, b.op.Call) })
}

func (l *ledger) sortPossible() {
	slices.SortStableFunc(l.possible, func(a, b possible) int { return cmp.Compare(b.ends, a.ends) })
}

// addBlocks adds the blocks that may be out at any time, and those that a fault
// kept from being given back, which are charged in full.
func (l *ledger) addBlocks(t *timeline) {
	allowance := l.tenures.allowance(always)
	l.possible = append(l.possible, possible{held: allowance, ends: Forever})
	for _, trouble := range t.troubles {
		for at := trouble.from; at <= trouble.until && at <= t.end; at += blockHold {
			l.possible = append(l.possible, possible{held: allowance, charged: allowance, begins: at, ends: at + blockHold + 2*t.Skew})
			// Nobody takes a block while nobody calls, which may be for weeks.
			at = max(at, t.nextCall(at-t.Recovery)-2*blockHold)
		}
	}
}

// unsteady reports whether the word that ends the holds of a check on several
// owners may have been lost, to a fault or to a change of owner.
func (t *timeline) unsteady(o *Op) bool {
	s := span{o.Call, o.Return + t.Lag}
	_, troubled := t.trouble(s)
	return troubled || t.happened("", s, Join, Leave, Stop, Move, Homeless)
}

// released returns when the holds of a check on several owners have ended.
func (t *timeline) released(o *Op) time.Duration {
	if t.unsteady(o) {
		return o.Return + ownersHold + 2*t.Skew
	}
	return o.Return + t.Lag
}
