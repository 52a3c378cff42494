package policy_test

import (
	"strings"
	"testing"
	"time"

	"github.com/varco-limiter/varco/bucket"
	"github.com/varco-limiter/varco/bucket/policy"
)

func TestACallersBurstIsReadAsPeopleTypeIt(t *testing.T) {
	want := bucket.CallerRate{Limit: "hook", Rate: bucket.Rate{Count: 10, Period: time.Second}, Burst: 20}
	for _, text := range []string{"10/s burst 20", "10/s, burst 20", " 10 per second; BURST=20 ", "10/1s burst: 20"} {
		if got, err := policy.ParseCallerRate("hook", text); err != nil || got != want {
			t.Errorf("%q gives %+v, %v", text, got, err)
		}
	}
}

func TestABadBurstSaysWhy(t *testing.T) {
	p, err := policy.Parse([]byte(`limits:
  - {name: hook, rate: 1/s, caller_rate: true}
  - {name: hits, rate: 1/s, caller_rate: true, algorithm: anchored_window}`))
	if err != nil {
		t.Fatal(err)
	}
	for _, tc := range [][3]string{
		{"hook", "10/s burst", "no valid burst"}, {"hook", "10/s burst 0", "no valid burst"}, {"hook", "10/s burst 1,500", "no valid burst"},
		{"hook", "fast burst 2", "is not a rate"}, {"hook", "0/s burst 2", "a rate above 0"}, {"hits", "10/s burst 2", "has no burst"},
	} {
		carried, err := policy.ParseCallerRate(tc[0], tc[1])
		if err == nil {
			_, err = p.Match(&bucket.Check{Cost: 1, Rates: []bucket.CallerRate{carried}}, nil)
		}
		if err == nil || !strings.Contains(err.Error(), tc[2]) {
			t.Errorf("%q: got %v, want %q", tc[1], err, tc[2])
		}
	}
}
