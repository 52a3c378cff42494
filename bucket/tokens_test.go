package bucket_test

import (
	"testing"
	"time"

	"github.com/varco-limiter/varco/bucket"
)

func TestAnEmptyBucketSaysWhenToRetry(t *testing.T) {
	s := newSubject(t, "rate: 2/s, burst: 100")
	equal(t, "the burst", s.passes(0, 100), 100)
	v := s.check(0, 1)
	equal(t, "one more", v.Reason, bucket.Exhausted)
	equal(t, "retry", v.Retry, 500*ms)
	equal(t, "reset", v.Before.Reset, 50*second)
	equal(t, "three a second later", s.passes(second, 3), 2)
}

func TestFrequentChecksLoseNoRefill(t *testing.T) {
	s, passed := newSubject(t, "rate: 10/30s"), 0
	for at := time.Duration(0); at <= minute; at += second {
		passed += s.passes(at, 1)
	}
	equal(t, "passed", passed, 30)
}

func TestDroppingABucketNeverRefillsItEarly(t *testing.T) {
	r, book, passed := rule(t, "rate: 3/s"), bucket.NewBook(), 0
	var d bucket.Decision
	for i := range 100 {
		now := start.Add(time.Duration(i) * 100 * ms)
		book.Decide([]bucket.Draw{{Rule: r, Need: 1, Cost: 1}}, now, &d)
		if d.Allowed {
			passed++
		}
		for other := range 100 { // These make the book sweep.
			book.Decide([]bucket.Draw{{Rule: r, Subject: bucket.Subject{Hi: uint64(i + 1), Lo: uint64(other)}, Need: 1, Cost: 1}}, now, &d)
		}
	}
	equal(t, "passed", passed, 32)
	if book.Len() > 1000 {
		t.Errorf("the book keeps %d buckets, of which at most 401 have yet to refill", book.Len())
	}
}

func TestADenialTakesNothing(t *testing.T) {
	s := newSubject(t, "rate: 10/hour")
	s.check(0, 8)
	v := s.check(0, 5)
	equal(t, "reason", v.Reason, bucket.Exhausted)
	equal(t, "remaining", v.Before.Remaining, 2)
	equal(t, "what is left passes", s.passes(0, 3), 2)
}

func TestNothingOverflows(t *testing.T) {
	for _, keys := range []string{"rate: 1000000/s", "rate: 999999999999999/ms", "rate: 999999999999999/366d"} {
		for _, idle := range []time.Duration{366 * bucket.Day, 10 * bucket.Year, 200 * bucket.Year} {
			s := newSubject(t, keys)
			s.check(0, s.rule.Capacity)
			equal(t, keys+" after "+idle.String(), s.left(idle), s.rule.Capacity)
		}
	}
	s := newSubject(t, "rate: 1000000/s")
	s.check(0, 1000000)
	equal(t, "after 12 hours", s.left(12*hour), 1000000)

	s = newSubject(t, "rate: 1/366d, charge: always")
	for range 10_000 {
		s.check(0, bucket.MaxUnits)
	}
	v := s.check(100*bucket.Year, 1)
	equal(t, "in the deepest debt", v.Reason, bucket.Exhausted)
	equal(t, "its retry and reset are far off", min(v.Retry, v.Before.Reset) > 100*bucket.Year, true)
	equal(t, "more than the burst, in debt", s.check(100*bucket.Year, 2).Reason, bucket.TooLarge)
}

func TestTimeNeverRunsBackwards(t *testing.T) {
	s := newSubject(t, "rate: 1/s")
	equal(t, "passed", s.passes(10*second, 1)+s.passes(9*second, 1)+s.passes(10*second, 1)+s.passes(9*second, 1), 1)
}

func TestWhatCanNeverFitHasNoRetry(t *testing.T) {
	for keys, cost := range map[string]bucket.Units{"rate: 10/s": 11, "rate: 0/s": 1, "algorithm: concurrency, max: 2": 3} {
		v := newSubject(t, keys).check(0, cost)
		equal(t, keys, v.Reason, bucket.TooLarge)
		equal(t, keys+" retry", v.Retry, 0)
	}
	once := newSubject(t, "rate: 0/s, burst: 1")
	once.check(0, 1)
	equal(t, "used up, with no refill", once.check(0, 1).Reason, bucket.TooLarge)
	equal(t, "a block, drawing nothing", newSubject(t, "rate: 0/s, unit: tokens").check(0, 0).Reason, bucket.TooLarge)
}

func TestALeakyBucketSpacesAdmissions(t *testing.T) {
	s := newSubject(t, "algorithm: leaky_bucket, rate: 2/s, burst: 3")
	for _, want := range []time.Duration{0, 500 * ms, second} {
		equal(t, "delay", s.check(0, 1).Delay, want)
	}
	v := s.check(0, 1)
	equal(t, "the fourth", v.Reason, bucket.Exhausted)
	equal(t, "retry", v.Retry, 500*ms)
}

func TestWhatWasUsedStaysUsedAcrossAChangeOfPolicy(t *testing.T) {
	s := newSubject(t, "rate: 100/hour")
	s.check(0, 1)
	s.change(t, 0, "rate: 10/hour")
	equal(t, "remaining", s.check(0, 1).After.Remaining, 8)
}

func TestEachRateRefillsOnlyWhileItIsInForce(t *testing.T) {
	s := newSubject(t, "rate: 1/s, burst: 1000")
	s.check(0, 1000)
	s.change(t, 10*second, "rate: 1/minute, burst: 1000")
	s.change(t, 10*second+5*minute, "rate: 10/s, burst: 1000")
	s.change(t, 20*second+5*minute, "rate: 2/s, burst: 1000")
	equal(t, "left", s.left(30*second+5*minute), 10+5+100+20)
}

func TestAnOwnerThatHeardOfAChangeLateStillAppliesIt(t *testing.T) {
	s := newSubject(t, "rate: 100/s")
	s.check(second+50*ms, 100)
	s.change(t, second, "rate: 1/hour, burst: 100")
	equal(t, "left", s.left(minute), 0)
}

func TestABlockDoesNotStopTheRefill(t *testing.T) {
	s := newSubject(t, "rate: 10/s")
	s.check(0, 10)
	open := s.rule
	s.rule = rule(t, "rate: 0/s")
	s.check(100*ms, 1)
	s.rule = open
	equal(t, "left", s.left(second), 10)
}

func TestAScheduleScalesTheRateAndNotTheBurst(t *testing.T) {
	s := newSubject(t, `rate: 60/hour, burst: 300, timezone: Europe/Rome, schedule: [{during: {hours: "02:00-03:00"}, scale: 2.5}]`)
	s.check(0, 300) // 01:00 in Rome
	equal(t, "before", s.left(hour), 60)
	equal(t, "across both edges", s.left(3*hour), 60+150+60)
	equal(t, "the burst", s.left(25*hour+30*minute), 300)
	equal(t, "retry", s.check(0, 135).Retry, hour+30*minute)
}

func TestTheDefaultAllowance(t *testing.T) {
	for keys, want := range map[string]bucket.Units{
		"rate: 120/s, burst: 250":           25,
		"rate: 5/s, burst: 1000":            5,
		"rate: 1000/hour":                   1,
		"rate: 5/minute":                    0,
		"algorithm: concurrency, max: 1000": 0,
		"rate: 120/s, burst: 250, variants: [{name: a, match: {a: a}, rate: 20/s, burst: 100}, {name: b, match: {b: b}, rate: 0/s}]": 10,
	} {
		equal(t, keys, rule(t, keys).Allowance(), want)
	}
}

// A loss is forgotten once it has refilled at the policy's rates.
func TestARuleThatOutlastsThePolicyHasNoAllowance(t *testing.T) {
	r := rule(t, "rate: 120/s, burst: 250, caller_rate: true")
	equal(t, "faster", r.WithCallerRate(bucket.Rate{Count: 500, Period: second}).Allowance(), 25)
	equal(t, "slower", r.WithCallerRate(bucket.Rate{Count: 500, Period: bucket.Day}).Allowance(), 0)
	plan := rule(t, "algorithm: fixed_window, rate: 1000/month")
	equal(t, "a larger plan", (&bucket.Override{Rate: bucket.Rate{Count: 5000, Period: bucket.Month}}).On(plan).Allowance(), 1)
	equal(t, "another billing day", (&bucket.Override{StartsOn: 15}).On(plan).Allowance(), 0)
}

func TestNextIsWhenTheFirstUnitComesBack(t *testing.T) {
	for keys, want := range map[string]time.Duration{
		"rate: 3/hour":                            19 * minute,
		"rate: 3/hour, algorithm: sliding_log":    59 * minute,
		"rate: 3/hour, algorithm: fixed_window":   59 * minute,
		"rate: 3/hour, algorithm: sliding_window": 89 * minute,
	} {
		s := newSubject(t, keys)
		s.check(0, 1)
		equal(t, keys, s.check(minute, 1).After.Next, want)

		held := newSubject(t, keys+", unit: tokens")
		held.check(0, 1)
		held.check(minute, 1)
		held.reserve(minute, 1, 0, second)
		equal(t, keys+", with a hold", held.check(minute, 0).Before.Next, want)
	}
}
