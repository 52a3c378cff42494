package admin

import (
	"errors"
	"fmt"
	"regexp"
	"strings"
	"time"

	"github.com/varco-limiter/varco/bucket"
	"github.com/varco-limiter/varco/bucket/policy"
	"github.com/varco-limiter/varco/bucket/sheet"
)

// readDays returns the first and the last day of an export, or zero for an end that is left open.
// Days are those of now's zone.
func readDays(from, until string, now time.Time) (first, last bucket.Date, err error) {
	first, _, err = daysOf(from, now)
	if err != nil {
		return 0, 0, bucket.Invalid("from", "%v", err)
	}
	_, last, err = daysOf(until, now)
	if err != nil {
		return 0, 0, bucket.Invalid("until", "%v", err)
	}
	if last != 0 && last < first {
		return 0, 0, bucket.Invalid("until", "is before from")
	}
	return first, last, nil
}

var (
	monthLayouts = []string{"2006-1", "2006/1", "1/2006", "Jan 2006", "January 2006"}
	// dayOrMonthFirst is 01/02/2027, which is in January in some places and in February in others.
	dayOrMonthFirst = regexp.MustCompile(`^\d\d?[/-]\d\d?[/-]\d+$`)
	errNoDay        = errors.New("expected a date (2027-01-04), a month (2027-01), today, yesterday or an age (30d)")
)

// daysOf returns the day that a text stands for as a start, and as an end.
func daysOf(text string, now time.Time) (first, last bucket.Date, _ error) {
	text = strings.Join(strings.Fields(text), " ")
	if text == "" {
		return 0, 0, nil
	}
	start, end, err := spanOf(text, now)
	switch {
	case err != nil && dayOrMonthFirst.MatchString(text):
		return 0, 0, fmt.Errorf("%.40q could have the day or the month first; write the year first, as in 2027-01-04", text)
	case err != nil || start.Year() > 9999:
		return 0, 0, fmt.Errorf("%w; found %.40q", errNoDay, text)
	}
	// Zero would leave the end open, and no usage is from before 1970.
	return max(bucket.DateOf(start), 1), max(bucket.DateOf(end.Add(-time.Nanosecond)), 1), nil
}

// spanOf returns the time that a text names, and the first that is after it. An instant is both, so an
// export until a midnight ends with the day before.
func spanOf(text string, now time.Time) (start, end time.Time, _ error) {
	// A date is read in UTC, where every day has its midnight.
	today := time.Date(now.Year(), now.Month(), now.Day(), 0, 0, 0, 0, time.UTC)
	switch strings.ToLower(text) {
	case "today":
		return today, today.AddDate(0, 0, 1), nil
	case "yesterday":
		return today.AddDate(0, 0, -1), today, nil
	}
	for _, layout := range monthLayouts {
		if month, err := time.Parse(layout, text); err == nil {
			return month, month.AddDate(0, 1, 0), nil
		}
	}
	if age, err := policy.ParseDuration(text); err == nil {
		return now.Add(-age), now.Add(-age), nil
	}
	if day, _, err := sheet.NewClock(time.UTC, sheet.NoDateOrder).Time(text + " 00:00"); err == nil && !strings.Contains(text, ":") {
		return day, day.AddDate(0, 0, 1), nil
	}
	instant, _, err := sheet.NewClock(now.Location(), sheet.NoDateOrder).Time(text)
	return instant.In(now.Location()), instant.In(now.Location()), err
}
