package op

import (
	"math"
	"slices"

	"github.com/varco-limiter/varco/bucket"
	"github.com/varco-limiter/varco/bucket/wire"
	"github.com/varco-limiter/varco/consensus/state"
)

// AppendRequest encodes o's request. What a plain check does not need is behind a
// flag.
func (o *Op) AppendRequest(to []byte) []byte {
	rare := o.After != 0 || o.Hold != 0 || o.Kind == Grant || o.Kind == Revoke || o.Payload != nil || o.Origin != nil
	traced, waits := o.Span.Traced(), o.Waiting != Waiting{}
	named := slices.ContainsFunc(o.Draws, func(d Draw) bool { return d.Whose != "" })
	tenants := slices.ContainsFunc(o.Draws, func(d Draw) bool { return d.Tenant != 0 })
	to = wire.Int(wire.Int(wire.Flags(wire.Int(to, o.Kind), o.Tentative, rare, traced, o.Charge != 0, named, tenants, len(o.Values) > 0, waits), o.Revision), o.Patience)
	to = wire.Int(to, len(o.Draws))
	for i := range o.Draws {
		d := &o.Draws[i]
		to = wire.Int(wire.Int(wire.RuleRef(wire.Key(to, d.Key), d.Ref), d.Need), d.Cost)
		if named {
			to = wire.Bytes(to, d.Whose)
		}
		if tenants {
			to = wire.Hash(to, d.Tenant)
		}
	}
	if len(o.Values) > 0 {
		to = wire.Bytes(to, o.Values)
	}
	if traced {
		to = o.Span.append(to)
	}
	if waits {
		to = o.appendWaiting(to)
	}
	if o.Charge != 0 {
		to = wire.Hash(to, o.Charge)
	}
	if !rare {
		return to
	}
	to = wire.Int(wire.Int(wire.Hash(wire.Int(to, o.After), o.Hold), o.Ending), o.TTL)
	to = wire.Int(wire.Int(wire.Hash(to, o.Credit.ID), o.Credit.Left), o.Credit.Expires)
	return o.appendPayload(wire.Int(wire.Int(to, o.At), o.Checks))
}

// ReadRequest makes o the request that r has next. It keeps none of r's bytes.
func (o *Op) ReadRequest(r *wire.Reader) {
	o.Clear()
	var rare, traced, identified, named, tenants, hasValues, waits bool
	o.Kind = Kind(r.Below(math.MaxUint8 + 1))
	r.Flags(&o.Tentative, &rare, &traced, &identified, &named, &tenants, &hasValues, &waits)
	o.Revision, o.Patience = state.RevisionNumber(r.Int()), r.Duration()
	for range r.Len() {
		d := Draw{Key: r.Key(), Ref: r.RuleRef(), Need: r.Units(), Cost: r.Units()}
		if named {
			d.Whose = string(r.Bytes())
		}
		if tenants {
			d.Tenant = bucket.Tenant(r.Hash())
		}
		o.Draws = append(o.Draws, d)
	}
	if hasValues {
		o.Values = append(o.Values, r.Bytes()...)
	}
	if traced {
		o.Span.read(r)
	}
	if waits {
		o.readWaiting(r)
	}
	if identified {
		o.Charge = bucket.ChargeID(r.Hash())
	}
	if !rare {
		return
	}
	o.After, o.Hold, o.Ending, o.TTL = state.Index(r.Int()), bucket.HoldID(r.Hash()), bucket.Ending(r.Int()), r.Duration()
	o.Credit = bucket.Credit{ID: bucket.CreditID(r.Hash()), Left: r.Units(), Expires: r.Instant()}
	o.At, o.Checks = r.Instant(), r.Int()
	o.readPayload(r)
}

// AppendResponse encodes o's response.
func (o *Op) AppendResponse(to []byte) []byte {
	to = wire.Int(wire.Flags(wire.Int(to, o.Outcome), o.Passed, o.Settled, o.Queued), len(o.Verdicts))
	for i := range o.Verdicts {
		v := &o.Verdicts[i]
		hasNext := o.Protocol >= 2 && (v.Before.Next != v.Before.Reset || v.After.Next != v.After.Reset)
		hasCredit := o.Protocol >= 2 && v.Credit > 0
		sub := v.Subreason // Its bits go among the flags, which protocol 1 skips.
		to = wire.Int(wire.Int(wire.Flags(wire.Int(to, v.Reason), v.Held, v.Contended, v.Watched, hasNext, sub&1 != 0, sub&2 != 0, hasCredit, sub&4 != 0), v.Capacity), v.Window)
		to = wire.Int(wire.Int(appendStanding(appendStanding(to, v.Before), v.After), v.Retry), v.Delay)
		if hasNext {
			to = wire.Int(wire.Int(to, v.Before.Next), v.After.Next)
		}
		if hasCredit {
			to = wire.Int(to, v.Credit)
		}
		if v.Reason == bucket.Banned {
			to = wire.Flags(to, v.BanBegan)
		}
	}
	return wire.Bytes(wire.Int(to, o.Granted), o.Payload)
}

// ReadResponse gives o the response that r has next. It keeps none of r's bytes.
func (o *Op) ReadResponse(r *wire.Reader) {
	o.Outcome, o.Verdicts = Outcome(r.Below(int(outcomes))), o.Verdicts[:0]
	r.Flags(&o.Passed, &o.Settled, &o.Queued)
	for range r.Len() {
		v := bucket.Verdict{Reason: bucket.Reason(r.Below(int(bucket.Banned) + 1))}
		var hasNext, hasCredit bool
		var sub [3]bool
		r.Flags(&v.Held, &v.Contended, &v.Watched, &hasNext, &sub[0], &sub[1], &hasCredit, &sub[2])
		v.Subreason = subreasonOf(sub)
		v.Capacity, v.Window, v.Before, v.After = r.Units(), r.Duration(), readStanding(r), readStanding(r)
		v.Retry, v.Delay = r.Duration(), r.Duration()
		if hasNext {
			v.Before.Next, v.After.Next = r.Duration(), r.Duration()
		}
		if hasCredit {
			v.Credit = r.Units()
		}
		if v.Reason == bucket.Banned {
			r.Flags(&v.BanBegan)
		}
		o.Verdicts = append(o.Verdicts, v)
	}
	o.Granted, o.Payload = r.Int(), append([]byte(nil), r.Bytes()...)
	if o.Outcome == Done && o.Kind.Judges() && len(o.Verdicts) != len(o.Draws) {
		r.Fail()
	}
}

// subreasonOf takes one that this release does not know for none.
func subreasonOf(bits [3]bool) (s bucket.Subreason) {
	for i, set := range bits {
		if set {
			s |= 1 << i
		}
	}
	if s > bucket.QueueFull {
		return 0
	}
	return s
}

func appendStanding(to []byte, s bucket.Standing) []byte {
	return wire.Int(wire.Int(to, s.Remaining), s.Reset)
}

func readStanding(r *wire.Reader) bucket.Standing {
	s := bucket.Standing{Remaining: r.Units(), Reset: r.Duration()}
	s.Next = s.Reset // unless the verdict goes on to say otherwise
	return s
}
