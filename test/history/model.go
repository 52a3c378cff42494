package history

import (
	"slices"
	"time"
)

// charge is units taken from a bucket at a time. Negative ones are given back.
type charge struct {
	at     time.Duration
	amount amount
}

// doubt is which way a model leans where clocks leave room.
type doubt time.Duration

const (
	leastUsed doubt = 1  // charges are as old as they can be
	mostUsed  doubt = -1 // as recent
)

// model is one algorithm in one calendar.
type model struct {
	limit    *Limit
	calendar calendar
	// rules has the numbers that the bucket may have been under, and variants those
	// that each kind of draw met.
	rules    rules
	variants map[string]rules
	// A lease has neither of these.
	refunds []refund
	grants  []grant
	start   time.Time
	skew    time.Duration
}

// modelOf returns the model of a bucket under some tenures of one calendar. With sharers
// it is that of a lease, which is one of so many at each time.
func (t *timeline) modelOf(l *Limit, all tenures, sharers func(time.Duration) int) *model {
	m := &model{limit: l, calendar: all.calendar(), rules: t.rulesOf(all, sharers), variants: map[string]rules{}, start: t.Start, skew: t.Skew}
	for _, name := range l.variantNames() {
		m.variants[name] = t.rulesOf(all.where(func(e *tenure) bool { return e.variant == name }), sharers)
	}
	return m
}

// used returns how much of the charges still counts at now, and a time before which
// none does. They come newest first, and none is later than now.
func (m *model) used(charges []charge, now time.Duration, lean doubt) (used amount, from time.Duration) {
	shift := time.Duration(lean) * m.skew
	switch {
	case m.limit.Algorithm.refills():
		return m.level(charges, now+shift, lean)
	case m.limit.Algorithm == Concurrency: // only what is held counts
		return 0, now
	case m.limit.Algorithm == AnchoredWindow && lean == leastUsed: // its window may just have ended: see anchors
		return 0, now
	}
	now += shift
	charges = net(charges)
	from = m.calendar.horizon(m.limit.Algorithm, m.start, now) + shift
	used = since(charges, from)
	if m.limit.Algorithm == SlidingWindow {
		w := m.calendar.window(m.start, now)
		current := since(charges, w.from+shift)
		previous := (used - current).times(w.until-now, m.calendar.period)
		if lean == mostUsed {
			previous = previous.ceil()
		}
		used = current + previous
	}
	return used, from
}

// level is used for a bucket that refills.
func (m *model) level(charges []charge, now time.Duration, lean doubt) (level amount, from time.Duration) {
	last, from := now, now
	for _, c := range slices.Backward(charges) {
		at := min(c.at-time.Duration(lean)*m.skew, now)
		level = m.rules.drain(level, span{last, at}, lean)
		if level == 0 {
			from = c.at
		}
		level, last = max(level+c.amount, 0), at
	}
	return m.rules.drain(level, span{last, now}, lean), from
}

func since(charges []charge, from time.Duration) (sum amount) {
	for _, c := range charges {
		if c.at < from {
			break
		}
		sum += c.amount
	}
	return sum
}

// regained returns the most that time gives back to a bucket over s, beyond the capacity
// that it may start with.
func (m *model) regained(s span) amount {
	capacity := m.rules.during(s).most.capacity
	s = s.widened(m.skew)
	switch m.limit.Algorithm {
	case TokenBucket, LeakyBucket:
		return m.rules.refill(s)
	case SlidingLog:
		return capacity.times((s.until-s.from)/m.calendar.period, 1)
	case AnchoredWindow:
		return capacity.times((s.until-s.from)/m.calendar.period+1, 1)
	case FixedWindow, SlidingWindow:
		first, last := m.calendar.window(m.start, s.from), m.calendar.window(m.start, s.until)
		length := first.until - first.from
		return capacity.times((last.from-first.from+length/2)/length, 1) // months differ in length
	}
	return 0
}

// bound returns the most that a bucket admits over s.
func (m *model) bound(s span) amount {
	capacity := m.rules.during(s).most.capacity
	bound := capacity + m.regained(s) + granted(m.grants, s)
	for _, r := range m.refunds {
		if r.overlaps(s) {
			bound += min(r.most, capacity)
		}
	}
	return bound
}
