package history

import "time"

// charge is units taken from a bucket at a time.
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

// model is one algorithm under one set of rules.
type model struct {
	limit *Limit
	rules rules
	start time.Time
	skew  time.Duration
}

// used returns how much of the charges still counts at now. They come newest
// first, and none is later than now.
func (m *model) used(charges []charge, now time.Duration, lean doubt) (used amount) {
	shift := time.Duration(lean) * m.skew
	now += shift
	switch m.limit.Algorithm {
	case TokenBucket, LeakyBucket:
		// A bucket lacks what it lacks by its worst span: all that was taken
		// since some moment, less what has come back since.
		var sum amount
		for _, c := range charges {
			sum += c.amount
			back, most := m.rules.refill(span{c.at - shift, now}, m.limit.Period)
			if lean == leastUsed {
				back = most
			}
			used = max(used, sum-back)
		}
	case FixedWindow:
		used = since(charges, m.window(now).from+shift)
	case SlidingLog:
		used = since(charges, now-m.limit.Period+shift+1)
	case SlidingWindow:
		w := m.window(now)
		used = since(charges, w.from+shift)
		previous := (since(charges, w.from-m.limit.Period+shift) - used).times(w.until-now, m.limit.Period)
		if lean == mostUsed {
			previous = previous.ceil()
		}
		used += previous
	case Concurrency: // only what is held counts
	}
	return used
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

// regained returns the most that a bucket gets back over s, beyond the capacity
// that it may start with.
func (m *model) regained(s span) amount {
	capacity := m.rules.during(s).most.capacity
	s = span{s.from - m.skew, s.until + m.skew}
	switch m.limit.Algorithm {
	case TokenBucket, LeakyBucket:
		_, most := m.rules.refill(s, m.limit.Period)
		return most
	case SlidingLog:
		return capacity.times((s.until-s.from)/m.limit.Period, 1)
	case FixedWindow, SlidingWindow:
		first, last := m.window(s.from), m.window(s.until)
		length := first.until - first.from
		return capacity.times((last.from-first.from+length/2)/length, 1) // months differ in length
	}
	return 0
}

// bound returns the most that a bucket admits over s.
func (m *model) bound(s span) amount { return m.rules.during(s).most.capacity + m.regained(s) }

// window returns the window that holds t. Its end belongs to the next.
func (m *model) window(t time.Duration) span {
	if m.limit.Period == Month {
		year, month, _ := m.start.Add(t).UTC().Date()
		first := time.Date(year, month, 1, 0, 0, 0, 0, time.UTC)
		return span{first.Sub(m.start), first.AddDate(0, 1, 0).Sub(m.start)}
	}
	from := t - (time.Duration(m.start.UnixNano())+t)%m.limit.Period
	return span{from, from + m.limit.Period}
}
