package history

import (
	"fmt"
	"slices"
	"time"
)

// reservation is a granted Reserve and the calls that named it afterwards.
type reservation struct {
	grant  *Op
	amends []*Op // in order of call
	// shaken says that a takeover or a restore may have dropped it, or its end.
	shaken bool
	// empty says that it may hold nothing, having met only unlimited rules.
	empty bool
}

// certain reports whether o is known to have changed every hold of r.
func (r *reservation) certain(o *Op) bool {
	return o.Answer == Changed && !o.Degraded && !o.doubtful && !r.grant.Degraded && !r.shaken
}

// void reports whether o is known to have changed nothing.
func (r *reservation) void(o *Op) bool {
	return o.Answer == Unchanged && !o.Degraded && !o.doubtful && !r.grant.Degraded && !r.shaken
}

// deadline returns when r runs out unless it is settled, given the extends that
// were called before a time.
func (r *reservation) deadline(t *timeline, before time.Duration) span {
	// known is the last deadline that was surely set. Any in open may replace it.
	known := span{r.grant.Call + r.grant.TTL, r.grant.Return + r.grant.TTL}
	open, last := span{Forever, -Forever}, r.grant
	for _, o := range r.amends {
		switch {
		case o.Verb != Extend || o.Call >= before || r.void(o):
		case r.certain(o) && o.Call >= last.Return && o.Return <= before && r.inTime(t, o, known, open):
			known, last = span{o.Call + o.TTL, o.Return + o.TTL}, o
		default:
			open = span{min(open.from, o.Call+o.TTL), max(open.until, t.delivered(o)+o.TTL)}
		}
	}
	return span{min(known.from, open.from) - 2*t.Skew, max(known.until, open.until) + 2*t.Skew}
}

// inTime reports whether o reached all of r's holds before they ran out. On one
// owner its answer says so; on several, it may have reached only some.
func (r *reservation) inTime(t *timeline, o *Op, known, open span) bool {
	return !r.grant.spansOwners() || o.Return < min(known.from, open.from)-2*t.Skew
}

// resolve works out how the hold of one draw ended. What a settle used is
// multiplied by the cost of its own moment, which lies in costs.
func (r *reservation) resolve(t *timeline, d Draw, costs costs, s *sure, p *possible) {
	deadline := r.deadline(t, Forever)
	s.ends, p.ends = deadline.from, deadline.until
	for i, o := range r.amends {
		if o.Verb != Settle || r.void(o) {
			continue
		}
		least, most := s.held, p.held
		if at := slices.IndexFunc(o.Draws, func(u Draw) bool { return u.Limit == d.Limit }); at >= 0 {
			least, most = costs.of(o.Draws[at].Units)
		}
		s.ends, s.charged = min(s.ends, o.Call), min(s.charged, least)
		first := !slices.ContainsFunc(r.amends[:i], func(e *Op) bool { return e.Verb == Settle && !r.void(e) })
		if r.certain(o) && r.inTime(t, o, deadline, deadline) {
			p.ends = min(p.ends, o.Return)
			if first && !r.raced(o) {
				s.debt, s.debtBy, p.charged = max(least-s.held, 0), o.Return, most
				break
			}
		}
		p.charged = max(p.charged, most)
	}
	s.ends = max(s.ends, r.grant.Call)
}

// raced reports whether another settle may have got to one of r's holds first.
func (r *reservation) raced(o *Op) bool {
	return slices.ContainsFunc(r.amends, func(e *Op) bool {
		return e != o && e.Verb == Settle && e.Call <= o.Return && !r.void(e)
	})
}

// verify checks the answers to r's settles and extends. A reservation from a
// lease lives in one node's memory, and is promised nothing.
func (r *reservation) verify(t *timeline) (problem string, at time.Duration) {
	for _, o := range r.amends {
		deadline := r.deadline(t, o.Return)
		var mayBeSettled, settled bool
		for _, e := range r.amends {
			if e != o && e.Verb == Settle {
				mayBeSettled = mayBeSettled || e.Call <= o.Return && !r.void(e)
				settled = settled || r.certain(e) && (e.Return < o.Call || o.Verb == Settle && !r.grant.spansOwners())
			}
		}
		if o.Verb == Extend {
			deadline = r.without(o).deadline(t, o.Return)
		}
		switch {
		case r.certain(o) && settled:
			return fmt.Sprintf("%v, though another call settled it", o), o.Return
		case r.certain(o) && o.Call > deadline.until:
			return fmt.Sprintf("%v, though it ran out by %v", o, deadline.until), o.Return
		case r.void(o) && !r.empty && !mayBeSettled && o.Return < deadline.from:
			return fmt.Sprintf("%v, though it was held until %v by %v", o, deadline.from, r.grant), o.Return
		}
	}
	return "", 0
}

func (r *reservation) without(o *Op) *reservation {
	rest := *r
	rest.amends = slices.DeleteFunc(slices.Clone(r.amends), func(e *Op) bool { return e == o })
	return &rest
}
