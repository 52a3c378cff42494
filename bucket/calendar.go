package bucket

import (
	"hash/crc32"
	"time"
	_ "time/tzdata" // zones must work in an image that has no files
)

// zoneAt returns l's offset from UTC at t, and until when it holds.
func (l *Limit) zoneAt(t Instant) (offset time.Duration, until Instant) {
	if l.Zone == nil {
		return 0, Never
	}
	local := t.Time().In(l.Zone)
	_, seconds := local.Zone()
	until = Never
	if _, end := local.ZoneBounds(); !end.IsZero() {
		// In years given by rule, the time package ends a leap year's last
		// stretch a day early, which can be before t.
		until = At(end)
		if until <= t {
			until = t.Add(time.Hour)
		}
	}
	return time.Duration(seconds) * time.Second, until
}

// zoneHash tells l's zone from the others that it may have had. It is zero for UTC, and is
// stored, so it can never change.
func (l *Limit) zoneHash() uint16 {
	if l.Zone == nil {
		return 0
	}
	if cached := l.hashOfZone.Load(); cached != 0 {
		return uint16(cached)
	}
	hash := max(uint16(crc32.ChecksumIEEE([]byte(l.Zone.String()))), 1)
	l.hashOfZone.Store(uint32(hash))
	return hash
}

// windowEnd is Limit.windowEnd with r's billing day.
func (r *Rule) windowEnd(t Instant, period time.Duration) Instant {
	return r.Limit.windowEnd(t, period, r.StartsOn)
}

// windowEnd returns the end of the window of the given period that holds t. A month starts on
// the given day.
//
// The edge is found on the zone's wall clock, then followed through any change
// of offset on the way. So a day whose midnight is skipped ends when the clock
// jumps, and a repeated hour is counted in the window that it falls in.
func (l *Limit) windowEnd(t Instant, period time.Duration, startsOn int) Instant {
	offset, until := l.zoneAt(t)
	edge := nextEdge(t.Add(offset), period, startsOn)
	for {
		end := edge.Add(-offset)
		if end < until || end == until && period < Day {
			return max(end, t)
		}
		t = until
		offset, until = l.zoneAt(t)
	}
}

// nextEdge returns the first edge after wall, on a clock without zones.
func nextEdge(wall Instant, period time.Duration, startsOn int) Instant {
	switch period {
	case Year:
		return At(time.Date(wall.Time().Year()+1, time.January, 1, 0, 0, 0, 0, time.UTC))
	case Month:
		year, month, _ := wall.Time().Date()
		if edge := billingDay(year, month, startsOn); edge > wall {
			return edge
		}
		return billingDay(year, month+1, startsOn)
	}
	var origin Instant
	if period%Week == 0 {
		origin = Instant(-3 * Day) // the Monday before the epoch
	}
	return wall.Add(period - wall.Sub(origin)%period)
}

// billingDay is the given day, or the month's last if it is shorter.
func billingDay(year int, month time.Month, day int) Instant {
	last := time.Date(year, month+1, 0, 0, 0, 0, 0, time.UTC).Day()
	return At(time.Date(year, month, min(max(day, 1), last), 0, 0, 0, 0, time.UTC))
}
