package usage

import (
	"slices"
	"time"

	"github.com/varco-limiter/varco/bucket"
)

// account is one subject's usage under one limit.
type account struct {
	values Values
	days   days
	// cycles says which billing window each day is in, oldest first.
	cycles  []cycle
	windows [2]Window
	// changed is the last entry of the log that changed it, and counted the last in which an owner did.
	changed, counted uint64
}

// cycle is the billing windows from one day on, until the next cycle's.
type cycle struct {
	period   time.Duration
	from     bucket.Date
	startsOn int32
}

func (t *Terms) cycle() cycle {
	c := cycle{period: bucket.Month}
	if billable(t.Period) {
		c.period = t.Period
	}
	if c.period == bucket.Month {
		c.startsOn = int32(max(t.StartsOn, 1))
	}
	return c
}

func (c cycle) window(d bucket.Date) (start, end bucket.Date) {
	return d.Window(c.period, int(c.startsOn))
}

func (c cycle) sameWindows(other cycle) bool {
	return c.period == other.period && c.startsOn == other.startsOn
}

// billingWindow returns the window that has a day. A change of cycle cuts short the windows on both sides.
func (a *account) billingWindow(d bucket.Date) (start, end bucket.Date) {
	i := len(a.cycles) - 1
	for i > 0 && a.cycles[i].from > d {
		i--
	}
	start, end = a.cycles[i].window(d)
	if i+1 < len(a.cycles) {
		end = min(end, a.cycles[i+1].from)
	}
	return max(start, a.cycles[i].from), end
}

// follow puts a under the cycle of a rule that it met on a day that is not final. The window that the
// subject was in ends with the day before, unless it has ended already, so no final row changes.
func (a *account) follow(next cycle, d bucket.Date) {
	if len(a.cycles) == 0 {
		a.cycles = []cycle{next}
		return
	}
	last := &a.cycles[len(a.cycles)-1]
	if last.sameWindows(next) || d < last.from || d < a.days.last {
		return
	}
	_, end := a.billingWindow(a.days.last)
	next.from = min(d, end)
	if next.from > last.from {
		a.cycles = append(a.cycles, next)
		return
	}
	// Even a return to the cycle before does not join the two: the window that was cut short is final.
	next.from = last.from
	*last = next
}

// dropBefore drops the billing windows that ended before a day.
func (a *account) dropBefore(d bucket.Date) {
	if a.days.empty() || a.days.first >= d {
		return
	}
	start, _ := a.billingWindow(d)
	a.days.dropBefore(start)
	for len(a.cycles) > 1 && a.cycles[1].from <= start {
		a.cycles = slices.Delete(a.cycles, 0, 1)
	}
}

// window returns the one of a's latest windows that an entry of some day falls in, or nil if it is older.
func (a *account) window(e *Entry, d span, c *calendar) *Window {
	start, end := e.Terms.WindowEnd.Add(-e.Terms.Period), e.Terms.WindowEnd
	if end == 0 {
		start, end = c.windowOf(e.Terms.cycle(), d.date)
	}
	ws := &a.windows
	switch {
	case ws[0].Start == start && ws[0].End == end:
	case ws[1].Start == start && ws[1].End == end:
		return &ws[1]
	case end <= ws[0].Start && end <= ws[1].Start:
		return nil
	case end <= ws[0].Start, ws[1].End <= e.At && end < ws[0].End:
		// A variant's short windows take turns here, and leave the plan's long one alone.
		ws[1] = Window{Start: start, End: end}
		return &ws[1]
	default:
		ws[0], ws[1] = Window{Start: start, End: end}, ws[0]
	}
	return &ws[0]
}
