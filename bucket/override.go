package bucket

import "time"

// Override gives one subject its own rate or billing day under one limit, or
// blocks it. What it leaves zero stays as the policy says.
//
// A subject has two layers, each with its own expiry and note: its own numbers, and a block that lies
// over them. Setting one leaves the other alone, so a block of an hour does not erase a contract.
type Override struct {
	Rate Rate `json:"rate,omitzero"`
	// Capacity is the burst, or a concurrency limit's slots. Beside a Rate it
	// defaults to that rate's count.
	Capacity Units `json:"capacity,omitempty"`
	StartsOn int   `json:"starts_on,omitempty"`
	Block    bool  `json:"block,omitempty"`
	// Expires is zero for an override that stays until it is deleted.
	Expires Instant `json:"expires,omitempty"`
	// Note is the operator's own reminder: only a hash of the subject is stored.
	Note string `json:"note,omitempty"`
	// Beneath has the numbers that a block lies over, if they were set apart from it. A node fills it in.
	Beneath *Override `json:"beneath,omitempty"`
}

// InForce reports whether o has yet to expire.
func (o *Override) InForce(now Instant) bool { return o.Expires == 0 || now < o.Expires }

// At returns what has yet to expire of o and of what lies beneath it, or nil. o may be nil.
func (o *Override) At(now Instant) *Override {
	switch {
	case o == nil:
		return nil
	case !o.InForce(now):
		return o.Beneath.At(now)
	case o.Beneath != nil && !o.Beneath.InForce(now):
		return o.BlockAlone()
	}
	return o
}

// NumbersAlone returns o without its block, or nil if that is all there is. o may be nil.
func (o *Override) NumbersAlone() *Override {
	switch {
	case o == nil || !o.Block:
		return o
	case !o.hasNumbers():
		return o.Beneath
	}
	numbers := *o
	numbers.Block = false
	return &numbers
}

// BlockAlone returns o without its numbers, or nil if it does not block. o may be nil.
func (o *Override) BlockAlone() *Override {
	if o == nil || !o.Block {
		return nil
	}
	return &Override{Block: true, Expires: o.Expires, Note: o.Note}
}

func (o *Override) hasNumbers() bool { return o.Rate != Rate{} || o.Capacity != 0 || o.StartsOn != 0 }

func (o *Override) outlasts(other *Override) bool {
	return o != nil && other.Expires != 0 && o.InForce(other.Expires)
}

// With returns what a subject has once next is set: each layer that next has takes the place of o's,
// and the other stays. o may be nil.
//
// The numbers of a block expire with it. So they do not take the place of numbers that would outlast
// them, or the subject would come out of the block with none.
func (o *Override) With(next *Override) *Override {
	block, numbers := o.BlockAlone(), o.NumbersAlone()
	switch {
	case next.Block && (!next.hasNumbers() || numbers.outlasts(next)):
		block = next.BlockAlone()
	case next.Block || block == nil:
		return next
	default:
		numbers = next
	}
	block.Beneath = numbers
	return block
}

// Equal reports whether two overrides say the same. Either may be nil.
func (o *Override) Equal(other *Override) bool {
	if o == nil || other == nil {
		return o == other
	}
	a, b := *o, *other
	a.Beneath, b.Beneath = nil, nil
	return a == b && o.Beneath.Equal(other.Beneath)
}

// OnAt is On for a check, whose denial by a block says how long that has yet to last.
func (o *Override) OnAt(r *Rule, now Instant) *Rule {
	own := o.On(r)
	if o.Block && o.Expires != 0 {
		own.blockedFor = max(o.Expires.Sub(now), time.Nanosecond)
	}
	return own
}

// On returns r as o changes it.
func (o *Override) On(r *Rule) *Rule {
	if o.Beneath != nil {
		r = o.Beneath.On(r)
	}
	own := *r
	if o.Rate.Period != 0 {
		own.Rate, own.Capacity, own.Unlimited = o.Rate, o.Rate.Count, false
		own.Adaptive, own.pacing = nil, steady
		own.flags = own.flags&^callersRate | ownRate
	}
	if o.Capacity != 0 && (!own.Unlimited || r.Limit.Algorithm == Concurrency) {
		own.Capacity, own.Unlimited = o.Capacity, false
		own.flags |= ownCapacity
	}
	if o.StartsOn != 0 {
		own.StartsOn = o.StartsOn
		own.flags |= ownDay
	}
	if own.flags != r.flags {
		own.overrideEnds = o.Expires
	}
	if o.Block {
		own.Capacity, own.Unlimited, own.blocked = 0, false, true
	}
	return own.withAllowanceChecked()
}

// Counting returns the rule to keep a subject's bucket under when no check is at stake, as for a
// settlement or a grant. That is r with the override, which may be nil, ignoring a block. An unlimited rule
// has no bucket, so the limit's first limited rule stands in for it, or nil if there is none.
func (r *Rule) Counting(o *Override) *Rule {
	if numbers := o.NumbersAlone(); numbers != nil {
		r = numbers.On(r)
	}
	if !r.Unlimited {
		return r
	}
	for _, other := range r.Limit.Rules {
		if !other.Unlimited {
			return other
		}
	}
	return nil
}
