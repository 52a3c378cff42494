package policy_test

import (
	"testing"
	"time"

	"github.com/varco-limiter/varco/bucket"
	"github.com/varco-limiter/varco/bucket/policy"
)

func TestParseRate(t *testing.T) {
	for text, period := range map[string]time.Duration{
		"100/s": time.Second, "100/sec": time.Second, "100/250ms": 250 * time.Millisecond, "100/0.5s": 500 * time.Millisecond,
		"100/m": time.Minute, " 100 / Minute ": time.Minute, "100 PER 15 minutes": 15 * time.Minute, "100/10s": 10 * time.Second,
		"100/1h": time.Hour, "100/1h30m": 90 * time.Minute, "0100/DAY": bucket.Day, "100/week": bucket.Week, "100/366d": 366 * bucket.Day,
		"1_00/month": bucket.Month, "100/1 month": bucket.Month, "100/year": bucket.Year,
	} {
		want := bucket.Rate{Count: 100, Period: period}
		for _, spelling := range []string{text, want.String()} {
			if got, err := policy.ParseRate(spelling); got != want || err != nil {
				t.Errorf("%q: got %v, %v; want %v", spelling, got, err, want)
			}
		}
	}
	for _, text := range []string{
		"", "100", "/s", "100/", "100/1", "-1/s", "+1/s", "1e3/s", "1.000/s", "10k/s", "1000000000000000/s", "1/s/s", "1/M", "1/15M",
		"1/0s", "1/-1s", "1/0.5ms", "1/1.5ms", "1/367d", "1/2months", "1/11y", "1/9999999999999999999s", "1/1h30", "unlimited",
	} {
		if got, err := policy.ParseRate(text); err == nil {
			t.Errorf("%q was read as %v", text, got)
		}
	}
}

func TestParseDuration(t *testing.T) {
	for text, want := range map[string]time.Duration{
		"90s": 90 * time.Second, "15m": 15 * time.Minute, "7d": bucket.Week, "1h 30m0s": 90 * time.Minute, "1.5 Hours": 90 * time.Minute, "0s": 0,
	} {
		if got, err := policy.ParseDuration(text); got != want || err != nil {
			t.Errorf("%q: got %v, %v; want %v", text, got, err, want)
		}
	}
	for _, text := range []string{"", "15", "h", "-1s", "1,5h", "1.2.3s", "1month", "36501d", "36500d1d", "9000000000000000w"} {
		if got, err := policy.ParseDuration(text); err == nil {
			t.Errorf("%q was read as %v", text, got)
		}
	}
}
