package bucket

import "time"

// Scale multiplies a rate, in thousandths.
type Scale int64

// The scale that changes nothing, and the range of the others.
const (
	Unscaled Scale = 1000
	MinScale Scale = 1
	MaxScale Scale = 1000 * Unscaled
)

// Schedule scales a limit's rate by the time. The first entry that fits wins.
type Schedule []Scaling

// Scaling is one entry of a schedule.
type Scaling struct {
	During During
	Scale  Scale
}

// Date is a day of the calendar, counted from 1970-01-01.
type Date int32

// DateOf returns the date that t has in its own zone.
func DateOf(t time.Time) Date {
	y, m, d := t.Date()
	return Date(time.Date(y, m, d, 0, 0, 0, 0, time.UTC).Unix() / int64(Day/time.Second))
}

// Weekday returns d's day of the week.
func (d Date) Weekday() time.Weekday { return time.Weekday((int(d)%7 + 11) % 7) }

// During is a set of times on a zone's wall clock. Its zero value is always.
type During struct {
	// Days has bit 1<<time.Weekday set for each day that fits; none means all.
	Days uint8
	// Start and End are times of day, End exclusive; both zero means all day.
	// With End at or before Start the hours cross midnight, and belong to the
	// day on which they start.
	Start, End time.Duration
	// From and Until are inclusive; zero means unbounded.
	From, Until Date
}

func (d During) fits(date Date, clock time.Duration) bool {
	switch crosses := d.End <= d.Start; {
	case crosses && clock < d.End:
		date--
	case clock < d.Start, !crosses && clock >= d.End:
		return false
	}
	return (d.Days == 0 || d.Days&(1<<date.Weekday()) != 0) && date >= d.From && (d.Until == 0 || date <= d.Until)
}

// ScaleAt returns the scale of l's rate at t, and a later time until which it
// stays so.
func (l *Limit) ScaleAt(t Instant) (scale Scale, until Instant) {
	if len(l.Schedule) == 0 {
		return Unscaled, Never
	}
	offset, zoneEnds := l.zoneAt(t)
	local := time.Duration(t) + offset
	date, clock := Date(local/Day), local%Day
	next := Day
	for _, s := range l.Schedule {
		if scale == 0 && s.During.fits(date, clock) {
			scale = s.Scale
		}
		for _, edge := range [...]time.Duration{s.During.Start, s.During.End} {
			if edge > clock {
				next = min(next, edge)
			}
		}
	}
	if scale == 0 {
		scale = Unscaled
	}
	return scale, min(t.Add(next-clock), zoneEnds)
}

// scheduleHorizon bounds how far ahead a schedule is followed for a retry or
// reset time. Past it the rate is taken as unscaled.
const scheduleHorizon = 2 * Year

// scales gives the scale at a time, and a later time until which it stays so.
type scales func(Instant) (Scale, Instant)

// stretched returns the time from one instant to another, with each part of it multiplied by its scale. It
// stops counting once it has enough.
func stretched(scaleAt scales, from, to Instant, enough time.Duration) time.Duration {
	var total Instant
	for from < to && time.Duration(total) < enough {
		scale, until := scaleAt(from)
		until = min(until, to)
		stretch, _ := mulDiv(int64(until-from), int64(scale), 0, int64(Unscaled))
		total, from = total.Add(time.Duration(stretch)), until
	}
	return time.Duration(total)
}

// after is the inverse of stretched, for l's schedule: it returns when wait has passed.
func (l *Limit) after(from Instant, wait time.Duration) Instant {
	if len(l.Schedule) == 0 {
		return from.Add(wait)
	}
	return afterStretched(l.ScaleAt, from, wait)
}

func afterStretched(scaleAt scales, from Instant, wait time.Duration) Instant {
	for horizon := from.Add(scheduleHorizon); from < horizon; {
		scale, until := scaleAt(from)
		stretch, _ := mulDiv(int64(until-from), int64(scale), 0, int64(Unscaled))
		if wait <= time.Duration(stretch) {
			return from.Add(time.Duration(mulDivUp(int64(wait), int64(Unscaled), 0, int64(scale))))
		}
		wait, from = wait-time.Duration(stretch), until
	}
	return from.Add(wait)
}

// capacityAt returns r's capacity at t, and a later time until which it stays
// so. A schedule scales a window's count, but never a burst.
func (r *Rule) capacityAt(t Instant) (Units, Instant) {
	if len(r.Limit.Schedule) == 0 || r.Limit.Algorithm.Refills() {
		return r.share.of(r.Capacity), Never
	}
	scale, until := r.Limit.ScaleAt(t)
	return r.scaledCapacity(scale), until
}

// ScheduledCapacity returns r's capacity as its limit's schedule scales it at t.
func (r *Rule) ScheduledCapacity(t Instant) Units {
	capacity, _ := r.capacityAt(t)
	return capacity
}

// peakCapacity is no less than r's capacity at any time.
func (r *Rule) peakCapacity() Units {
	peak := Unscaled
	if !r.Limit.Algorithm.Refills() {
		for _, s := range r.Limit.Schedule {
			peak = max(peak, s.Scale)
		}
	}
	return r.scaledCapacity(peak)
}

func (r *Rule) scaledCapacity(scale Scale) Units {
	capacity, _ := mulDiv(int64(r.Capacity), int64(scale), 0, int64(Unscaled))
	return r.share.of(min(Units(capacity), MaxUnits))
}
