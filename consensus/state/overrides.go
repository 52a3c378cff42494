package state

import (
	"iter"
	"maps"

	"github.com/varco-limiter/varco/bucket"
)

// MaxOverrides is how many overrides a region may have.
const MaxOverrides = 250_000

// overrides is split by partition so that a change copies 1/271 of it.
type overrides struct {
	count int
	of    [bucket.Partitions]map[bucket.Key]*bucket.Override
}

// with returns o with one override set, or deleted if it is nil. The expired ones
// beside it go too.
func (o *overrides) with(key bucket.Key, set *bucket.Override, now bucket.Instant) *overrides {
	next, p := *o, key.Subject.Partition()
	changed := make(map[bucket.Key]*bucket.Override, len(o.of[p])+1)
	maps.Copy(changed, o.of[p])
	changed[key] = set
	maps.DeleteFunc(changed, func(_ bucket.Key, each *bucket.Override) bool { return each == nil || !each.InForce(now) })
	next.count, next.of[p] = o.count+len(changed)-len(o.of[p]), changed
	return &next
}

// Override returns the override that is in force on a bucket, or nil.
func (v *View) Override(key bucket.Key, now bucket.Instant) *bucket.Override {
	if v.overrides.count == 0 {
		return nil
	}
	if o := v.overrides.of[key.Subject.Partition()][key]; o != nil && o.InForce(now) {
		return o
	}
	return nil
}

// Overridden returns r as a subject's override, if any, changes it.
func (v *View) Overridden(r *bucket.Rule, subject bucket.Subject, now bucket.Instant) *bucket.Rule {
	if o := v.Override(bucket.Key{Limit: r.Limit.ID, Subject: subject}, now); o != nil {
		return o.On(r)
	}
	return r
}

// Overrides yields every override, in no order. Some may have expired.
func (v *View) Overrides() iter.Seq2[bucket.Key, *bucket.Override] {
	return func(yield func(bucket.Key, *bucket.Override) bool) {
		for _, partition := range &v.overrides.of {
			for key, o := range partition {
				if !yield(key, o) {
					return
				}
			}
		}
	}
}
