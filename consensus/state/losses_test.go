package state_test

import (
	"testing"
	"time"

	"github.com/varco-limiter/varco/bucket"
	"github.com/varco-limiter/varco/consensus/state"
)

const briskOrMonthly = `limits: [{name: l, algorithm: fixed_window, rate: 100/s, allowance: 10, variants: [{name: plan, match: {plan: a}, rate: 100/month}]}]`

func TestALossUnderALongPeriodKeepsNoRecordOfAShortOne(t *testing.T) {
	r := newRegion(t)
	r.accepts(r.raising())
	r.policy(briskOrMonthly)
	r.accepts(r.end("a"))
	r.accepts(r.renewal("a", 2))
	r.claim("a")
	r.append(r.commit(5, nil))
	r.wait(time.Minute)
	equal(t, "records", r.Records(), 0)
	equal(t, "left of the month", leftIn(r.Machine, r.key(), r.rule().Limit.Rules[1], r.now), 90)
}

func TestALossOutlastsAPolicyThatIsRolledBack(t *testing.T) {
	const monthly = `limits: [{name: l, algorithm: fixed_window, rate: 100/month, allowance: 10}]`
	r := newRegion(t)
	r.accepts(r.raising())
	r.policy(monthly)
	r.wait(time.Minute)
	r.policy(`limits: [{name: l, algorithm: fixed_window, rate: 100/s, allowance: 10}]`)
	r.wait(time.Minute)
	r.accepts(r.end("a"))
	r.wait(bucket.Day)
	r.accepts(state.Command{Policy: &state.SetPolicy{Source: []byte(monthly), Over: r.View().Policies.Number}})
	r.wait(time.Minute)
	equal(t, "left", r.left(), 90)
}
