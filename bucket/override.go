package bucket

// Override gives one subject its own rate or billing day under one limit, or
// blocks it. What it leaves zero stays as the policy says.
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
}

// InForce reports whether o has yet to expire.
func (o *Override) InForce(now Instant) bool { return o.Expires == 0 || now < o.Expires }

// On returns r as o changes it.
func (o *Override) On(r *Rule) *Rule {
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
		own.Capacity, own.Unlimited, own.banned = 0, false, true
	}
	return own.withAllowanceChecked()
}

// Counting returns the rule to keep a subject's bucket under when no check is at stake, as for a
// settlement or a grant. That is r with the override, which may be nil, ignoring a ban. An unlimited rule
// has no bucket, so the limit's first limited rule stands in for it, or nil if there is none.
func (r *Rule) Counting(o *Override) *Rule {
	if o != nil {
		unblocked := *o
		unblocked.Block = false
		r = unblocked.On(r)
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
