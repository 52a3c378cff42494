package format1

import (
	"slices"
	"strings"
	"time"
	"unicode"

	"github.com/varco-limiter/varco/bucket"
	"github.com/varco-limiter/varco/bucket/policy/internal/compiled"
)

// A month and a year have their mean lengths, which stand for the calendar's.
const (
	day         = 24 * time.Hour
	year        = 31_556_952 * time.Second
	month       = year / 12
	maxDuration = 100 * 365 * day
)

var unitNames = map[time.Duration][]string{
	time.Millisecond: {"ms", "msec", "millisecond", "milliseconds"},
	time.Second:      {"s", "sec", "secs", "second", "seconds"},
	time.Minute:      {"m", "min", "mins", "minute", "minutes"},
	time.Hour:        {"h", "hr", "hrs", "hour", "hours"},
	day:              {"d", "day", "days"},
	7 * day:          {"w", "wk", "week", "weeks"},
	month:            {"mo", "month", "months"},
	year:             {"y", "yr", "year", "years"},
}

// timeUnit returns zero for an unknown name, and for M, which could be minutes or months.
func timeUnit(name string) time.Duration {
	for length, names := range unitNames {
		if name != "M" && slices.Contains(names, strings.ToLower(name)) {
			return length
		}
	}
	return 0
}

// rate reads N/period or N per period, as a rate that l can have.
func (n *node) rate(l *compiled.Limit) compiled.Rate {
	count, period, slashed := strings.Cut(n.text(), "/")
	if !slashed {
		words := strings.Fields(n.text())
		n.require(len(words) > 2 && strings.EqualFold(words[1], "per"), "a rate")
		count, period = words[0], strings.Join(words[2:], " ")
	}
	period = strings.TrimSpace(period)
	r := compiled.Rate{
		Count:  bucket.Units(n.digitsIn(strings.TrimSpace(count))),
		Period: timeUnit(strings.TrimSpace(strings.TrimPrefix(period, "1"))),
	}
	if r.Period == 0 {
		r.Period = n.durationIn(period)
	}
	n.require(r.Count <= maxUnits, "up to 15 digits")
	n.require(r.Period > 0 && r.Period <= 366*day && r.Period%time.Millisecond == 0, "whole milliseconds, up to 366 days")
	n.require(l.Algorithm != concurrency, "no rate on a concurrency limit")
	n.require(l.Algorithm == fixedWindow || r.Period != month && r.Period != year, "a fixed window for the calendar")
	if l.Algorithm == slidingLog && l.Unit == "" {
		peak := bucket.Scale(unscaled)
		for _, s := range l.Schedule {
			peak = max(peak, s.Scale)
		}
		n.require(r.Count <= 10_000 && int64(r.Count)*int64(peak)/unscaled <= 10_000, "a log of up to 10000 entries")
	}
	return r
}

func (n *node) duration(byDefault, least, most time.Duration) time.Duration {
	if n == nil {
		return byDefault
	}
	d := n.durationIn(n.text())
	n.require(least <= d && d <= most, "a duration within its range")
	return d
}

// durationIn adds up the terms in a part of n's text: 90s, 1h30m, 1.5 hours.
func (n *node) durationIn(part string) (total time.Duration) {
	n.require(part != "", "a duration")
	for part != "" {
		number, rest := cutWhile(part, func(r rune) bool { return r == '.' || unicode.IsDigit(r) })
		name, rest := cutWhile(rest, unicode.IsLetter)
		thousandths := n.thousandthsIn(number)
		unit := timeUnit(name)
		n.require(unit != 0 && unit != month && unit != year, "a unit of time, up to a week")
		n.require(thousandths <= int64((maxDuration-total)/(unit/1000)), "up to 100 years")
		total += time.Duration(thousandths * int64(unit/1000))
		part = rest
	}
	return total
}

// cutWhile splits s after its first run of fitting characters, and drops the spaces that follow.
func cutWhile(s string, fits func(rune) bool) (run, rest string) {
	rest = strings.TrimLeftFunc(s, fits)
	return s[:len(s)-len(rest)], strings.TrimSpace(rest)
}
