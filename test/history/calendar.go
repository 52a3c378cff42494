package history

import "time"

const day = 24 * time.Hour

// calendar places a rule's windows. Rules with the same one share a count. It is zero
// for an algorithm without windows.
type calendar struct {
	period time.Duration
	// billingDay is zero but for a Month.
	billingDay int
}

// window returns the window that holds t, on a history's clock. Its end belongs to the next.
func (c calendar) window(start time.Time, t time.Duration) span {
	if c.period != Month {
		from := t - (time.Duration(start.UnixNano())+t)%c.period
		return span{from, from + c.period}
	}
	year, month, _ := start.Add(t).UTC().Date()
	edge := func(month time.Month) time.Duration {
		last := time.Date(year, month+1, 0, 0, 0, 0, 0, time.UTC).Day()
		return time.Date(year, month, min(c.billingDay, last), 0, 0, 0, 0, time.UTC).Sub(start)
	}
	if t < edge(month) {
		month--
	}
	return span{edge(month), edge(month + 1)}
}

// horizon returns when the oldest unit that counts at t was used.
func (c calendar) horizon(a Algorithm, start time.Time, t time.Duration) time.Duration {
	switch a {
	case SlidingLog, AnchoredWindow:
		return t - c.period + 1
	case SlidingWindow:
		return c.window(start, t).from - c.period
	}
	return c.window(start, t).from
}
