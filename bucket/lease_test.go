package bucket_test

import (
	"testing"
	"time"

	"github.com/varco-limiter/varco/bucket"
)

func TestTheSharesOfALimitAddUpToIt(t *testing.T) {
	for _, keys := range []string{"rate: 100/s", "rate: 1/30s", "algorithm: fixed_window, rate: 5/minute", "algorithm: concurrency, max: 7"} {
		r := rule(t, keys)
		for members := 1; members <= 7; members++ {
			var sum bucket.Units
			for rank := range members {
				s := subject{rule: bucket.Share{Members: members, Rank: rank}.Lease(r, bucket.Subject{Lo: 12345})}
				sum += s.left(0)
				if s.left(0) > (r.Capacity+bucket.Units(members)-1)/bucket.Units(members) {
					t.Errorf("%s: one of %d members has %d", keys, members, s.left(0))
				}
			}
			equal(t, keys, sum, r.Capacity)
		}
	}
}

func TestALeaseRefillsAtItsShareAndHalves(t *testing.T) {
	for halvings, want := range []bucket.Units{40, 20, 10} {
		s := subject{rule: bucket.Share{Members: 3, Halvings: halvings}.Lease(rule(t, "rate: 120/s, burst: 1200"), bucket.Subject{})}
		equal(t, "burst", bucket.Units(s.passes(0, 1200)), 10*want)
		equal(t, "a second of refill", s.left(second), want)
	}
}

func TestALeaseGivesNoMoreThanItsShareOfWhatIsLeft(t *testing.T) {
	for _, keys := range []string{"rate: 90/day", "algorithm: sliding_log, rate: 90/day", "algorithm: concurrency, max: 90"} {
		for left, want := range map[bucket.Units]bucket.Units{-5: 0, 0: 0, 30: 10, 90: 30, 900: 30} {
			s := subject{rule: bucket.Share{Members: 3}.Lease(rule(t, keys), bucket.Subject{})}
			s.Advance(s.rule, start)
			s.Confine(s.rule, left)
			equal(t, keys, s.left(0), want)
		}
	}
}

func TestALeaseThatGrowsGainsOnlyItsShareOfWhatIsLeft(t *testing.T) {
	for _, keys := range []string{"rate: 120/day", "algorithm: fixed_window, rate: 120/day"} {
		// Half of what is left, less the third that was spent.
		for left, want := range map[bucket.Units]bucket.Units{6: 1, 30: 5, 120: 20} {
			r := rule(t, keys)
			third, half := bucket.Share{Members: 3}.Lease(r, bucket.Subject{}), bucket.Share{Members: 2}.Lease(r, bucket.Subject{})
			s := subject{rule: third}
			s.Advance(third, start)
			s.Confine(third, left)
			equal(t, keys, bucket.Units(s.passes(0, 120)), left/3)

			s.rule = half
			s.Advance(half, start)
			s.Redeal(third, half, left)
			s.Confine(half, left)
			equal(t, keys, s.left(0), want)
		}
	}
}

func TestAnOverflowBucketRefillsAtTheSlowestRate(t *testing.T) {
	vip := rule(t, "rate: 10/hour, variants: [{name: vip, match: {tier: vip}, rate: 10/s}]").Limit.Rules[1]
	s := subject{rule: vip.Crowded(bucket.Rate{})}
	s.passes(0, 10)
	equal(t, "left", s.left(minute), 0)
}

func TestARegionsMembersShareItsPart(t *testing.T) {
	r := rule(t, "algorithm: fixed_window, rate: 100/day")
	var all bucket.Units
	for region, members := range []int{1, 5, 64} {
		var part bucket.Units
		for rank := range members {
			s := subject{rule: bucket.Share{Members: members, Rank: rank, Regions: 3, RegionRank: region}.Lease(r, bucket.Subject{Lo: 7<<32 | 5})}
			part += s.left(0)
		}
		all += part
		if part != 33 && part != 34 {
			t.Errorf("a region of %d has %d of 100", members, part)
		}
	}
	equal(t, "all regions", all, 100)

	s := subject{rule: bucket.Share{Members: 64, Regions: 8, Halvings: 2}.Lease(rule(t, "rate: 20480/s, burst: 204800"), bucket.Subject{})}
	equal(t, "the smallest share's burst", s.passes(0, 200), 100)
	equal(t, "its second of refill", s.left(second), 10)
}

func TestShiftingABucketRefillsNothing(t *testing.T) {
	for _, algorithm := range bucket.Algorithms() {
		if algorithm == bucket.Concurrency {
			continue // It has only holds.
		}
		r := rule(t, "rate: 3/minute, algorithm: "+algorithm.String())
		var b bucket.Bucket
		b.Advance(r, start)
		b.Charge(r, 3)
		b.Shift(r.Limit, time.Hour)
		b.Advance(r, start.Add(time.Hour+second))
		equal(t, algorithm.String(), b.Available(r), 0)
	}
}
