package history

import (
	"slices"
	"sort"
	"time"
)

// numbers are a rule's figures. Only a bucket that refills has a rate.
type numbers struct {
	rate                rate
	capacity, allowance amount
}

// stretch is a time in which the same rules may have been in force.
type stretch struct {
	from        time.Duration
	least, most numbers
	calendars   []calendar
	rush        rush
}

// rush is what a move to a smaller, slower rule leaves behind: the part of the level
// between the new burst and the old one drains at the old rate. After 100/s becomes 10/s
// with a full bucket, 90 units drain in 0.9 s, and the last 10 take a second.
type rush struct {
	// span runs from the last such move until that part has surely drained.
	span
	rate       rate
	floor, top amount
}

// rules is a bucket's numbers through time. The first stretch reaches back for ever.
type rules []stretch

// rulesOf returns the range of the tenures at each time. With sharers it is that of
// a lease, which is one of so many.
func (t *timeline) rulesOf(all tenures, sharers func(time.Duration) int) (r rules) {
	var edges []time.Duration
	for _, e := range all {
		edges = append(edges, e.from, e.until)
	}
	for _, e := range t.Events {
		if sharers != nil && e.Kind == Leave {
			edges = append(edges, e.From)
		}
	}
	slices.Sort(edges)
	var before tenures
	for _, at := range slices.Compact(edges) {
		now := all.where(func(e *tenure) bool { return e.from <= at && at < e.until })
		if len(now) == 0 {
			continue
		}
		if sharers != nil {
			now.divide(sharers(at))
		}
		s := now.stretch(at)
		if len(r) == 0 {
			s.from = -Forever
		} else {
			s.rush = s.rushAfter(&r[len(r)-1], before)
		}
		r, before = append(r, s), now
	}
	return r
}

func (all tenures) divide(n int) {
	for i := range all {
		e := &all[i]
		e.capacity = e.capacity.share(n)
		e.rate.count = e.rate.count.share(n)
		e.fastest.count = e.fastest.count.share(n)
		e.slowest.count /= amount(n)
	}
}

func (all tenures) stretch(from time.Duration) stretch {
	s := stretch{from: from, least: all[0].numbers, most: all[0].numbers, calendars: all.calendars()}
	for _, e := range all {
		s.widen(stretch{least: e.numbers, most: e.numbers})
		if e.overridden {
			s.least.allowance = 0
		}
	}
	return s
}

// rushAfter returns the rush that may be under way in s, given the stretch before it
// and that one's tenures.
func (s *stretch) rushAfter(last *stretch, before tenures) rush {
	r := last.rush
	if r.top == 0 || r.until <= s.from {
		r = rush{rate: s.least.rate, floor: plenty}
	}
	r.floor = min(r.floor, last.least.capacity, s.least.capacity)
	for _, e := range before {
		if e.until <= s.from && e.capacity > r.floor && e.fastest.exceeds(s.least.rate) {
			r.rate = faster(r.rate, e.fastest)
			r.top = max(r.top, e.capacity)
			r.span = span{s.from, max(r.until, s.from+e.slowest.timeFor(r.top-r.floor)+1)}
		}
	}
	return r
}

func (s *stretch) widen(o stretch) {
	s.least = numbers{slower(s.least.rate, o.least.rate), min(s.least.capacity, o.least.capacity), min(s.least.allowance, o.least.allowance)}
	s.most = numbers{faster(s.most.rate, o.most.rate), max(s.most.capacity, o.most.capacity), max(s.most.allowance, o.most.allowance)}
}

// parts yields each stretch that s touches, with the part of s that lies in it.
func (r rules) parts(s span) func(yield func(*stretch, span) bool) {
	return func(yield func(*stretch, span) bool) {
		first := sort.Search(len(r), func(i int) bool { return i+1 == len(r) || r[i+1].from >= s.from })
		for i := first; i < len(r) && r[i].from <= s.until && s.from <= s.until; i++ {
			if !yield(&r[i], s.within(r.spanOf(i))) {
				return
			}
		}
	}
}

func (r rules) spanOf(i int) span {
	if i+1 == len(r) {
		return span{r[i].from, Forever}
	}
	return span{r[i].from, r[i+1].from}
}

// during returns the range of the numbers over s.
func (r rules) during(s span) (all stretch) {
	found := false
	for e := range r.parts(s) {
		if !found {
			all, found = *e, true
		}
		all.widen(*e)
	}
	return all
}

// refill returns the most that a bucket gets back over s of what it admits in s.
func (r rules) refill(s span) (most amount) {
	for e, part := range r.parts(s) {
		fastest := e.most.rate
		if e.rush.top > 0 && e.rush.from > s.from {
			fastest = faster(fastest, e.rush.rate)
		}
		back, _ := fastest.over(part.until - part.from)
		most = min(most+back, plenty)
	}
	return most
}

// drain returns what is left of a level after s.
func (r rules) drain(level amount, s span, lean doubt) amount {
	if level == 0 {
		return 0
	}
	for e, part := range r.parts(s) {
		back, _ := e.least.rate.over(part.until - part.from)
		if lean == leastUsed {
			level, part = e.hurry(level, part)
			_, back = e.most.rate.over(part.until - part.from)
		}
		level -= back
		if level <= 0 {
			return 0
		}
	}
	return level
}

// hurry drains a level for as long as the rush can, and returns what is left of both.
func (s *stretch) hurry(level amount, part span) (amount, span) {
	r := s.rush
	if r.top == 0 || level <= r.floor || r.until <= part.from || !r.rate.exceeds(s.most.rate) {
		return level, part
	}
	lasts := min(part.until, r.until) - part.from
	if needed := r.rate.timeFor(level - r.floor); needed < lasts {
		return r.floor, span{part.from + needed, part.until}
	}
	_, back := r.rate.over(lasts)
	return level - back, span{part.from + lasts, part.until}
}
