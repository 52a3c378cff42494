package bucket_test

import (
	"testing"
	"time"

	"github.com/varco-limiter/varco/bucket"
)

const freeAndPro = "rate: 60/hour, variants: [{name: pro, match: {plan: pro}, rate: 3600/hour}]"

// downgraded has used so much as a pro, whose bucket gains one unit a second.
func downgraded(t *testing.T, used bucket.Units) *subject {
	s := newSubject(t, freeAndPro).under(1)
	s.Advance(s.rule, start)
	s.Charge(s.rule, used)
	return s.under(0)
}

func TestAnExcessDrainsAtTheFasterRate(t *testing.T) {
	s := downgraded(t, 1860)
	equal(t, "retry", s.check(0, 1).Retry, 31*minute)
	equal(t, "reset", s.check(0, 1).Before.Reset, 90*minute)
	equal(t, "just before", s.left(31*minute-ms), 0)
	equal(t, "then", s.left(31*minute), 1)
}

func TestMovingBackGivesNothingBack(t *testing.T) {
	s := downgraded(t, 1860)
	for at := time.Duration(0); at < 10*minute; at += 300 * ms {
		s.under(int(at/(300*ms)%2)).check(at, 3000)
	}
	equal(t, "left as a pro, as if it had never moved", s.under(1).left(10*minute), 3600-1860+600)
}

func TestDebtDrainsAtTheNewRate(t *testing.T) {
	s := downgraded(t, 3610)
	equal(t, "retry", s.check(0, 1).Retry, 3540*second+11*minute)
}

func TestANewScheduleDoesNotSpeedUpTheOldRate(t *testing.T) {
	const doubled = ", burst: 10, schedule: [{during: {days: mon}, scale: 2}]"
	// After a second 80 units are excess. They drain at the old 10/s, or at twice the new rate if that is more.
	for rate, passes := range map[string]time.Duration{"1/s": 9*second + 500*ms, "8/s": second + 81*second/16} {
		s := newSubject(t, "rate: 10/s, burst: 100")
		s.check(0, 100)
		s.change(t, second, "rate: "+rate+doubled)
		equal(t, "just before, at "+rate, s.left(passes-ms), 0)
		equal(t, "then, at "+rate, s.left(passes), 1)
	}
}
