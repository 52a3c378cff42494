package bucket_test

import (
	"testing"
	"time"

	"github.com/varco-limiter/varco/bucket"
	"github.com/varco-limiter/varco/bucket/policy"
)

// start is a whole minute, and a Monday.
var start = date("2027-03-01T00:00:00Z")

func date(text string) bucket.Instant {
	t, err := time.Parse(time.RFC3339, text)
	if err != nil {
		panic(err)
	}
	return bucket.At(t)
}

const (
	ms     = time.Millisecond
	second = time.Second
	minute = time.Minute
	hour   = time.Hour
)

// rule returns the rule of a limit that has these keys beside its name.
func rule(t testing.TB, keys string) *bucket.Rule {
	t.Helper()
	p, err := policy.Parse([]byte("limits: [{name: test, " + keys + "}]"))
	if err != nil {
		t.Fatal(err)
	}
	return p.Limits[0].Rules[0]
}

// subject is one bucket, used as an owner uses it. Times are from start.
type subject struct {
	bucket.Bucket
	rule *bucket.Rule
}

func newSubject(t testing.TB, keys string) *subject {
	t.Helper()
	return &subject{rule: rule(t, keys)}
}

func (s *subject) act(at time.Duration, cost bucket.Units, act bucket.Act) bucket.Verdict {
	cells := []bucket.Cell{{Draw: bucket.Draw{Rule: s.rule, Need: cost, Cost: cost}, Bucket: s.Bucket}}
	cells[0].Bucket.Advance(s.rule, start.Add(at))
	bucket.Apply(cells, bucket.Judge(cells), &act)
	s.Bucket = cells[0].Bucket
	return cells[0].Verdict
}

func (s *subject) check(at time.Duration, cost bucket.Units) bucket.Verdict {
	return s.act(at, cost, bucket.Act{})
}

// passes returns how many of some checks at one time pass.
func (s *subject) passes(at time.Duration, checks int) (passed int) {
	for range checks {
		if s.check(at, 1).Reason == bucket.Fits {
			passed++
		}
	}
	return passed
}

func (s *subject) reserve(at time.Duration, id bucket.HoldID, n bucket.Units, ttl time.Duration) bool {
	return s.act(at, n, bucket.Act{Hold: id * bucket.HoldIDStep, ReserveUntil: start.Add(at + ttl)}).Reason == bucket.Fits
}

func (s *subject) settle(at time.Duration, id bucket.HoldID, used bucket.Units) bool {
	return s.Amend(s.rule, bucket.Amendment{Hold: id * bucket.HoldIDStep, Used: used, At: start.Add(at)})
}

// left returns what is available at a time, without touching the bucket.
func (s *subject) left(at time.Duration) bucket.Units {
	b := s.Clone()
	b.Advance(s.rule, start.Add(at))
	return b.Available(s.rule)
}

// change puts the limit under a new policy.
func (s *subject) change(t testing.TB, at time.Duration, keys string) {
	t.Helper()
	next := rule(t, keys)
	next.Limit.Follow(s.rule.Limit, start.Add(at))
	s.rule = next
}

func equal[T comparable](t testing.TB, what string, got, want T) {
	t.Helper()
	if got != want {
		t.Errorf("%s: got %v, want %v", what, got, want)
	}
}
