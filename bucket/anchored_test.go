package bucket_test

import (
	"testing"
	"time"

	"github.com/varco-limiter/varco/bucket/policy"
	"github.com/varco-limiter/varco/bucket/wire"
)

func TestAnAnchoredWindowStartsAtTheFirstHit(t *testing.T) {
	s := newSubject(t, "rate: 3/minute, algorithm: anchored_window")
	equal(t, "the first reset", s.check(50*second, 1).After.Reset, minute)
	equal(t, "past the clock's minute", s.passes(70*second, 5), 2)
	equal(t, "retry", s.check(80*second, 1).Retry, 30*second)
	equal(t, "just before its end", s.left(110*second-time.Microsecond), 0)
	equal(t, "at its end", s.left(110*second), 3)
	equal(t, "the next starts at the next hit", s.check(145*second, 1).After.Reset, minute)
}

func TestOnlyAnAdmissionOpensAnAnchoredWindow(t *testing.T) {
	s := newSubject(t, "rate: 3/minute, algorithm: anchored_window")
	s.check(0, 4)
	s.Lose(s.rule, start.Add(second), 0)
	equal(t, "reset", s.check(30*second, 1).After.Reset, minute)
	s.Charge(s.rule, -1)
	equal(t, "full after the refund", s.Full(s.rule), true)
	equal(t, "reset after the refund", s.check(40*second, 1).After.Reset, minute)
}

func TestAnAnchoredWindowKeepsItsUseThroughAChangeOfRate(t *testing.T) {
	for keys, want := range map[string]time.Duration{"1/minute": 40 * second, "2/hour": hour - 20*second, "2/10s": 10 * second} {
		s := newSubject(t, "rate: 2/minute, algorithm: anchored_window")
		s.passes(0, 2)
		s.change(t, 20*second, "algorithm: anchored_window, rate: "+keys)
		equal(t, keys, s.check(20*second, 1).Retry, want)
	}
}

func TestAnAnchoredWindowHasNoAllowance(t *testing.T) {
	equal(t, "default", rule(t, "rate: 1000/s, algorithm: anchored_window").Allowance(), 0)
	_, err := policy.Parse([]byte("limits: [{name: a, rate: 1000/s, algorithm: anchored_window, allowance: 5}]"))
	equal(t, "one that is given is refused", err != nil, true)
}

func TestACallersBurstReachesTheOwner(t *testing.T) {
	own := rule(t, "rate: 1/s, caller_rate: true")
	carried, err := policy.ParseCallerRate("test", "10/s, Burst: 25")
	if err != nil {
		t.Fatal(err)
	}
	sent := wire.Read(wire.RuleRef(nil, own.WithCallerBurst(carried.Rate, carried.Burst).Ref()))
	s := &subject{rule: own.Limit.Resolve(sent.RuleRef())}
	equal(t, "at once", s.passes(0, 30), 25)
	equal(t, "a second later", s.passes(second, 30), 10)
	equal(t, "shown to an operator", own.LastUsed(&s.Bucket).Capacity, 25)
}
