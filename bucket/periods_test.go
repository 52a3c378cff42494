package bucket_test

import (
	"fmt"
	"slices"
	"strings"
	"testing"
	"time"

	"pgregory.net/rapid"

	"github.com/varco-limiter/varco/bucket"
	"github.com/varco-limiter/varco/bucket/policy"
	"github.com/varco-limiter/varco/bucket/wire"
)

// drifter is a subject that moves among rules and policies, with an owner that crashes. It
// notes what was admitted under each period, and by that alone judges each admission.
type drifter struct {
	algorithm bucket.Algorithm
	limit     *bucket.Limit
	now       bucket.Instant

	bucket, record bucket.Bucket
	unlogged       bucket.Units
	losses         []bucket.Loss
	admitted       map[time.Duration][]bucket.Entry
}

const driftersAllowance = 2

var driftersPeriods = []time.Duration{second, 2 * second, 3 * second, 7 * second, 20 * second, minute}

func TestNoRuleIsExceededWhateverCameBetween(t *testing.T) {
	for _, algorithm := range []bucket.Algorithm{bucket.FixedWindow, bucket.SlidingWindow, bucket.SlidingLog} {
		t.Run(algorithm.String(), rapid.MakeCheck(func(t *rapid.T) {
			d := &drifter{algorithm: algorithm, now: start, admitted: map[time.Duration][]bucket.Entry{}}
			d.revise(t)
			for range 150 {
				steps := []func(*rapid.T){d.wait, d.wait, d.wait, d.check, d.check, d.check, d.check, d.check, d.check, d.revise, d.crash, d.sweep}
				steps[rapid.IntRange(0, len(steps)-1).Draw(t, "step")](t)
			}
		}))
	}
}

func (d *drifter) revise(t *rapid.T) {
	rate := func() string {
		return fmt.Sprintf("%d/%ds", rapid.IntRange(2, 8).Draw(t, "count"), rapid.SampledFrom(driftersPeriods).Draw(t, "period")/second)
	}
	var variants []string
	for i := range rapid.IntRange(0, 5).Draw(t, "variants") {
		variants = append(variants, fmt.Sprintf("{name: v%d, match: {v: %[1]d}, rate: %s}", i, rate()))
	}
	p, err := policy.Parse(fmt.Appendf(nil, "limits: [{name: l, algorithm: %s, allowance: %d, rate: %s, variants: [%s]}]",
		d.algorithm, driftersAllowance, rate(), strings.Join(variants, ", ")))
	if err != nil {
		t.Fatal(err)
	}
	if d.limit != nil {
		p.Limits[0].Follow(d.limit, d.now)
	}
	d.limit = p.Limits[0]
}

func (d *drifter) wait(t *rapid.T) {
	d.now = d.now.Add(rapid.SampledFrom([]time.Duration{ms, 300 * ms, second, 4 * second, 11 * second}).Draw(t, "wait"))
}

func (d *drifter) check(t *rapid.T) {
	r := rapid.SampledFrom(d.limit.Rules).Draw(t, "rule")
	cost := bucket.Units(rapid.IntRange(1, 3).Draw(t, "cost"))
	cells := []bucket.Cell{{Draw: bucket.Draw{Rule: r, Need: cost, Cost: cost}, Bucket: d.bucket}}
	b := &cells[0].Bucket
	if b.At == 0 {
		for _, loss := range d.losses {
			b.Lose(r, loss.At, loss.Allowance)
		}
	}
	b.Advance(r, d.now)
	if b.Started() {
		b.CoverLosses(r, slices.Values(d.losses))
	}
	if b.Refilled(r) {
		d.unlogged = 0
	}
	passed := bucket.Judge(cells)
	bucket.Apply(cells, passed, &bucket.Act{})
	d.bucket = *b
	if b.Past != nil && len(b.Past.Periods) >= bucket.MaxPeriods {
		t.Fatalf("it keeps %d other periods", len(b.Past.Periods))
	}
	if !passed {
		return
	}
	period := r.Rate.Period
	d.admitted[period] = append(d.admitted[period], bucket.Entry{At: d.now, Units: cost})
	if used := d.counted(period); used > float64(r.Capacity) {
		t.Fatalf("%v were admitted under %v", used, r.Rate)
	}
	d.unlogged += cost
	if d.unlogged > driftersAllowance {
		reader := wire.Read(wire.Bucket(nil, &d.bucket))
		d.record, d.unlogged = reader.Bucket(), 0
	}
}

// counted is the algorithm's definition, over the admissions under one period.
func (d *drifter) counted(period time.Duration) (used float64) {
	edge := d.now - d.now%bucket.Instant(period)
	for _, e := range d.admitted[period] {
		switch {
		case d.algorithm == bucket.SlidingLog && e.At > d.now.Add(-period), d.algorithm != bucket.SlidingLog && e.At >= edge:
			used += float64(e.Units)
		case d.algorithm == bucket.SlidingWindow && e.At >= edge.Add(-period):
			used += float64(e.Units)*float64(edge.Add(period).Sub(d.now))/float64(period) - 1e-9
		}
	}
	return used
}

func (d *drifter) resting(b *bucket.Bucket) *bucket.Rule {
	r := new(bucket.Rule)
	d.limit.Resting(b, nil, r)
	return r
}

func (d *drifter) crash(*rapid.T) {
	d.losses = append(d.losses, bucket.Loss{At: d.now, Allowance: driftersAllowance})
	if d.record.At != 0 {
		d.record.Lose(d.resting(&d.record), d.now, driftersAllowance)
	}
	d.bucket, d.unlogged = d.record.Clone(), 0
}

// sweep drops what a replica would.
func (d *drifter) sweep(*rapid.T) {
	if len(d.losses) > 0 && !d.limit.Outlived(slices.Values(d.losses), d.now) {
		return
	}
	d.losses = nil
	for _, b := range []*bucket.Bucket{&d.record, &d.bucket} {
		later, r := b.Clone(), d.resting(b)
		later.Advance(r, d.now)
		if later.Full(r) {
			*b = bucket.Bucket{}
		}
	}
}

// under moves s to a variant, or with zero to the limit's own rule.
func (s *subject) under(variant int) *subject {
	s.rule = s.rule.Limit.Rules[variant]
	return s
}

const hourAndSecond = "algorithm: fixed_window, rate: 100/hour, variants: [{name: export, match: {path: /export}, rate: 5/s}]"

func TestAShortPeriodIsExactOnceItHasBeenMet(t *testing.T) {
	s := newSubject(t, hourAndSecond)
	equal(t, "the hour", s.passes(0, 50), 50)
	equal(t, "its count carries into this second", s.under(1).passes(0, 1), 0)
	equal(t, "more of the hour", s.under(0).passes(10*second, 2), 2)
	equal(t, "what is left of that second", s.under(1).passes(10*second, 5), 3)
	equal(t, "every unit counts in the hour", s.under(0).left(20*second), 45)
}

func TestALongerPeriodIsLetGoOnceItsOwnUseHasRunOut(t *testing.T) {
	s := newSubject(t, hourAndSecond)
	s.check(0, 1)
	s.under(1).check(59*minute, 1)
	equal(t, "kept within the hour", s.refilled(59*minute+30*second), false)
	s.check(61*minute, 1)
	equal(t, "kept after it", s.refilled(62*minute), true)
}

func TestARefundAndAResetReachEveryPeriod(t *testing.T) {
	s := newSubject(t, hourAndSecond)
	s.check(0, 100)
	s.under(1).check(0, 1)
	s.Charge(s.rule, -30)
	equal(t, "after a refund", s.under(0).left(minute), 30)
	s.under(1).Reset(s.rule)
	equal(t, "after a reset", s.under(0).left(minute), 100)
}

func TestPastTheMostPeriodsABucketErrsTowardDenial(t *testing.T) {
	s := newSubject(t, "algorithm: fixed_window, rate: 10/minute, caller_rate: true")
	base := s.rule
	s.check(0, 10)
	for i := range bucket.MaxPeriods {
		s.rule = base.WithCallerRate(bucket.Rate{Count: 1000, Period: time.Duration(i+1) * hour})
		s.check(0, 1)
	}
	s.rule = base.WithCallerRate(bucket.Rate{Count: 10, Period: second})
	s.check(0, 1)
	equal(t, "a second that has since turned", s.passes(2*second, 1), 1)
	s.rule = base
	equal(t, "the minute that was dropped", s.passes(3*second, 1), 0)
	equal(t, "the next", s.passes(minute, 11), 10)
}

func TestAReservationIsSettledUnderTheRuleThatGrantedIt(t *testing.T) {
	s := newSubject(t, hourAndSecond+", unit: tokens")
	s.check(0, 100)
	_, _ = s.Grant(bucket.Credit{ID: 1, Left: 4, Expires: bucket.Never})
	equal(t, "reserved from credit", s.reserve(0, 1, 4, minute), true)
	s.under(1).check(0, 0)
	s.check(5*second, 0)
	s.under(0).settle(6*second, 1, 4)
	equal(t, "left of the hour and the credit", s.left(7*second), 0)
}

func TestInFormat1ABucketKeepsOneCountAndNoMark(t *testing.T) {
	s := newSubject(t, hourAndSecond)
	s.rule.Limit.KeepFormat1(true)
	s.check(0, 100)
	s.under(1).check(0, 1)
	s.Lose(s.rule, start, 1)
	equal(t, "it needs format 2", s.NeedsFormat2(), false)

	s.under(0).check(0, 1)
	s.rule.Limit.KeepFormat1(false)
	s.under(1).check(0, 1)
	equal(t, "once the level has risen", s.under(0).left(minute), 0)
}

func TestARecordOfFormat1KeepsItsBillingDay(t *testing.T) {
	const plans = "algorithm: fixed_window, rate: %d/month, variants: [{name: pro, match: {plan: pro}, rate: 10/month, starts_on: 15}]"
	s := newSubject(t, fmt.Sprintf(plans, 10)).under(1)
	s.check(19*bucket.Day, 10)
	s.Bucket = s.InFormat1()
	s.change(t, 20*bucket.Day, fmt.Sprintf(plans, 20))
	equal(t, "dropped on 2 April", s.refilled(32*bucket.Day), false)
	equal(t, "dropped on 15 April", s.refilled(45*bucket.Day), true)
}
