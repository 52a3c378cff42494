package bucket_test

import (
	"slices"
	"testing"
	"time"

	"pgregory.net/rapid"

	"github.com/varco-limiter/varco/bucket"
	"github.com/varco-limiter/varco/bucket/wire"
)

const adaptive = "per: user, rate: 10/s, burst: 1000, adaptive: {min: 5/s, max: 30/s}"

// step changes the limit's pace from a time.
func (s *subject) step(at time.Duration, scale bucket.Scale) {
	l := s.rule.Limit
	l.SetPace(l.Pace().Then(bucket.Step{Since: start.Add(at), Scale: scale}))
}

func emptied(t *testing.T, keys string) *subject {
	s := newSubject(t, keys)
	s.check(0, 1000)
	return s
}

func TestABucketRefillsAtEachPaceForAsLongAsItLasted(t *testing.T) {
	s := emptied(t, adaptive)
	s.step(10*second, 2000)
	s.step(20*second, 500)
	s.step(30*second, 1000)
	for at, want := range map[time.Duration]bucket.Units{10 * second: 100, 20 * second: 300, 30 * second: 350, 40 * second: 450} {
		equal(t, at.String(), s.left(at), want)
	}
	v := s.check(0, 325)
	equal(t, "retry", v.Retry, 25*second)
	equal(t, "reset", v.Before.Reset, 95*second)
}

func TestNothingPassesMax(t *testing.T) {
	s := emptied(t, adaptive+", reputation: true, schedule: [{during: {days: mon}, scale: 2}]")
	s.Conduct = bucket.Conduct{At: start, Scale: 2000}
	s.step(0, 9000)
	equal(t, "with a schedule and a reputation too", s.left(10*second), 300)

	s = emptied(t, "per: user, rate: 3/s, burst: 1000, adaptive: {min: 2/s, max: 5/s}")
	s.step(0, 9000)
	equal(t, "a max that is no whole scale", s.left(120*second), 599)
	s.step(120*second, 1)
	equal(t, "nor is the min", s.left(220*second), 799)
}

func TestEachVariantKeepsToItsOwnRange(t *testing.T) {
	l := rule(t, adaptive+`, variants: [{name: heir, match: {a: 1}}, {name: control, match: {a: 2}, adaptive: false},
  {name: vip, match: {a: 3}, rate: 40/s, burst: 1000}, {name: own, match: {a: 4}, rate: 20/s, burst: 1000, adaptive: {max: 25/s}}]`).Limit
	l.SetPace(bucket.Pace{{Since: start, Scale: 3000}})
	for i, want := range []bucket.Units{300, 300, 100, 400, 250} {
		s := subject{rule: l.Rules[i]}
		s.check(0, 1000)
		equal(t, "variant "+s.rule.Variant, s.left(10*second), want)
	}

	s := subject{rule: l.Rules[3]}
	s.check(0, 1000)
	s.rule = l.Rules[0]
	equal(t, "one variant's rate under another's pace", s.left(10*second), 400)

	s = subject{rule: (&bucket.Override{Rate: l.Rules[0].Rate, Capacity: 1000}).On(l.Rules[0])}
	s.check(0, 1000)
	equal(t, "an override's rate", s.left(10*second), 100)
}

func TestANewRangeDoesNotReachBack(t *testing.T) {
	const fixed = "per: user, rate: 10/s, burst: 1000"
	for _, c := range []struct {
		before, after string
		scale         bucket.Scale
		want          bucket.Units
	}{
		{fixed + ", adaptive: {max: 15/s}", adaptive, 3000, 150 + 300},
		{fixed, adaptive, 3000, 100 + 300},
		{adaptive, fixed, 500, 50 + 100},
		{adaptive, "per: user, rate: 20/s, burst: 1000, adaptive: {max: 30/s}", 2000, 200 + 300},
		{fixed + ", adaptive: {max: 30/s, watch: true}", adaptive, 3000, 100 + 300},
	} {
		s := emptied(t, c.before)
		s.change(t, 10*second, c.after)
		s.step(0, c.scale)
		equal(t, c.before+" to "+c.after, s.left(20*second), c.want)
	}
}

func TestAForgottenStepCountsAtItsLowest(t *testing.T) {
	s := emptied(t, adaptive)
	for i := range 2000 {
		s.step(time.Duration(i)*10*ms, []bucket.Scale{500, 2000}[i%2])
	}
	if left := s.left(20 * second); len(s.rule.Limit.Pace()) > 512 || left > 250 || left < 100 {
		t.Errorf("%d steps give %d, of a true 250", len(s.rule.Limit.Pace()), left)
	}
}

func TestWhoCannotKnowTheRateTakesTheLowest(t *testing.T) {
	s := emptied(t, adaptive+", reputation: true")
	s.step(0, 3000)
	l := s.rule.Limit

	lease := subject{rule: bucket.Share{Members: 2}.Lease(s.rule, bucket.Subject{})}
	lease.check(0, 500)
	equal(t, "a lease: half of half of the min", lease.left(40*second), 50)

	crowd := subject{rule: s.rule.Crowded(bucket.Rate{})}
	crowd.check(0, 1000)
	equal(t, "an overflow bucket", crowd.left(40*second), 100)

	equal(t, "an operator's change costs no refill", (&subject{s.Bucket, s.rule.Unvaried(&s.Bucket, nil, false)}).left(10*second), 300)

	// A subject whose override has the policy's own rate needs the loss for ten seconds.
	loss := slices.Values([]bucket.Loss{{At: start, Allowance: 100}})
	equal(t, "a loss is outlived early", l.Outlived(loss, start.Add(10*second-ms)), false)
	equal(t, "a loss is outlived in the end", l.Outlived(loss, start.Add(40*second)), true)
}

// A bucket that meets changes of pace, crashes and sweeps never admits what one that is
// refilled millisecond by millisecond, at the scale in force, does not have.
func TestThePromiseHoldsAgainstTheRateInForce(t *testing.T) {
	const allowance, burst, milli = 3, 20, 1_000_000
	rapid.Check(t, func(r *rapid.T) {
		s := newSubject(t, "per: user, rate: 100/s, burst: 20, adaptive: {min: 25/s, max: 400/s}")
		l := s.rule.Limit
		var now time.Duration
		var record bucket.Bucket
		var unlogged bucket.Units
		scales, truth, exact := map[time.Duration]bucket.Scale{}, int64(burst*milli), true
		scale := bucket.Unscaled
		r.Repeat(map[string]func(*rapid.T){
			"wait": func(r *rapid.T) {
				for range rapid.IntRange(1, 150).Draw(r, "ms") {
					if next, ok := scales[now]; ok {
						scale = min(max(next, 250), 4000)
					}
					now, truth = now+ms, min(truth+100*int64(scale), burst*milli)
				}
			},
			"step": func(r *rapid.T) {
				scales[now+20*ms] = bucket.Scale(rapid.IntRange(1, 6000).Draw(r, "scale"))
				s.step(now+20*ms, scales[now+20*ms])
			},
			"check": func(r *rapid.T) {
				cost := rapid.Int64Range(1, burst).Draw(r, "cost")
				if s.left(now) == burst {
					unlogged = 0
				}
				v := s.check(now, bucket.Units(cost))
				if fits := truth >= cost*milli; v.Reason == bucket.Fits && !fits || exact && fits && v.Reason != bucket.Fits {
					r.Fatalf("the reason is %q with %d millionths left", v.Reason, truth)
				}
				if v.Reason != bucket.Fits {
					if s.left(now+v.Retry) < bucket.Units(cost) || s.left(now+v.Retry-time.Microsecond) >= bucket.Units(cost) {
						r.Fatalf("%s is not the earliest that it passes", v.Retry)
					}
					return
				}
				truth, unlogged = truth-cost*milli, unlogged+bucket.Units(cost)
				if unlogged > allowance {
					stored := wire.Read(wire.Bucket(nil, &s.Bucket))
					record, unlogged = stored.Bucket(), 0
				}
			},
			"crash": func(*rapid.T) {
				record.Lose(s.rule, start.Add(now), allowance)
				s.Bucket, unlogged, exact = record, 0, false
			},
			"sweep": func(*rapid.T) {
				for _, b := range []*bucket.Bucket{&s.Bucket, &record} {
					var resting bucket.Rule
					swept := *b
					l.Resting(&swept, nil, &resting)
					swept.Advance(&resting, start.Add(now))
					if swept.Full(&resting) {
						*b = bucket.Bucket{}
					}
				}
			},
		})
	})
}

func TestAPacedCheckAllocatesNothing(t *testing.T) {
	s := newSubject(t, "per: user, rate: 10/s, adaptive: {max: 30/s}, reputation: {half_life: 1m}")
	s.step(second, 2000)
	book, draws, now := bucket.NewBook(), []bucket.Draw{{Rule: s.rule, Need: 1, Cost: 1}}, start
	var d bucket.Decision
	equal(t, "allocations", testing.AllocsPerRun(2000, func() {
		now = now.Add(5 * ms)
		book.Decide(draws, now, &d)
	}), 0)
}

func BenchmarkPacedCheck(b *testing.B) {
	for name, keys := range map[string]string{"plain": "", "adaptive": ", adaptive: {max: 3000/s}", "reputation": ", reputation: true"} {
		b.Run(name, func(b *testing.B) {
			s := newSubject(b, "per: user, rate: 1000/s"+keys)
			s.step(0, 2000)
			book, draws, now := bucket.NewBook(), []bucket.Draw{{Rule: s.rule, Need: 1, Cost: 1}}, start
			var d bucket.Decision
			for b.Loop() {
				now = now.Add(ms)
				book.Decide(draws, now, &d)
			}
		})
	}
}

func TestANewScheduleDoesNotReachBack(t *testing.T) {
	const plain = "rate: 10/s, burst: 1000"
	const fast, slow = plain + ", schedule: [{during: {days: mon}, scale: 3}]", plain + ", schedule: [{during: {days: mon}, scale: 0.5}]"
	s := emptied(t, slow)
	s.change(t, 10*second, plain)
	s.change(t, 20*second, fast)
	for at, want := range map[time.Duration]bucket.Units{4 * second: 20, 15 * second: 50 + 50, 30 * second: 50 + 100 + 300} {
		equal(t, at.String(), s.left(at), want)
	}
}
