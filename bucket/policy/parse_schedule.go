package policy

import (
	"slices"
	"strings"
	"time"

	"github.com/varco-limiter/varco/bucket"
)

func (p *parser) schedule(f field) (schedule bucket.Schedule) {
	for _, item := range p.items(f, "entries with during and scale", maxScalings) {
		faults := p.faults
		fs := p.fields(item, &scalingSection)
		if fs == nil {
			continue
		}
		if !fs["during"].set() || !fs["scale"].set() {
			p.fail(item.Line, "a schedule entry needs both during and scale")
		}
		entry := bucket.Scaling{During: p.during(fs["during"]), Scale: p.scale(fs["scale"])}
		if p.faults > faults {
			continue
		}
		switch {
		case weekdays(entry.During) == 0:
			p.warn(item.Line, "this schedule entry can never fit: none of its days falls within its dates")
		case slices.ContainsFunc(schedule, func(above bucket.Scaling) bool { return within(entry.During, above.During) }):
			p.warn(item.Line, "this schedule entry can never fit: one above it takes in all its times, and the first that fits wins")
		}
		schedule = append(schedule, entry)
	}
	return schedule
}

// weekdays returns the days of the week on which d can start.
func weekdays(d bucket.During) uint8 {
	days := d.Days
	if days == 0 {
		days = 1<<7 - 1
	}
	if d.From == 0 || d.Until == 0 {
		return days
	}
	var dated uint8
	for date := d.From; date <= min(d.Until, d.From+6); date++ {
		dated |= 1 << date.Weekday()
	}
	return days & dated
}

// within reports that outer fits whenever inner does.
func within(inner, outer bucket.During) bool {
	end := func(d bucket.During) time.Duration {
		if d.End <= d.Start {
			return d.End + bucket.Day
		}
		return d.End
	}
	return weekdays(inner)&^weekdays(outer) == 0 && inner.Start >= outer.Start && end(inner) <= end(outer) &&
		inner.From >= outer.From && (outer.Until == 0 || inner.Until != 0 && inner.Until <= outer.Until)
}

func (p *parser) scale(f field) bucket.Scale {
	const what = "a number from 0.001 to 1000 with up to three decimals, such as 1.5"
	text, ok := p.text(f, what)
	n, valid := parseThousandths(text)
	if ok && (!valid || bucket.Scale(n) < bucket.MinScale || bucket.Scale(n) > bucket.MaxScale) {
		p.expected(f, what)
	}
	return bucket.Scale(n)
}

func (p *parser) during(f field) (d bucket.During) {
	fs := p.fields(f, &duringSection)
	if fs != nil && len(f.Value.Fields) == 0 {
		p.fail(f.Line, "during: is empty; expected %s", oneOf(duringSection.keys))
	}
	for _, item := range p.some(fs["days"]) {
		d.Days |= p.days(item)
	}
	d.Start, d.End = p.hours(fs["hours"])
	d.From, d.Until = p.date(fs["from"]), p.date(fs["until"])
	if d.Until != 0 && d.Until < d.From {
		p.fail(fs["until"].Line, "until: is before from")
	}
	return d
}

// cutRange splits at a hyphen, or at the dash that word processors put for it.
func cutRange(s string) (first, last string, isRange bool) {
	first, last, isRange = strings.Cut(strings.ReplaceAll(s, "–", "-"), "-")
	return strings.TrimSpace(first), strings.TrimSpace(last), isRange
}

func (p *parser) days(f field) (days uint8) {
	const what = "days or ranges of them, such as [mon-fri] or [sat, sun]"
	text, ok := p.text(f, what)
	if !ok {
		return 0
	}
	for part := range strings.SplitSeq(text, ",") {
		from, to, isRange := cutRange(part)
		if !isRange {
			to = from
		}
		day, last := weekday(from), weekday(to)
		if day < 0 || last < 0 {
			p.expected(f, what)
			return 0
		}
		for days |= 1 << last; day != last; day = (day + 1) % 7 {
			days |= 1 << day
		}
	}
	return days
}

// weekday reads an English name or its first three letters or more; else -1.
func weekday(name string) time.Weekday {
	for day := time.Sunday; day <= time.Saturday && len(name) >= 3; day++ {
		if strings.HasPrefix(strings.ToLower(day.String()), strings.ToLower(name)) {
			return day
		}
	}
	return -1
}

func (p *parser) hours(f field) (start, end time.Duration) {
	const what = `a range on the 24-hour clock, such as "18:00-22:00"`
	text, ok := p.text(f, what)
	if !ok {
		return 0, 0
	}
	from, to, _ := cutRange(text)
	start, end = clock(from), clock(to)
	switch {
	case start < 0 || end < 0 || start == bucket.Day:
		p.expected(f, what)
	case start == end:
		p.fail(f.Line, "hours: %s could mean no time or the whole day; for the whole day, leave hours out", quote(text))
	}
	return start, end % bucket.Day
}

// clock reads a time of day, up to 24:00; else -1.
func clock(s string) time.Duration {
	if s == "24:00" {
		return bucket.Day
	}
	t, err := time.Parse("15:04", s)
	if err != nil {
		return -1
	}
	return time.Duration(t.Hour())*time.Hour + time.Duration(t.Minute())*time.Minute
}

func (p *parser) date(f field) bucket.Date {
	const what = "a date from 1971 to 2200, year first, such as 2027-11-26"
	text, ok := p.text(f, what)
	if !ok {
		return 0
	}
	t, err := time.Parse("2006-1-2", strings.ReplaceAll(text, "/", "-"))
	if err != nil || t.Year() < 1971 || t.Year() > 2200 {
		p.expected(f, what)
		return 0
	}
	return bucket.DateOf(t)
}
