package bucket_test

import (
	"errors"
	"testing"
	"time"

	"pgregory.net/rapid"

	"github.com/varco-limiter/varco/bucket"
)

func TestReservationsShareOneLimit(t *testing.T) {
	s, granted := newSubject(t, "rate: 100/minute, unit: tokens"), 0
	for id := range bucket.HoldID(5) {
		if s.reserve(0, id+1, 40, minute) {
			granted++
		}
	}
	equal(t, "granted", granted, 2)
	equal(t, "held units do not refill", s.left(59*second), 20)
}

func TestUsingMoreThanWasHeldIsDebt(t *testing.T) {
	s := newSubject(t, "rate: 100/minute, unit: tokens")
	s.reserve(0, 1, 40, minute)
	equal(t, "settled", s.settle(0, 1, 663), true)
	v := s.check(0, 0)
	equal(t, "a check that draws nothing", v.Reason, bucket.Exhausted)
	equal(t, "retry", v.Retry, 563*600*ms)
	equal(t, "remaining", v.Before.Remaining, 0)
}

func TestAHoldRefundsNothingIntoANewWindow(t *testing.T) {
	s := newSubject(t, "algorithm: fixed_window, rate: 100/minute, unit: tokens")
	s.reserve(59*second, 1, 40, minute)
	s.settle(61*second, 1, 0)
	equal(t, "left", s.left(61*second), 100)
}

func TestSlotsReturnWhenTheirHoldersVanish(t *testing.T) {
	s := newSubject(t, "algorithm: concurrency, max: 2")
	s.reserve(0, 1, 1, 10*second)
	s.reserve(0, 2, 1, 20*second)
	equal(t, "a third", s.reserve(second, 3, 1, minute), false)
	equal(t, "retry", s.check(second, 1).Retry, 9*second)
	equal(t, "a plain check only tests", s.passes(10*second, 5), 5)
	equal(t, "in the end", s.left(20*second), 2)
}

func TestAHoldSettlesOnce(t *testing.T) {
	s := newSubject(t, "rate: 100/day, unit: tokens")
	s.reserve(0, 1, 40, minute)
	s.reserve(0, 2, 30, minute)
	equal(t, "first", s.settle(second, 1, 10), true)
	equal(t, "again", s.settle(second, 1, 10), false)
	equal(t, "late", s.settle(minute, 2, 0), false)
	equal(t, "left", s.left(minute), 100-10-30)
}

func TestExtendingAHold(t *testing.T) {
	s := newSubject(t, "algorithm: concurrency, max: 1")
	s.reserve(0, 1, 1, second)
	s.Amend(s.rule, bucket.Amendment{Hold: bucket.HoldIDStep, Deadline: start.Add(minute), At: start.Add(500 * ms)})
	equal(t, "past the first deadline", s.left(30*second), 0)
	equal(t, "at the second", s.left(minute), 1)
}

// Take and refund would admit two here: the bucket refills and is emptied in between.
func TestACheckThatAnotherOwnerDeniesMintsNothing(t *testing.T) {
	s := newSubject(t, "rate: 1/s")
	s.act(0, 1, bucket.Act{Hold: 4, TentativeUntil: start.Add(2 * second)})
	v := s.check(second, 1)
	equal(t, "while it is held", v.Reason, bucket.Exhausted)
	equal(t, "contended", v.Contended, true)
	s.Conclude(4, bucket.Denied, start.Add(second))
	equal(t, "afterwards", s.passes(second, 2), 1)
}

func TestChecksThatWaitForACommitShareOneHold(t *testing.T) {
	s := newSubject(t, "rate: 100/day")
	for range 10 {
		s.act(0, 3, bucket.Act{Pending: true})
	}
	equal(t, "holds", len(s.Holds), 1)
	recorded := s.Recorded()
	equal(t, "on record", recorded.Counted(s.rule), 30)
	s.MarkLogged()
	equal(t, "an admission leaves the record right", s.Unpool(3, bucket.Admitted, start), false)
	for range 9 {
		equal(t, "giving back does not", s.Unpool(3, bucket.Abandoned, start), true)
	}
	equal(t, "left", s.left(0), 97)
	equal(t, "holds at the end", len(s.Holds), 0)
}

func TestABucketTakesOnlySoManyHolds(t *testing.T) {
	s := newSubject(t, "rate: 1000000/s, unit: tokens")
	for id := range bucket.HoldID(bucket.MaxHolds) {
		s.Holds = append(s.Holds, bucket.Hold{ID: (id + 1) * bucket.HoldIDStep, Deadline: start.Add(minute)})
	}
	equal(t, "one more", s.check(0, 1).Retry, minute)
}

func TestCreditIsSpentLastAndOutlivesWindows(t *testing.T) {
	s := newSubject(t, "algorithm: fixed_window, rate: 10/day")
	grant := func(name string, n bucket.Units, expires bucket.Instant) bool {
		applied, err := s.Grant(bucket.Credit{ID: bucket.CreditNamed(name), Left: n, Expires: expires})
		equal(t, "error", err, nil)
		return applied
	}
	grant("for ever", 5, bucket.Never)
	grant("for three days", 20, start.Add(3*bucket.Day))
	equal(t, "day 1", s.passes(0, 14), 14)
	equal(t, "day 2: the quota, and what is left of both", s.left(bucket.Day), 10+16+5)
	equal(t, "day 4: the sooner to expire went first", s.passes(3*bucket.Day, 100), 10+5)
	equal(t, "a retried webhook, after the credit is spent", grant("for ever", 5, bucket.Never), false)

	s.Advance(s.rule, start.Add(4*bucket.Day+bucket.SpentCreditKept))
	equal(t, "the bucket can go in the end", s.Full(s.rule), true)
}

func TestABucketTakesOnlySoManyGrants(t *testing.T) {
	var b bucket.Bucket
	var err error
	for id := bucket.CreditID(0); err == nil && id <= bucket.MaxCredits; id++ {
		_, err = b.Grant(bucket.Credit{ID: id, Left: 1, Expires: bucket.Never})
	}
	equal(t, "refused", errors.Is(err, bucket.ErrTooManyCredits), true)
	equal(t, "kept", len(b.Credits), bucket.MaxCredits)
}

func TestALossEmptiesAtMostAndSparesCredit(t *testing.T) {
	s := newSubject(t, "rate: 100/day")
	s.check(0, 90)
	_, _ = s.Grant(bucket.Credit{ID: 1, Left: 7, Expires: bucket.Never})
	s.Lose(s.rule, start, 25)
	equal(t, "left", s.left(0), 7)
	equal(t, "no debt", s.Counted(s.rule), 100)
}

func TestBlocksStayWithinAnAllowanceAndShrinkToNothing(t *testing.T) {
	s := newSubject(t, "rate: 1000/s, burst: 10000")
	s.Advance(s.rule, start)
	for id := bucket.HoldID(4); s.BlockRoom(s.rule) > 0; id += bucket.HoldIDStep {
		s.act(0, s.BlockRoom(s.rule), bucket.Act{Hold: id.Block(), ReserveUntil: start.Add(second)})
	}
	if held := s.Held(); held > 1000 || held < 900 {
		t.Errorf("blocks hold %d of an allowance of 1000", held)
	}
	for used, want := range map[bucket.Units]bucket.Units{0: 500, 9400: 200, 9998: 0} {
		low := newSubject(t, "rate: 1000/s, burst: 10000")
		low.check(0, used)
		equal(t, "room", low.BlockRoom(low.rule), want)
	}
}

func TestABlockEndsInTheWindowThatGaveIt(t *testing.T) {
	for _, algorithm := range []string{"fixed_window", "sliding_window"} {
		s := newSubject(t, "algorithm: "+algorithm+", rate: 60000/minute")
		s.Advance(s.rule, start.Add(58*second))
		equal(t, "with two seconds left", s.BlockRoom(s.rule), 500)
		s.Advance(s.rule, start.Add(59*second))
		equal(t, "with one", s.BlockRoom(s.rule), 0)
	}
}

func TestALossCountsThroughASmallerCapacity(t *testing.T) {
	for _, lowered := range []string{"rate: 60/day", "rate: 100/day, burst: 60", "rate: 0/day"} {
		s := newSubject(t, "rate: 100/day")
		s.check(0, 60)
		s.change(t, second, lowered)
		s.Lose(s.rule, start.Add(2*second), 20)
		s.change(t, 3*second, "rate: 100/day")
		equal(t, "after "+lowered, s.left(3*second), 20)
	}

	s := newSubject(t, "rate: 100/day, burst: 60, variants: [{name: vip, match: {tier: vip}, rate: 100/day}]")
	s.check(0, 60)
	s.Lose(s.rule, start, 20)
	s.rule = s.rule.Limit.Rules[1]
	equal(t, "after a smaller variant", s.left(0), 20)
}

func TestALossCountsBesideAHoldThatIsLaterGivenBack(t *testing.T) {
	s := newSubject(t, "rate: 100/day, unit: tokens")
	s.reserve(0, 1, 100, minute)
	s.Lose(s.rule, start, 10)
	s.settle(0, 1, 0)
	equal(t, "left", s.left(0), 90)
}

func TestCreditThatHadExpiredWhenGrantedIsNone(t *testing.T) {
	s := newSubject(t, "rate: 1/hour")
	s.check(second, 1)
	_, _ = s.Grant(bucket.Credit{ID: 1, Left: 1, Expires: start})
	equal(t, "reason", s.check(second, 1).Reason, bucket.Exhausted)
}

func TestReportedUseSpendsCredit(t *testing.T) {
	s, lease := newSubject(t, "algorithm: fixed_window, rate: 100/month"), newSubject(t, "algorithm: fixed_window, rate: 100/month")
	s.check(0, 95)
	_, _ = s.Grant(bucket.Credit{ID: 1, Left: 30, Expires: bucket.Never})
	lease.check(0, 25)
	s.Merge(s.rule, lease.Bucket)
	equal(t, "left", s.left(0), 10)
	equal(t, "the next month", s.left(31*bucket.Day), 110)
}

func TestChecksThatWaitTogetherPayUnderTheirOwnRules(t *testing.T) {
	daily := rule(t, "rate: 10/day, algorithm: fixed_window, variants: [{name: fast, match: {x: y}, rate: 100/s}]")
	fast := daily.Limit.Rules[1]
	var b bucket.Bucket
	b.Advance(daily, start)
	b.Charge(daily, 10)
	_, err := b.Grant(bucket.Credit{ID: 1, Left: 5, Expires: bucket.Never})
	equal(t, "granted", err, nil)
	for _, r := range []*bucket.Rule{daily, fast} {
		b.Advance(r, start)
		cells := []bucket.Cell{{Draw: bucket.Draw{Rule: r, Need: 2, Cost: 2}, Bucket: b}}
		bucket.Apply(cells, bucket.Judge(cells), &bucket.Act{Pending: true})
		b = cells[0].Bucket
	}
	equal(t, "credit on record", b.Recorded().Credits[0].Left, 3)
	b.UnpoolUnder(daily, 2, bucket.Admitted, start)
	b.UnpoolUnder(fast, 2, bucket.Admitted, start)
	equal(t, "credit", b.Credits[0].Left, 3)
}

func TestABucketWithHoldsRefillsWhenItSays(t *testing.T) {
	for _, keys := range []string{"algorithm: concurrency, max: 500", "algorithm: sliding_log, rate: 500/minute, unit: tokens", "rate: 500/minute, unit: tokens"} {
		r := rule(t, keys)
		rapid.Check(t, func(t *rapid.T) {
			s := &subject{rule: r}
			s.check(0, bucket.Units(rapid.IntRange(0, 9).Draw(t, "used")))
			for id := range rapid.IntRange(1, 8).Draw(t, "holds") {
				ttl := time.Duration(rapid.IntRange(1, 200).Draw(t, "ttl")) * second
				s.reserve(0, bucket.HoldID(id+1), bucket.Units(rapid.IntRange(0, 3).Draw(t, "units")), ttl)
			}
			fullAfter := func(d time.Duration) bool {
				b := s.Clone()
				b.Advance(r, start.Add(d))
				return b.Full(r)
			}
			if reset := s.Standing(r).Reset; !fullAfter(reset) || fullAfter(reset-1) {
				t.Fatalf("%s: %+v is not first full after %v", keys, s.Bucket, reset)
			}
			need := s.left(0) + bucket.Units(rapid.IntRange(1, 9).Draw(t, "short"))
			if retry := s.check(0, need).Retry; need <= r.Capacity && (s.left(retry) < need || s.left(retry-1) >= need) {
				t.Fatalf("%s: %+v does not first have %d after %v", keys, s.Bucket, need, retry)
			}
		})
	}
}

func TestARecordedBucketOutlastsChangesToItsOwn(t *testing.T) {
	s := newSubject(t, "algorithm: sliding_log, rate: 100/minute")
	s.passes(0, 5)
	s.act(0, 7, bucket.Act{Pending: true})
	recorded := s.Recorded()
	s.Unpool(7, bucket.Abandoned, start)
	s.check(second, 1)
	equal(t, "its last entry", recorded.Log[5], bucket.Entry{At: start, Units: 7})
}
