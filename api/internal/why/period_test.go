package why_test

import (
	"strings"
	"testing"
	"time"

	"github.com/varco-limiter/varco/api/internal/why"
	"github.com/varco-limiter/varco/api/varcov1"
)

// now is a Friday.
var now = time.Date(2027, 1, 15, 9, 30, 20, 0, time.UTC)

func periodOf(r *varcov1.WhyRequest) string {
	p, err := why.PeriodOf(r, now)
	if err != nil {
		return err.Error()
	}
	return p.Since.UTC().Format("01-02 15:04") + " to " + p.Until.UTC().Format("01-02 15:04") + " in " + p.Zone.String()
}

func TestEverySpellingOfATimeMeansTheSame(t *testing.T) {
	for _, text := range []string{
		"2027-01-14 14:05", "2027-01-14T14:05:00Z", "2027-01-14t14:05:59.120z", " 2027/1/14  14:05 UTC ", "2027.01.14 14.05", "2027-01-14_14:05",
		"14/01/2027 14:05", "1/14/2027, 2:05:07\u202fPM", "14.1.2027 14h05", "14 Jan 2027 14:05", "January 14th, 2027 at 2:05 p.m.", "JAN 14 14:05",
		"Thu, 14 Jan 2027 14:05:00 GMT", "[14/Jan/2027:15:05:00 +0100]", "2027-01-14T15:05:00+01:00", "2027-01-14 08:35 UTC-5:30",
		"2027-01-14 15:05 europe/rome", "2027-01-14 9:05am America/New_York", "yesterday 14:05", "Yesterday at 2:05pm", "thursday 14:05", "14:05",
		"1799935500", "1799935500123", "19h25m ago", "-19h25m",
	} {
		if got := periodOf(&varcov1.WhyRequest{At: text, Timezone: "utc"}); got != "01-14 14:00 to 01-14 14:11 in UTC" {
			t.Errorf("%q: got %s", text, got)
		}
	}
}

func TestAPeriodIsWholeMinutesOrAClearError(t *testing.T) {
	for want, r := range map[string]*varcov1.WhyRequest{
		"01-15 08:30 to 01-15 09:31 in UTC":         {},
		"01-13 09:30 to 01-15 09:31 in UTC":         {Since: "2 days"},
		"01-15 09:25 to 01-15 09:31 in UTC":         {At: "now"},
		"01-15 08:55 to 01-15 09:06 in UTC":         {At: "9am"},
		"01-14 23:55 to 01-15 00:06 in UTC":         {At: "12am"},
		"01-14 00:00 to 01-15 00:00 in UTC":         {At: "2027-01-14"},
		"01-01 00:00 to 01-02 00:00 in UTC":         {At: "01/01/2027"},
		"12-31 00:00 to 01-01 00:00 in UTC":         {At: "31 dec"},
		"01-13 23:00 to 01-14 23:00 in Europe/Rome": {At: "yesterday", Timezone: "Europe/Rome"},
		"01-14 13:00 to 01-14 13:11 in UTC+01:00":   {At: "2027-01-14 14:05+01"},
		"01-14 13:00 to 01-14 14:00 in Europe/Rome": {Since: "yesterday 2pm Europe/Rome", Until: "yesterday 3pm"},

		"write 2027-01-04 or 2027-04-01": {At: "04/01/2027 14:05"},
		"twice: add +02:00 or +01:00":    {At: "2026-10-25 02:30", Timezone: "Europe/Rome"},
		"Europe/Rome skipped that time":  {At: "2026-03-29 02:30", Timezone: "Europe/Rome"},
		`"est" is not a clear time zone`: {At: "14:05 EST"},
		`timezone: "mars/olympus" is`:    {Timezone: "Mars/Olympus"},
		"is now 2027-01-15 09:30 UTC":    {At: "2027-01-15 14:05"},
		"before 1970":                    {At: "0027-01-14"},
		"no such time":                   {At: "25:00"},
		`since: "soon": expected a time`: {Since: "soon"},
		`at: "2027-02-30": expected`:     {At: "2027-02-30"},
		"at: give this, or":              {At: "now", Since: "1h"},
		"since: is required":             {Until: "1h"},
		"until: must be later":           {Since: "1h", Until: "2h"},
	} {
		if got := periodOf(r); !strings.Contains(got, want) {
			t.Errorf("%v: got %s, want %s", r, got, want)
		}
	}
}
