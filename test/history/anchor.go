package history

import (
	"slices"
	"time"
)

// anchors checks where an anchored window starts. After a period in which nothing can have been
// charged, no window is open. The next opens no sooner than the first call, and each later one at
// least a period after the one before. So that bucket has one capacity less than spans must allow.
func (v *verifier) anchors(l *ledger, owned []sure, m *model) {
	if l.limit.Algorithm != AnchoredWindow || len(l.tenures.calendars()) > 1 {
		return
	}
	for _, first := range l.possible {
		if !l.closedAt(first.begins, m.calendar.period+2*v.Skew) {
			continue
		}
		var sum amount
		since := slices.DeleteFunc(slices.Clone(owned), func(e sure) bool { return e.op.Call < first.begins })
		slices.SortFunc(since, func(a, b sure) int { return int(a.op.Return - b.op.Return) })
		for _, last := range since {
			sum += last.charged
			s := span{first.begins, last.op.Return}
			if bound := m.bound(s) - m.rules.during(s).most.capacity; sum > bound {
				v.broken(WithinLimit, l, s.until, "%v admitted from %v, when no window was open, to %v, where the bound is %v; the last was %v",
					sum, s.from, s.until, bound, last.op)
				return
			}
		}
	}
}

// closedAt reports whether all that began before a time had been charged a period before it.
func (l *ledger) closedAt(at, period time.Duration) bool {
	return !slices.ContainsFunc(l.possible, func(e possible) bool { return e.begins < at && e.ends > at-period })
}
