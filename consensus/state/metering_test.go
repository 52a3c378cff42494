package state_test

import (
	"testing"

	"github.com/varco-limiter/varco/bucket"
	"github.com/varco-limiter/varco/consensus/state"
)

func TestTheAllowanceOfALimitThatOnlyMetersCostsNoBucketAnything(t *testing.T) {
	const metering = `limits: [{name: l, rate: unlimited, usage: {keep: 1d}}]`
	r := newRegion(t)
	r.accepts(r.raising())
	r.accepts(state.Command{Policy: &state.SetPolicy{Source: []byte(metering), Compiled: parsed(t, metering).Compiled(), Over: 1}})
	equal(t, "allowance", r.rule().Limit.Allowance, 1000)
	r.accepts(r.end("a"))
	capped := (&bucket.Override{Rate: bucket.Rate{Count: 100, Period: bucket.Day}}).On(r.rule())
	equal(t, "left under an override", leftIn(r.Machine, r.key(), capped, r.now), 100)
}
