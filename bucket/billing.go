package bucket

import "time"

// The range of a limit's KeepUsage.
const (
	MinKeepUsage = Day
	MaxKeepUsage = 3660 * Day
)

// KeepUsageGrace is how long a shorter KeepUsage waits before it deletes anything, so that a
// rollback can undo a mistake.
const KeepUsageGrace = 7 * Day

// DayEnd returns the end of the day that holds t, in l's zone.
func (l *Limit) DayEnd(t Instant) Instant { return l.windowEnd(t, Day, 0) }

// WindowEnd returns the end of r's fixed window that holds t.
func (r *Rule) WindowEnd(t Instant) Instant { return r.windowEnd(t, r.Rate.Period) }

// Window returns the first day of the fixed window that holds d, and the first of the next. The period
// is a month, a year or whole days.
func (d Date) Window(period time.Duration, startsOn int) (start, end Date) {
	day := Instant(Day)
	last := nextEdge(Instant(d)*day, period, startsOn)
	// A month or a year of the calendar is up to a day longer than its mean.
	first := nextEdge(last.Add(-period-2*Day), period, startsOn)
	for next := nextEdge(first, period, startsOn); next < last; next = nextEdge(first, period, startsOn) {
		first = next
	}
	return Date(first / day), Date(last / day)
}

// CreditSpentSince returns how much less is left of b's grants than in an earlier list of them. A grant
// that has expired meanwhile was not spent.
func (b *Bucket) CreditSpentSince(before []Credit) (spent Units) {
	if len(before) == 0 || len(b.Credits) == 0 || &before[0] == &b.Credits[0] { // Spending makes a new list.
		return 0
	}
	left := make(map[CreditID]Units, len(before))
	for i := range before {
		left[before[i].ID] = before[i].Left
	}
	for i := range b.Credits {
		if had, ok := left[b.Credits[i].ID]; ok {
			spent += had - b.Credits[i].Left
		}
	}
	return spent
}
