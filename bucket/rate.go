package bucket

import (
	"math/bits"
	"strconv"
	"time"
)

// The periods that a fixed window takes from the calendar. Month and Year have
// their mean lengths, which no count of days equals.
const (
	Day   = 24 * time.Hour
	Week  = 7 * Day
	Month = Year / 12
	Year  = 31_556_952 * time.Second
)

// The range of a rate's period.
const (
	MinPeriod = time.Millisecond
	MaxPeriod = 366 * Day
)

// Rate is Count units in every Period.
type Rate struct {
	Count  Units         `json:"count"`
	Period time.Duration `json:"period_ns"`
}

// slower returns whichever of r and s gives less over time.
func (r Rate) slower(s Rate) Rate {
	rHi, rLo := bits.Mul64(uint64(r.Count), uint64(s.Period))
	sHi, sLo := bits.Mul64(uint64(s.Count), uint64(r.Period))
	if rHi < sHi || rHi == sHi && rLo <= sLo {
		return r
	}
	return s
}

var periodNames = []struct {
	length      time.Duration
	one, suffix string
}{
	{Year, "year", "year"}, {Month, "month", "month"}, {Week, "week", "w"}, {Day, "day", "d"},
	{time.Hour, "hour", "h"}, {time.Minute, "minute", "m"}, {time.Second, "s", "s"},
	{time.Millisecond, "ms", "ms"},
}

// String spells r as a policy does: 5/minute, 100/15m.
func (r Rate) String() string {
	count := strconv.FormatInt(int64(r.Count), 10) + "/"
	for _, p := range periodNames {
		switch {
		case r.Period == p.length:
			return count + p.one
		case r.Period > 0 && r.Period%p.length == 0:
			return count + strconv.FormatInt(int64(r.Period/p.length), 10) + p.suffix
		}
	}
	return count + r.Period.String()
}
