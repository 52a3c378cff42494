package policy_test

import (
	"strings"
	"testing"
	"time"
	"unicode"

	"github.com/varco-limiter/varco/bucket"
	"github.com/varco-limiter/varco/bucket/policy"
)

func FuzzParseRate(f *testing.F) {
	for _, seed := range []string{"120/s", "1_000 per 15 Minutes", "0/1h30m", "9/0.5s", "5/month", "999999999999999/366d", "1/\x1b"} {
		f.Add(seed)
	}
	f.Fuzz(func(t *testing.T, text string) {
		rate, err := policy.ParseRate(text)
		if err != nil {
			if strings.ContainsFunc(err.Error(), unicode.IsControl) {
				t.Errorf("%q", err)
			}
			return
		}
		again, err := policy.ParseRate(rate.String())
		if again != rate || rate.Count < 0 || rate.Count > bucket.MaxUnits || rate.Period < time.Millisecond {
			t.Errorf("%#v is written %s, and read back as %#v, %v", rate, rate, again, err)
		}
	})
}

// FuzzParseDuration holds it to the standard library, where both read a text.
func FuzzParseDuration(f *testing.F) {
	for _, seed := range []string{"90s", "1h30m", "1.5h", "0.001ms", "7d", "36500d"} {
		f.Add(seed)
	}
	f.Fuzz(func(t *testing.T, text string) {
		got, err := policy.ParseDuration(text)
		want, unknown := time.ParseDuration(text)
		// The library's fractions are floats.
		if err == nil && (got < 0 || unknown == nil && (got-want).Abs() > time.Duration(len(text))) {
			t.Errorf("got %v, want %v", got, want)
		}
	})
}
