package traffic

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

// A clock reads one file's times, as servers log them and as databases and spreadsheets
// export them.
type clock struct {
	zone  *time.Location
	order DateOrder
	// dates has the layouts that a time may start with.
	dates []string
	// last is the whole layout that fitted last, as it nearly always does again.
	last   string
	course course
}

func newClock(zone *time.Location, order DateOrder) clock {
	dates := []string{"2006-1-2", "2006/1/2", "2/Jan/2006", "2-Jan-2006", "2 Jan 2006", "2 January 2006", "Jan 2 2006", "January 2 2006", "Mon 2 Jan 2006"}
	switch order {
	case NoDateOrder: // those who write points put the day first
		dates = append(dates, "2.1.2006")
	case DayFirst:
		dates = append(dates, "2/1/2006", "2.1.2006", "2-1-2006", "2/1/06")
	case MonthFirst:
		dates = append(dates, "1/2/2006", "1.2.2006", "1-2-2006", "1/2/06")
	}
	return clock{zone: cmp.Or(zone, time.UTC), order: order, dates: dates}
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

func (c *clock) parse(text string) (time.Time, error) {
	if text == "" {
		return time.Time{}, errors.New("is missing; name its column with --column time=COLUMN")
	}
	if stamp, err := time.ParseInLocation(c.last, text, c.zone); err == nil {
		return c.place(stamp), nil
	}
	m := epoch.FindStringSubmatch(withoutExponent(text))
	if m != nil {
		seconds, _ := strconv.ParseInt(m[1], 10, 64)
		nanoseconds, _ := strconv.ParseInt((m[2] + m[3] + "000000000")[:9], 10, 64)
		return time.Unix(seconds, nanoseconds), nil
	}
	plain := plainTime.Replace(strings.ToUpper(text))
	stamp, err := time.ParseInLocation(c.last, plain, c.zone)
	if err != nil {
		c.last = c.layout(plain)
		stamp, err = time.ParseInLocation(c.last, plain, c.zone)
	}
	switch {
	case err == nil:
		return c.place(stamp), nil
	case c.order == NoDateOrder && ambiguous.MatchString(text):
		return stamp, fmt.Errorf("say whether the day or the month is first in %.40q, with --dates dmy or --dates mdy", text)
	}
	return stamp, fmt.Errorf("expected a date with a time of day, such as %s, or a Unix time; found %.40q", exampleTime, text)
}

// withoutExponent spells a Unix time in nanoseconds, whose digits are the same in any unit.
func withoutExponent(text string) string {
	m := exponent.FindStringSubmatch(text)
	if m == nil {
		return text
	}
	return (m[1] + m[2] + strings.Repeat("0", 18))[:19]
}

// place settles a time that has the last layout. Only one without an offset can mean two instants.
func (c *clock) place(stamp time.Time) time.Time {
	if strings.Contains(c.last, "Z07") {
		return stamp
	}
	return c.course.place(stamp)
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
func (c *clock) layout(text string) string {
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
