package history

import (
	"cmp"
	"slices"
	"time"
)

// span is a stretch of time, both ends included.
type span struct{ from, until time.Duration }

func (s span) overlaps(o span) bool { return s.from <= o.until && o.from <= s.until }

func (e Event) span() span { return span{e.From, max(e.From, e.Until)} }

func (o *Op) span() span { return span{o.Call, o.Return} }

// timeline answers when the cluster was in trouble, and when it was calm.
type timeline struct {
	*History
	// troubles are the faults with their time to recover, in order and merged
	// where the calm between them is too short for a commit.
	troubles []span
	// end is when the last call returned.
	end time.Duration
}

func newTimeline(h *History, kinds ...EventKind) *timeline {
	var faults []span
	for _, e := range h.Events {
		if slices.Contains(kinds, e.Kind) {
			faults = append(faults, span{e.From, e.span().until + h.Recovery})
		}
	}
	slices.SortFunc(faults, func(a, b span) int { return cmp.Compare(a.from, b.from) })
	t := &timeline{History: h}
	for i := range h.Ops {
		t.end = max(t.end, h.Ops[i].Return)
	}
	for _, f := range faults {
		if last := len(t.troubles) - 1; last >= 0 && f.from <= t.troubles[last].until+h.Lag {
			t.troubles[last].until = max(t.troubles[last].until, f.until)
		} else {
			t.troubles = append(t.troubles, f)
		}
	}
	return t
}

// trouble returns all the trouble that s touches, as one span.
func (t *timeline) trouble(s span) (all span, found bool) {
	for _, trouble := range t.troubles {
		if trouble.overlaps(s) {
			if !found {
				all, found = trouble, true
			}
			all.until = trouble.until
		}
	}
	return all, found
}

// delivered returns when whatever a call sent has arrived, if it ever does.
func (t *timeline) delivered(o *Op) time.Duration {
	s := span{o.Call, o.Return + t.Lag}
	trouble, _ := t.trouble(s)
	return max(s.until, trouble.until)
}

// happened reports whether an event of one of the kinds touches s. An empty node
// means any.
func (t *timeline) happened(node string, s span, kinds ...EventKind) bool {
	return slices.ContainsFunc(t.Events, func(e Event) bool {
		return slices.Contains(kinds, e.Kind) && (node == "" || e.Node == node) && e.span().overlaps(s)
	})
}

// fewestMembers returns the smallest size that the region has had by a time.
// A node that is cut off divides by the size that it last knew.
func (t *timeline) fewestMembers(by time.Duration) int {
	fewest := t.Members
	for _, leave := range t.Events {
		if leave.Kind != Leave || leave.From > by {
			continue
		}
		n := t.Members
		for _, e := range t.Events {
			switch {
			case e.Kind == Leave && e.From <= leave.From:
				n--
			case e.Kind == Join && e.span().until < leave.From:
				n++
			}
		}
		fewest = min(fewest, n)
	}
	return max(fewest, 1)
}

// numbers are a rule's figures.
type numbers struct{ count, capacity, allowance amount }

// stretch is a time in which the same rules may have been in force.
type stretch struct {
	from        time.Duration
	least, most numbers
}

// rules is a limit's numbers through time. The first stretch reaches back for
// ever.
type rules []stretch

// modelOf returns the model of l, or of a lease that is one of so many at each time.
func (t *timeline) modelOf(l *Limit, sharers func(time.Duration) int) *model {
	return &model{limit: l, rules: t.rulesOf(l, sharers), start: t.Start, skew: t.Skew}
}

func (t *timeline) rulesOf(l *Limit, sharers func(time.Duration) int) (all rules) {
	lease := sharers != nil
	edges := []time.Duration{-Forever}
	inForce := make([]span, len(l.Rules))
	for i, r := range l.Rules {
		// A change takes effect at a time read from some node's clock.
		inForce[i] = span{r.From - 2*t.Skew, cmp.Or(r.Until, Forever) + 2*t.Skew}
		if r.From <= 0 {
			inForce[i].from = -Forever
		}
		edges = append(edges, inForce[i].from, inForce[i].until)
	}
	for _, e := range t.Events {
		if lease && e.Kind == Leave {
			edges = append(edges, e.From)
		}
	}
	slices.Sort(edges)
	for _, at := range slices.Compact(edges) {
		s, found := stretch{from: at}, false
		for i, r := range l.Rules {
			if at < inForce[i].from || at >= inForce[i].until {
				continue
			}
			n := numbers{units(r.Count), units(cmp.Or(r.Burst, r.Count)), units(r.Allowance)}
			if lease {
				members := sharers(at)
				n.count, n.capacity = n.count.share(members), n.capacity.share(members)
			}
			if !found {
				s.least, s.most, found = n, n, true
			}
			s.widen(stretch{least: n, most: n})
		}
		if found {
			all = append(all, s)
		}
	}
	return all
}

func (s *stretch) widen(o stretch) {
	s.least = numbers{min(s.least.count, o.least.count), min(s.least.capacity, o.least.capacity), min(s.least.allowance, o.least.allowance)}
	s.most = numbers{max(s.most.count, o.most.count), max(s.most.capacity, o.most.capacity), max(s.most.allowance, o.most.allowance)}
}

// part returns how much of s lies in the ith stretch; from is past until if none.
func (r rules) part(i int, s span) span {
	s.from = max(s.from, r[i].from)
	if i+1 < len(r) {
		s.until = min(s.until, r[i+1].from)
	}
	return s
}

// during returns the range of the numbers over s.
func (r rules) during(s span) (all stretch) {
	found := false
	for i := range r {
		if part := r.part(i, s); part.from <= part.until {
			if !found {
				all, found = r[i], true
			}
			all.widen(r[i])
		}
	}
	return all
}

// refill returns the least and the most that a bucket gets back over s.
func (r rules) refill(s span, period time.Duration) (least, most amount) {
	for i := range r {
		if part := r.part(i, s); part.from < part.until {
			least = min(least+r[i].least.count.times(part.until-part.from, period), plenty)
			most = min(most+r[i].most.count.times(part.until-part.from, period), plenty)
		}
	}
	return least, most
}
