package meter

import (
	"math/bits"
	"slices"
	"sync/atomic"

	"github.com/varco-limiter/varco/bucket"
	"github.com/varco-limiter/varco/bucket/policy"
)

// A stripe is one processor's counters of a series. It fills a cache line.
type stripe [8]atomic.Uint64

// An outcome is the place of a counter in a rule's stripe.
type outcome uint8

const (
	allowed outcome = iota
	denied
	shadowDenied
	deniedByOther
	// These two are counted among denied as well.
	banned
	bansBegun
	// This one is counted among denied or shadowDenied.
	overShare
)

// The stripe of all decisions has a counter for each bucket.Reason, and then these.
const (
	failed = bucket.Banned + 1 + iota
	forwarded
	degraded
)

func outcomeOf(o *bucket.Outcome, d *bucket.Decision) outcome {
	switch {
	case o.Allowed && d.Allowed:
		return allowed
	case o.Allowed:
		return deniedByOther
	case o.Rule.Limit.Shadow:
		return shadowDenied
	}
	return denied
}

// sums is the stripes of a series, added up.
type sums [len(stripe{})]uint64

func (s sums) outcomes() Outcomes {
	return Outcomes{
		Allowed: s[allowed], Denied: s[denied], ShadowDenied: s[shadowDenied], DeniedByOther: s[deniedByOther],
		Banned: s[banned], BansBegun: s[bansBegun], OverShare: s[overShare],
	}
}

func (s sums) decisions(fromBlocks sums) Decisions {
	return Decisions{
		Allowed: s[bucket.Fits], Exhausted: s[bucket.Exhausted], TooLarge: s[bucket.TooLarge], Partitioned: s[bucket.Partitioned],
		Banned: s[bucket.Banned], Failed: s[failed], Forwarded: s[forwarded], Degraded: s[degraded], FromBlocks: fromBlocks[allowed],
	}
}

type series struct {
	name    RuleName
	stripes []stripe
	// marks is the sums when the last window began, and this one.
	marks [2]sums
	// lastMet is the limit, of whichever revision, that the last check met.
	lastMet atomic.Pointer[bucket.Limit]
}

func (s *series) read() (total, recent sums) {
	for k := range total {
		for i := range s.stripes {
			total[k] += s.stripes[i][k].Load()
		}
		recent[k] = total[k] - s.marks[0][k]
	}
	return total, recent
}

func (s *series) mark() {
	total, _ := s.read()
	s.marks = [2]sums{s.marks[1], total}
}

// rules has a series for each rule of one policy, and never changes. A rule's IDs are
// hashes already, so finding its series is a mask and, mostly, one comparison.
type rules struct {
	policy *policy.Policy
	listed []*series
	// slots is a power of two long, and at most half full.
	slots []slot
}

type slot struct {
	id     uint64
	series *series
}

func idOf(r *bucket.Rule) uint64 { return uint64(r.Limit.ID) + uint64(r.VariantID) }

func (rs *rules) slot(r *bucket.Rule) *slot {
	id := idOf(r)
	for i := id; ; i++ {
		if s := &rs.slots[i&uint64(len(rs.slots)-1)]; s.id == id || s.series == nil {
			return s
		}
	}
}

func (rs *rules) find(r *bucket.Rule) *series { return rs.slot(r).series }

// under returns the rules of another policy. Those that keep their names keep their counts.
func (rs *rules) under(p *policy.Policy, stripes int) *rules {
	kept := map[RuleName]*series{}
	for _, s := range rs.listed {
		kept[s.name] = s
	}
	all := rulesOf(p)
	next := &rules{policy: p, slots: make([]slot, 2<<bits.Len(uint(len(all))))}
	for _, r := range all {
		name := RuleName{Limit: r.Limit.Name, Variant: r.Variant}
		s := kept[name]
		if s == nil {
			s = &series{name: name, stripes: make([]stripe, stripes)}
		}
		*next.slot(r), next.listed = slot{idOf(r), s}, append(next.listed, s)
	}
	return next
}

func rulesOf(p *policy.Policy) (all []*bucket.Rule) {
	if p == nil {
		return nil
	}
	for _, l := range append(slices.Clip(p.Limits), p.Fallback.PerIP) {
		if l != nil {
			all = append(all, l.Rules...)
		}
	}
	return all
}
