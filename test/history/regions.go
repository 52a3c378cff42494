package history

import (
	"cmp"
	"maps"
	"slices"
	"time"
)

// sharers returns how many leases the members of a region divide a limit into, at the least.
func (t *timeline) sharers(l *Limit, region string, by time.Duration) int {
	switch {
	case t.Regions == nil:
		return t.fewestMembers(by)
	case region == "":
		return slices.Min(slices.Collect(maps.Values(t.Regions))) * t.regionsOf(l)
	}
	return t.Regions[region] * t.regionsOf(l)
}

func (h *History) regionsOf(l *Limit) int {
	if l.Shared {
		return len(h.Regions)
	}
	return 1
}

// crosses reports whether a call may have needed another region.
func (h *History) crosses(o *Op) bool {
	return o.Verb == Settle || o.Verb == Extend || slices.ContainsFunc(o.Draws, func(d Draw) bool { return h.limit(d.Limit).Shared })
}

// mayForget reports whether a restore, a takeover or the want of a home may have dropped what
// a call did to a limit. It did so by until at the latest.
func (h *History) mayForget(l *Limit, o *Op, until time.Duration) bool {
	return o.doubtful || l.Shared && slices.ContainsFunc(h.Events, func(e Event) bool {
		return (e.Kind == Takeover || e.Kind == Homeless) && e.span().overlaps(span{o.Call, until}) ||
			e.Kind == Deposed && e.Node == o.Region && e.span().overlaps(o.span())
	})
}

// mayChangeHome reports whether a limit may have been handed over in s. That waits for the end of any trouble.
func (t *timeline) mayChangeHome(l *Limit, s span) bool {
	for i, next := range l.Rules {
		for _, old := range l.Rules[:i] {
			both := Op{Call: next.From, Return: cmp.Or(old.Until, Forever)}
			if old.Home != next.Home && both.Call <= both.Return && s.overlaps(span{both.Call, t.delivered(&both)}) {
				return true
			}
		}
	}
	return false
}

// missesFormerHome reports whether the region that granted a reservation, and keeps its usage, may have
// handed the limit over and been out of reach of a settle or an extend.
func (t *timeline) missesFormerHome(l *Limit, r *reservation, o *Op) bool {
	_, troubled := t.trouble(span{o.Call, o.Return + t.Lag})
	return troubled && t.mayChangeHome(l, span{r.grant.Call, o.Return})
}

// regionLeases checks that each region's nodes together kept within its 1/R.
func (v *verifier) regionLeases(l *ledger, c *count) {
	leased := map[string][]sure{}
	for _, s := range c.sure {
		if s.source == byLease {
			leased[s.op.Region] = append(leased[s.op.Region], s)
		}
	}
	share := v.modelOf(l.limit, c.tenures, func(time.Duration) int { return len(v.Regions) })
	for _, region := range slices.Sorted(maps.Keys(leased)) {
		// A process starts with fresh leases once its last one's use has been reported, so
		// only an outage that it did not outlast bounds the two together.
		for _, trouble := range v.troubles {
			during := slices.DeleteFunc(slices.Clone(leased[region]), func(s sure) bool { return !trouble.overlaps(s.op.span()) })
			if !v.happened("", trouble, Crash, Stop) || v.apart(during) {
				v.levels(WithinRegion, l, share, during)
				v.spans(WithinRegion, l, during, share, nil)
			}
		}
	}
}

// apart reports whether one split of the regions lasted through all of the admissions.
func (t *timeline) apart(entries []sure) bool {
	return slices.ContainsFunc(t.Events, func(e Event) bool {
		return e.Kind == Divide && !slices.ContainsFunc(entries, func(s sure) bool { return s.op.Call < e.From || s.op.Return > e.Until })
	})
}
