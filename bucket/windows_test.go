package bucket_test

import (
	"fmt"
	"testing"
	"time"

	"github.com/varco-limiter/varco/bucket"
)

func TestEachAlgorithmAtTheEdgeOfAWindow(t *testing.T) {
	for algorithm, want := range map[string]int{"fixed_window": 200, "sliding_log": 100, "sliding_window": 100, "token_bucket": 101} {
		s := newSubject(t, "rate: 100/minute, algorithm: "+algorithm)
		equal(t, algorithm, s.passes(59*second, 100)+s.passes(minute, 100), want)
	}
}

func TestASlidingWindowWeighsTheLastOne(t *testing.T) {
	s := newSubject(t, "rate: 100/minute, algorithm: sliding_window")
	s.passes(59*second, 100)
	equal(t, "at 1:15", s.passes(75*second, 100), 25)
	equal(t, "retry", s.check(75*second, 1).Retry, 600*ms)
}

func TestAFixedWindowRetriesAtItsEnd(t *testing.T) {
	s := newSubject(t, "rate: 2/minute, algorithm: fixed_window")
	s.passes(0, 2)
	equal(t, "retry", s.check(10*second, 1).Retry, 50*second)
}

func TestAnEntryOfASlidingLogCountsForExactlyOnePeriod(t *testing.T) {
	s := newSubject(t, "rate: 1/minute, algorithm: sliding_log")
	s.check(7*second, 1)
	equal(t, "just before", s.left(67*second-time.Microsecond), 0)
	equal(t, "then", s.left(67*second), 1)
}

func TestASlidingLogsMemoryFollowsItsEntries(t *testing.T) {
	s := newSubject(t, "rate: 1000000000/hour, algorithm: sliding_log, unit: tokens")
	s.check(0, 500_000_000)
	equal(t, "entries after one large check", len(s.Log), 1)
	for i := range 3 * bucket.MaxLogEntries {
		s.check(time.Duration(i)*ms, 1)
	}
	if len(s.Log) > bucket.MaxLogEntries {
		t.Errorf("%d entries", len(s.Log))
	}
	equal(t, "nothing is forgotten", s.left(minute), 500_000_000-3*bucket.MaxLogEntries)
	equal(t, "nor kept for ever", s.left(hour+minute), 1_000_000_000)
}

func TestCalendarWindows(t *testing.T) {
	for _, c := range []struct{ keys, used, next string }{
		{"rate: 1/month", "2027-01-01T00:00:00Z", "2027-02-01T00:00:00Z"},
		{"rate: 1/month", "2028-02-29T23:59:59Z", "2028-03-01T00:00:00Z"},
		{"rate: 1/month, starts_on: 15", "2027-12-15T00:00:00Z", "2028-01-15T00:00:00Z"},
		{"rate: 1/month, starts_on: 15", "2027-12-14T23:00:00Z", "2027-12-15T00:00:00Z"},
		{"rate: 1/month, starts_on: 31", "2027-01-31T00:00:00Z", "2027-02-28T00:00:00Z"},
		{"rate: 1/month, starts_on: 31", "2027-02-28T00:00:00Z", "2027-03-31T00:00:00Z"},
		{"rate: 1/month, timezone: Europe/Rome", "2027-03-01T00:00:00+01:00", "2027-04-01T00:00:00+02:00"},
		{"rate: 1/year, timezone: Europe/Rome", "2027-01-01T00:00:00+01:00", "2028-01-01T00:00:00+01:00"},
		{"rate: 1/year, timezone: Europe/Rome", "2040-12-31T12:00:00+01:00", "2041-01-01T00:00:00+01:00"},
		{"rate: 1/week", "2027-03-07T23:00:00Z", "2027-03-08T00:00:00Z"},
		{"rate: 1/week", "2027-03-08T00:00:00Z", "2027-03-15T00:00:00Z"},
		// Days of 23 and 25 hours.
		{"rate: 1/day, timezone: Europe/Rome", "2027-03-28T00:00:00+01:00", "2027-03-29T00:00:00+02:00"},
		{"rate: 1/day, timezone: Europe/Rome", "2027-10-31T00:00:00+02:00", "2027-11-01T00:00:00+01:00"},
		// A midnight that is skipped, and one that is put off by an hour.
		{"rate: 1/day, timezone: America/Santiago", "2027-09-04T12:00:00-04:00", "2027-09-05T01:00:00-03:00"},
		{"rate: 1/day, timezone: America/Santiago", "2027-04-03T12:00:00-03:00", "2027-04-04T00:00:00-04:00"},
		// An hour that comes twice is two hours.
		{"rate: 1/hour, timezone: Europe/Rome", "2027-10-31T02:30:00+02:00", "2027-10-31T02:00:00+01:00"},
		{"rate: 1/hour, timezone: Asia/Kolkata", "2027-03-01T10:10:00+05:30", "2027-03-01T11:00:00+05:30"},
		{"rate: 1/6h, timezone: Europe/Rome", "2027-03-28T00:00:00+01:00", "2027-03-28T06:00:00+02:00"},
	} {
		t.Run(c.keys+" "+c.used, func(t *testing.T) {
			s, used, next := newSubject(t, "algorithm: fixed_window, "+c.keys), date(c.used).Sub(start), date(c.next).Sub(start)
			equal(t, "passed", s.passes(used, 2), 1)
			equal(t, "retry", s.check(used, 1).Retry, next-used)
			equal(t, "just before", s.passes(next-ms, 1), 0)
			equal(t, "then", s.passes(next, 2), 1)
		})
	}
}

func TestALongerWindowKeepsWhatWasUsed(t *testing.T) {
	s := newSubject(t, "algorithm: fixed_window, rate: 10/minute")
	s.passes(10*second, 10)
	s.change(t, 20*second, "algorithm: fixed_window, rate: 12/day")
	equal(t, "an hour on", s.left(hour), 2)
	equal(t, "the next day", s.left(bucket.Day), 12)
}

func TestAScheduleScalesAWindowsCount(t *testing.T) {
	s := newSubject(t, `algorithm: fixed_window, rate: 10/day, schedule: [{during: {days: [mon], hours: "22:00-02:00"}, scale: 2}]`)
	equal(t, "Monday morning", s.passes(hour, 30), 10)
	equal(t, "retry at the peak", s.check(hour, 1).Retry, 21*hour)
	equal(t, "Monday night", s.passes(23*hour, 30), 10)
	equal(t, "past midnight, still Monday's hours", s.passes(25*hour, 30), 20)
	equal(t, "past midnight a day later", s.passes(49*hour, 30), 10)
	equal(t, "more than any scale gives", s.check(49*hour, 21).Reason, bucket.TooLarge)
}

// refilled reports whether a sweep, which does not know the variant, would drop the bucket.
func (s *subject) refilled(at time.Duration) bool {
	b, resting := s.Clone(), new(bucket.Rule)
	s.rule.Limit.Resting(&b, nil, resting)
	b.Advance(resting, start.Add(at))
	return b.Full(resting)
}

const twoPlans = "algorithm: fixed_window, rate: 2/day, variants: [{name: paid, match: {plan: paid}, rate: %s}]"

func TestAChangeOfPolicyShortensNobodysWindow(t *testing.T) {
	for _, next := range []string{"101/month", "30/week"} {
		s := newSubject(t, fmt.Sprintf(twoPlans, "100/month"))
		s.rule = s.rule.Limit.Rules[1]
		s.check(0, 100)
		s.change(t, hour, fmt.Sprintf(twoPlans, next))
		equal(t, next+": dropped two days later", s.refilled(2*bucket.Day), false)
		equal(t, next+": dropped the next month", s.refilled(31*bucket.Day), true)
	}
}

func TestABucketThatNeverCountedCanBeSwept(t *testing.T) {
	for _, algorithm := range []string{"token_bucket", "fixed_window", "sliding_window", "sliding_log"} {
		equal(t, algorithm, newSubject(t, "rate: unlimited, algorithm: "+algorithm).refilled(0), true)
	}
}

func TestAnOperatorsChangeKeepsTheVariantsRate(t *testing.T) {
	s := newSubject(t, fmt.Sprintf(twoPlans, "100/month"))
	base := s.rule
	s.rule = base.Limit.Rules[1]
	s.check(0, 100)
	for _, repriced := range []bool{false, true} {
		s.Advance(base.Unvaried(&s.Bucket, nil, repriced), start.Add(hour))
		equal(t, "two days later", s.left(2*bucket.Day), 0)
	}
}
