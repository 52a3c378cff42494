package bucket_test

import (
	"testing"

	"github.com/varco-limiter/varco/bucket"
)

func TestCombiningVerdicts(t *testing.T) {
	plain, paid, shadow := rule(t, "rate: 1/s"), rule(t, "rate: 1/s, status: 402, message: Pay."), rule(t, "rate: 1/s, shadow: true")
	fits := bucket.Verdict{Delay: ms, Before: bucket.Standing{Remaining: 5}, After: bucket.Standing{Remaining: 4}}
	soon, late := bucket.Verdict{Reason: bucket.Exhausted, Retry: second}, bucket.Verdict{Reason: bucket.Exhausted, Retry: hour}
	never, cutOff := bucket.Verdict{Reason: bucket.TooLarge}, bucket.Verdict{Reason: bucket.Partitioned, Retry: second, Degraded: true}

	combine := func(first *bucket.Rule, a bucket.Verdict, next *bucket.Rule, b bucket.Verdict) (d bucket.Decision) {
		d.Combine([]bucket.Draw{{Rule: first}, {Rule: next}}, []bucket.Verdict{a, b})
		return d
	}
	d := combine(plain, late, paid, soon)
	equal(t, "402 wins", d.Status, bucket.StatusPaymentRequired)
	equal(t, "with its message", d.Detail, "Pay.")
	equal(t, "and the longest wait", d.RetryAfter, hour)

	d = combine(plain, soon, plain, never)
	equal(t, "too large wins", d.Reason, bucket.TooLarge)
	equal(t, "with no retry", d.RetryAfter, 0)

	d = combine(plain, fits, paid, cutOff)
	equal(t, "nobody pays for a partition", d.Status, bucket.StatusTooManyRequests)
	equal(t, "degraded", d.Degraded, true)
	equal(t, "the limit that had room gave nothing", d.Limits[0].Remaining, 5)
	equal(t, "a denial has no delay", d.Delay, 0)

	d = combine(plain, fits, shadow, late)
	equal(t, "a shadow never denies", d.Allowed && d.RetryAfter == 0, true)
	equal(t, "but says that it would", d.Limits[1].Allowed, false)
	equal(t, "remaining", d.Limits[0].Remaining, 4)
}

func TestALimitThatAlwaysChargesCountsDenials(t *testing.T) {
	s := newSubject(t, "rate: 2/s, charge: always")
	equal(t, "passed", s.passes(0, 4), 2)
	equal(t, "the retry counts this denial too", s.check(0, 1).Retry, 2*second)
	equal(t, "then", s.passes(2*second, 1), 1)
}
