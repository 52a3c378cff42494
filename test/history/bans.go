package history

import (
	"math"
	"slices"
	"time"
)

// Ban is a limit's `ban`, which stays the same throughout a run.
type Ban struct {
	For, Max, Forget time.Duration
	Factor           float64
}

// length returns how long a subject's nth ban lasts.
func (b *Ban) length(nth int) time.Duration {
	return time.Duration(min(float64(b.For)*math.Pow(b.Factor, float64(nth-1)), float64(b.Max)))
}

// resets reports whether o, if it took effect, forgot a bucket's use and its bans.
func (o *Op) resets() bool { return o.Verb == Reset || o.Verb == Lift && o.Answer != Unchanged }

// mayBeginBan reports whether an owner may have begun a ban for c, whatever its caller then heard.
func (c drawing) mayBeginBan() bool {
	o := c.op
	return (o.Verb == Check || o.Verb == Reserve) && !o.Shed && (c.draw.Banned || o.Degraded || o.Answer == Failed)
}

// reach returns the span in which an owner may have decided o.
func (t *timeline) reach(o *Op) span {
	if o.Degraded || o.Answer == Failed {
		return span{o.Call, t.delivered(o)}
	}
	return o.span()
}

// bansHold checks that nobody is admitted who is surely banned.
//
// An answer does not say when its ban began, nor which in a row it is. But it began after the last
// admission before it, with a check that may have begun one. And it is at least one further on than
// a ban before that admission, unless that can have been forgotten.
func (v *verifier) bansHold(l *ledger, calls []drawing) {
	ban := l.limit.Ban
	if ban == nil || slices.ContainsFunc(l.tenures, func(e tenure) bool { return e.unlimited }) {
		return
	}
	var last span // the last ban that was proven, at its shortest
	var nth int
	var proof *Op
	for i, r := range l.refusals {
		if !r.draw.Banned || r.op.Degraded || r.op.doubtful || len(r.op.Draws) > 1 {
			continue
		}
		free := lastAdmissionBefore(calls, decidedSince(l.refusals[:i], r))
		if proof != nil && free <= proof.Return {
			continue // It may be the same ban.
		}
		began := v.firstBeginningAfter(calls, free)
		if proof == nil || r.op.Return+2*v.Skew >= last.until+ban.Forget || v.Crowded || v.mayEndBan(calls, span{last.from, r.op.Return}) {
			nth = 0
		}
		nth++
		last, proof = span{began, began + ban.length(nth) - 2*v.Skew}, r.op
		for _, c := range calls {
			o := c.op
			admitted := o.Answer == Allowed && (o.Verb == Check || o.Verb == Reserve) && !o.doubtful
			if admitted && o.Call > proof.Return && o.Return < last.until && v.knewOf(l.limit, proof, o) && !v.mayEndBan(calls, span{began, o.Return}) {
				v.broken(StaysBanned, l, o.Return, "%v, though ban %d lasts until %v at least: %v", o, nth, last.until, proof)
				return
			}
		}
	}
}

// lastAdmissionBefore returns the latest time before another at which an owner surely had no ban in force.
func lastAdmissionBefore(calls []drawing, at time.Duration) time.Duration {
	last := -Forever
	for _, c := range calls {
		if o := c.op; (o.Verb == Check || o.Verb == Reserve) && o.Answer == Allowed && !o.Degraded && !o.doubtful && o.Return < at {
			last = max(last, o.Call)
		}
	}
	return last
}

// firstBeginningAfter returns the earliest that a ban can have begun, from some time on.
func (t *timeline) firstBeginningAfter(calls []drawing, from time.Duration) time.Duration {
	for _, c := range calls {
		if c.mayBeginBan() && t.reach(c.op).until >= from {
			return max(c.op.Call, from)
		}
	}
	return from
}

// mayEndBan reports whether anything but time can have ended a ban in s.
func (t *timeline) mayEndBan(calls []drawing, s span) bool {
	return t.happened("", s.widened(t.Recovery), Takeover, Deposed, Homeless) || slices.ContainsFunc(calls, func(c drawing) bool {
		return (c.op.resets() || c.op.doubtful) && t.reach(c.op).overlaps(s)
	})
}

// knewOf reports whether whoever decided o surely knew of a ban that was announced before. An owner
// does. A node without one does if it was running then, and all was calm until the ban had reached it.
func (v *verifier) knewOf(l *Limit, announced, o *Op) bool {
	if !o.Degraded {
		return true
	}
	spread := span{announced.Call, announced.Return + v.Lag}
	if l.Shared {
		spread.until += v.Recovery
	}
	_, troubled := v.trouble(spread)
	running := slices.ContainsFunc(v.ops, func(e *Op) bool { return e.Node == o.Node && e.Return < spread.from })
	return o.Call > spread.until && running && !troubled && !v.happened("", span{spread.from, o.Return}, Move)
}

// bansAreEarned checks that each ban began with a check that the subject's own use denied, and no longer
// ago than a ban can last. So checks during a ban do not lengthen it, and a loss begins none.
func (v *verifier) bansAreEarned(l *ledger, calls []drawing, course rules) {
	var beginnings []span
	if l.limit.Ban != nil {
		q := v.inquiryInto(l.withoutLosses(), course)
		for _, c := range calls {
			if !c.mayBeginBan() {
				continue
			}
			if _, caused := q.cause(c, v.reach(c.op)); caused || c.op.doubtful {
				beginnings = append(beginnings, v.reach(c.op))
			}
		}
	}
	for i, r := range l.refusals {
		if !r.draw.Banned || r.op.doubtful {
			continue
		}
		since := decidedSince(l.refusals[:i], r)
		s := span{Forever, r.op.Return}
		if l.limit.Ban != nil {
			s.from = since - l.limit.Ban.Max - 2*v.Skew
		}
		for _, c := range calls {
			if c.op.resets() && c.op.Return < since && !r.op.Degraded && len(r.op.Draws) == 1 && v.tookEffect(l.limit, c.op) {
				s.from = max(s.from, c.op.Call)
			}
		}
		if !slices.ContainsFunc(beginnings, s.overlaps) {
			v.broken(BansAreEarned, l, r.op.Return, "%v, though it had not run into the limit since %v", r.op, s.from)
			return
		}
	}
}

// withoutLosses returns l as it would be if no owner had been lost.
func (l *ledger) withoutLosses() *ledger {
	own := *l
	own.possible = slices.DeleteFunc(slices.Clone(l.possible), func(e possible) bool { return e.loss })
	own.sortPossible()
	return &own
}
