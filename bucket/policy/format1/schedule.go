package format1

import (
	_ "embed" // for the zones' names
	"strings"
	"time"

	"github.com/varco-limiter/varco/bucket"
	"github.com/varco-limiter/varco/bucket/policy/internal/compiled"
)

//go:embed zones.txt
var zoneNames string

// zone returns a zone's name in its own letter case, or nothing for UTC.
func (n *node) zone() (found string) {
	if n == nil || n.is("UTC") {
		return ""
	}
	for name := range strings.FieldsSeq(zoneNames) {
		if n.is(name) {
			found = name
			break
		}
	}
	n.require(found != "", "a zone")
	return found
}

func (n *node) schedule() (schedule []compiled.Scaling) {
	for _, item := range n.list(100) {
		fs := item.fields("during scale")
		during := fs["during"].fields("days hours from until")
		item.require(len(during) > 0 && fs["scale"] != nil, "during and scale")
		s := compiled.Scaling{From: during["from"].date(), Until: during["until"].date(), Scale: fs["scale"].scale(0, 1, maxScale)}
		item.require(s.Until == 0 || s.From <= s.Until, "from before until")
		s.Start, s.End = during["hours"].hours()
		for _, days := range during["days"].some() {
			s.Days |= days.days()
		}
		schedule = append(schedule, s)
	}
	return schedule
}

// cutRange splits at a hyphen, or at the dash that word processors put for it.
func cutRange(s string) (first, last string, isRange bool) {
	first, last, isRange = strings.Cut(strings.ReplaceAll(s, "–", "-"), "-")
	return strings.TrimSpace(first), strings.TrimSpace(last), isRange
}

// days returns a bit for each day, from Sunday up. A range may pass the end of the week.
func (n *node) days() (days uint8) {
	for part := range strings.SplitSeq(n.text(), ",") {
		from, to, isRange := cutRange(part)
		if !isRange {
			to = from
		}
		last := n.weekdayIn(to)
		days |= 1 << last
		for d := n.weekdayIn(from); d != last; d = (d + 1) % 7 {
			days |= 1 << d
		}
	}
	return days
}

// weekdayIn reads an English name, or its first three letters or more.
func (n *node) weekdayIn(part string) time.Weekday {
	d := time.Sunday
	for d <= time.Saturday && !strings.HasPrefix(strings.ToLower(d.String()), strings.ToLower(part)) {
		d++
	}
	n.require(d <= time.Saturday && len(part) >= 3, "a day of the week")
	return d
}

func (n *node) hours() (start, end time.Duration) {
	if n == nil {
		return 0, 0
	}
	from, to, _ := cutRange(n.text())
	start, end = n.clockIn(from), n.clockIn(to)
	n.require(start != day && start != end, "a range of hours")
	return start, end % day
}

func (n *node) clockIn(part string) time.Duration {
	if part == "24:00" {
		return day
	}
	t, err := time.Parse("15:04", part)
	n.require(err == nil, "a time of day")
	return time.Duration(t.Hour())*time.Hour + time.Duration(t.Minute())*time.Minute
}

// date counts days from 1970-01-01.
func (n *node) date() bucket.Date {
	if n == nil {
		return 0
	}
	t, err := time.Parse("2006-1-2", strings.ReplaceAll(n.text(), "/", "-"))
	n.require(err == nil && t.Year() >= 1971 && t.Year() <= 2200, "a date from 1971 to 2200")
	return bucket.Date(t.Unix() / int64(day/time.Second))
}
