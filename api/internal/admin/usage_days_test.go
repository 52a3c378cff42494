package admin

import (
	"strings"
	"testing"
	"time"

	"github.com/varco-limiter/varco/bucket"
	"github.com/varco-limiter/varco/bucket/policy"
)

func TestDaysAsPeopleTypeThem(t *testing.T) {
	// It is the 5th in UTC already.
	now := time.Date(2027, time.January, 4, 22, 0, 0, 0, policy.Zone("America/New_York"))
	spell := func(d bucket.Date) string { return time.Unix(0, 0).UTC().AddDate(0, 0, int(d)).Format(time.DateOnly) }
	const fourth, february = "2027-01-04 2027-01-04", "2028-02-01 2028-02-29"
	for text, want := range map[string]string{
		"2027-01-04": fourth, " 2027-1-4 ": fourth, "2027/01/04": fourth, "4 jan 2027": fourth, "January 4, 2027": fourth,
		"4.1.2027": fourth, "Today": fourth, "2027-01-05T01:00:00Z": fourth, "2027-01-04 14:05": fourth,
		"yesterday": "2027-01-03 2027-01-03", "30d": "2026-12-05 2026-12-05",
		"2028-02": february, "feb 2028": february, "02/2028": february,
		"2027-01-04T00:00:00-05:00": "2027-01-04 2027-01-03",
		"01/02/2027":                "day or the month first", "2027-02-30": "expected a date", "soon": "expected a date",
	} {
		first, last, err := daysOf(text, now)
		got := spell(first) + " " + spell(last)
		if err != nil {
			got = err.Error()
		}
		if !strings.Contains(got, want) {
			t.Errorf("%q: got %s, want %s", text, got, want)
		}
	}
}
