package bucket

// Likeliest is Resting with the capacity that b most likely has, for showing how full it is.
// A bucket does not record its variant, so that is told by its rate; where variants share
// one, it is the largest of theirs.
func (l *Limit) Likeliest(b *Bucket, o *Override, into *Rule) {
	l.Resting(b, o, into)
	into.pacing = unvaried
	var capacity Units
	for _, r := range l.Rules {
		if r.counts() && r.Rate == b.Rate {
			capacity = max(capacity, r.Capacity)
		}
	}
	switch {
	case o != nil && o.Capacity > 0:
		into.Capacity = o.Capacity
	case o != nil && o.Rate.Count > 0:
		into.Capacity = o.Rate.Count
	case capacity > 0:
		into.Capacity = capacity
	case l.CallerRate && b.Rate.Count > 0:
		into.Capacity = b.Rate.Count
	}
}
