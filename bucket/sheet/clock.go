package sheet

import (
	"cmp"
	"errors"
	"fmt"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"time"
)

// DateOrder says which of the first two numbers in 01/02/2027 is the day.
type DateOrder uint8

// The orders. Without one, a date of that form is refused.
const (
	NoDateOrder DateOrder = iota
	DayFirst
	MonthFirst
)

// A Clock reads one file's times, as servers log them and as databases and spreadsheets
// export them.
type Clock struct {
	zone  *time.Location
	order DateOrder
	// dates has the layouts that a time may start with.
	dates []string
	// last is the whole layout that fitted last, as it nearly always does again.
	last string
}

// NewClock returns a clock for which a time without an offset is in a zone. Nil is UTC.
func NewClock(zone *time.Location, order DateOrder) *Clock {
	dates := []string{"2006-1-2", "2006/1/2", "2/Jan/2006", "2-Jan-2006", "2 Jan 2006", "2 January 2006", "Jan 2 2006", "January 2 2006", "Mon 2 Jan 2006"}
	switch order {
	case NoDateOrder: // those who write points put the day first
		dates = append(dates, "2.1.2006")
	case DayFirst:
		dates = append(dates, "2/1/2006", "2.1.2006", "2-1-2006", "2/1/06")
	case MonthFirst:
		dates = append(dates, "1/2/2006", "1.2.2006", "1-2-2006", "1/2/06")
	}
	return &Clock{zone: cmp.Or(zone, time.UTC), order: order, dates: dates}
}

var (
	// Of the names of zones only these say what the offset is.
	plainTime = strings.NewReplacer(", ", " ", " @ ", " ", "\u00a0", " ", "\u202f", " ", " +0000 UTC", "Z", " UTC", "Z", " GMT", "Z")
	// epoch is in seconds or their thousandths, millionths or billionths, from 2001
	// on. A shorter number could be anything, such as a spreadsheet's count of days.
	epoch = regexp.MustCompile(`^(\d{10})(?:[.,](\d+)|((?:\d{3}){0,3}))$`)
	// exponent is a Unix time as some encoders of JSON write a float: 1.7381559e+09.
	exponent = regexp.MustCompile(`^(\d)\.(\d+)[eE]\+?0?(?:9|12|15|18)$`)
	// timeOfDay splits a text into its date, what joins the two, and the rest.
	timeOfDay = regexp.MustCompile(`^(.{6,}?)([ T:])(\d\d?:\d\d.*)$`)
	ambiguous = regexp.MustCompile(`^\d\d?[/-]\d\d?[/-]\d\d(\d\d)?\b`)
)

// ErrNoTime is the error of a text that is no time in any spelling.
var ErrNoTime = errors.New("is not a time")

// Time reads a date with a time of day, or a Unix time. It reports whether the text has no offset, and
// so can mean two instants at the end of summer time.
func (c *Clock) Time(text string) (_ time.Time, local bool, _ error) {
	if stamp, err := time.ParseInLocation(c.last, text, c.zone); err == nil && text != "" {
		return stamp, c.local(), nil
	}
	m := epoch.FindStringSubmatch(withoutExponent(text))
	if m != nil {
		seconds, _ := strconv.ParseInt(m[1], 10, 64)
		nanoseconds, _ := strconv.ParseInt((m[2] + m[3] + "000000000")[:9], 10, 64)
		return time.Unix(seconds, nanoseconds), false, nil
	}
	plain := plainTime.Replace(strings.ToUpper(text))
	stamp, err := time.ParseInLocation(c.last, plain, c.zone)
	if err != nil {
		c.last = c.layout(plain)
		stamp, err = time.ParseInLocation(c.last, plain, c.zone)
	}
	switch {
	case err == nil && text != "":
		return stamp, c.local(), nil
	case c.order == NoDateOrder && ambiguous.MatchString(text):
		return stamp, false, fmt.Errorf("say whether the day or the month is first in %.40q, with --dates dmy or --dates mdy", text)
	}
	return stamp, false, ErrNoTime
}

// TimeOrDate is Time, and also takes a date alone for its start.
func (c *Clock) TimeOrDate(text string) (time.Time, error) {
	if !strings.Contains(text, ":") {
		if stamp, _, err := c.Time(text + " 00:00"); err == nil {
			return stamp, nil
		}
	}
	stamp, _, err := c.Time(text)
	return stamp, err
}

// local reports whether the last layout has no offset.
func (c *Clock) local() bool { return !strings.Contains(c.last, "Z07") }

// withoutExponent spells a Unix time in nanoseconds, whose digits are the same in any unit.
func withoutExponent(text string) string {
	m := exponent.FindStringSubmatch(text)
	if m == nil {
		return text
	}
	return (m[1] + m[2] + strings.Repeat("0", 18))[:19]
}

var clockLayouts = func() (layouts []string) {
	for _, hours := range []string{"15:04:05", "15:04", "3:04:05 PM", "3:04 PM"} {
		for _, offset := range []string{"", "Z07:00", "Z0700", "Z07", " Z07:00", " Z0700"} {
			layouts = append(layouts, hours+offset)
		}
	}
	return layouts
}()

// layout returns the one that text has, or none.
func (c *Clock) layout(text string) string {
	m := timeOfDay.FindStringSubmatch(text)
	if m == nil {
		return ""
	}
	fitting := func(layouts []string, text string) int {
		return slices.IndexFunc(layouts, func(layout string) bool { _, err := time.Parse(layout, text); return err == nil })
	}
	date, hours := fitting(c.dates, m[1]), fitting(clockLayouts, m[3])
	if date < 0 || hours < 0 {
		return ""
	}
	return c.dates[date] + m[2] + clockLayouts[hours]
}
