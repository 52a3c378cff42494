package checks_test

import (
	"fmt"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"github.com/varco-limiter/varco/node/internal/probe"

	"github.com/varco-limiter/varco/bucket"
	"github.com/varco-limiter/varco/consensus/state"
	"github.com/varco-limiter/varco/node/internal/checks"
	"github.com/varco-limiter/varco/node/internal/fail"
	"github.com/varco-limiter/varco/node/internal/meter"
	"github.com/varco-limiter/varco/node/internal/rig"
)

const limits = `limits:
  - {name: plan, per: user, rate: 3/day, on_partition: deny}
  - {name: tokens, per: key, rate: 100/day, unit: tokens}
  - {name: busy, per: app, rate: 100000/s}`

func service(n *rig.Node) *checks.Service {
	return &checks.Service{Replica: n.Replica, Router: n.Router, Meter: meter.New(n.Replica.Policy), Upgrade: n.Upgrade, Probes: new(probe.Watcher)}
}

func tokens(unit string, n bucket.Units) []bucket.Amount {
	return []bucket.Amount{{Unit: unit, Units: n}}
}

func TestOnlyWhatCanBeDeniedIsCounted(t *testing.T) {
	rig.Run(t, limits, func(t *testing.T, n *rig.Node) {
		s, observed := service(n), 0
		s.Observe = func(*bucket.Check, *bucket.Decision) { observed++ }
		var d bucket.Decision
		rig.Must(t, s.Peek(t.Context(), rig.CheckOf("a"), &d))
		rig.Must(t, s.Charge(t.Context(), rig.CheckOf("a"), &d))
		rig.Must(t, s.Check(t.Context(), rig.CheckOf("a"), &d))
		rig.Must(t, s.CheckBatch(t.Context(), []bucket.Check{*rig.CheckOf("a"), *rig.CheckOf("a")}, make([]bucket.Decision, 2)))
		rig.Invalid(t, s.Check(t.Context(), &bucket.Check{Cost: -1}, &d), "cost")
		n.NotReady = fail.NotReady("it is starting")
		rig.Is(t, s.Check(t.Context(), rig.CheckOf("a"), &d), fail.ErrNotReady)

		rig.Equal(t, "counted", s.Meter.Traffic().Total, meter.Decisions{Allowed: 2, Exhausted: 1, Failed: 1})
		rig.Equal(t, "observed", observed, 3)
	})
}

func TestAChargeWithAnIDWaitsForTheUpgradeAndThenCountsOnce(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		n := rig.Start(t, state.Level1, limits)
		s, charge := service(n), rig.CheckOf("a")
		charge.ChargeID = "invoice-1"
		var d bucket.Decision
		rig.Is(t, s.Charge(t.Context(), charge, &d), fail.ErrNeedsUpgrade, fail.ErrUnchanged)

		n.Do(state.Command{Raise: &state.Raise{To: state.Level2, Bearers: []state.Process{rig.Self}}})
		rig.Must(t, s.Charge(t.Context(), charge, &d))
		rig.Must(t, s.Charge(t.Context(), charge, &d))
		rig.Equal(t, "passed", n.Passes("a", 3), 2)

		n.CutOff()
		rig.Is(t, s.Charge(t.Context(), charge, &d), fail.ErrUnavailable)
	})
}

func TestACallersBurstWaitsForTheUpgrade(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		n := rig.Start(t, state.Level1, "limits: [{name: hook, per: user, rate: 1/day, caller_rate: true}]")
		s, c := service(n), rig.CheckOf("a")
		c.Rates = []bucket.CallerRate{{Limit: "hook", Rate: bucket.Rate{Count: 2, Period: bucket.Day}, Burst: 5}}
		var d bucket.Decision
		_, _, blockErr := s.TakeBlock(t.Context(), c, 10, &d)
		for _, err := range []error{
			blockErr, s.Check(t.Context(), c, &d), s.Peek(t.Context(), c, &d), s.Charge(t.Context(), c, &d), s.Reserve(t.Context(), c, time.Minute, &d),
			s.CheckBatch(t.Context(), []bucket.Check{*rig.CheckOf("a"), *c}, make([]bucket.Decision, 2)),
		} {
			rig.Is(t, err, fail.ErrNeedsUpgrade, fail.ErrUnchanged)
		}

		n.Do(state.Command{Raise: &state.Raise{To: state.Level2, Bearers: []state.Process{rig.Self}}})
		rig.Must(t, s.Check(t.Context(), c, &d))
		rig.Equal(t, "left of the burst", d.Limits[0].Remaining, 4)
	})
}

func TestAMisspeltUnitSettlesNothing(t *testing.T) {
	rig.Run(t, limits, func(t *testing.T, n *rig.Node) {
		s := service(n)
		c := &bucket.Check{Attributes: []bucket.Attribute{{Name: "key", Value: "k"}}, Cost: 1, Units: tokens("tokens", 60)}
		var d bucket.Decision
		rig.Invalid(t, s.Reserve(t.Context(), c, 0, &d), "ttl_ms")
		rig.Must(t, s.Reserve(t.Context(), c, time.Minute, &d))

		_, err := s.Settle(t.Context(), d.Reservation, tokens("token", 10))
		rig.Invalid(t, err, "units.token")
		_, err = s.Settle(t.Context(), d.Reservation, tokens("tokens", -1))
		rig.Invalid(t, err, "units.tokens")
		settled, err := s.Settle(t.Context(), d.Reservation, tokens("tokens", 10))
		rig.Must(t, err)
		rig.Equal(t, "settled", settled.Changed, true)
		rig.Must(t, s.Peek(t.Context(), c, &d))
		rig.Equal(t, "remaining", d.Limits[0].Remaining, 90)
	})
}

func TestABlockCountsTheChecksThatItAdmittedOnce(t *testing.T) {
	rig.Run(t, limits, func(t *testing.T, n *rig.Node) {
		s, c := service(n), &bucket.Check{Attributes: []bucket.Attribute{{Name: "app", Value: "x"}}, Cost: 1}
		granted, token, err := s.TakeBlock(t.Context(), c, 50, new(bucket.Decision))
		rig.Must(t, err)
		rig.Equal(t, "granted", granted, 50)
		rig.Invalid(t, s.ReturnBlock(t.Context(), token, 51), "used")
		rig.Must(t, s.ReturnBlock(t.Context(), token, 20))
		rig.Must(t, s.ReturnBlock(t.Context(), token, 20))
		rig.Equal(t, "counted", s.Meter.Traffic().Total.FromBlocks, 20)
	})
}

func TestAUnitThatNoLimitCountsIsNamed(t *testing.T) {
	rig.Run(t, limits, func(t *testing.T, n *rig.Node) {
		s := service(n)
		c := &bucket.Check{Cost: 1, Units: append(tokens("tokens", 1), tokens("token", 60)...)}
		var d bucket.Decision
		rig.Must(t, s.Reserve(t.Context(), c, time.Minute, &d))
		rig.Must(t, s.Charge(t.Context(), c, &d))
		rig.Equal(t, "allowed", d.Allowed, true)
		rig.Equal(t, "named", strings.Join(d.UnknownUnits, ","), "token")
		rig.Equal(t, "counted", fmt.Sprint(s.Meter.Traffic().UnknownUnits), "map[token:2]")

		for i := range 40 {
			rig.Must(t, s.Check(t.Context(), &bucket.Check{Cost: 1, Units: tokens(fmt.Sprint("u", i), 1)}, &d))
		}
		rig.Equal(t, "past the bound", s.Meter.Traffic().UnknownUnits["(others)"], 9)

		n.SetPolicy(`limits: [{name: budget, rate: 100/day, unit: token}]`)
		rig.Must(t, s.Check(t.Context(), c, &d))
		rig.Equal(t, "named under a new policy", strings.Join(d.UnknownUnits, ","), "tokens")
		rig.Equal(t, "counted under a new policy", s.Meter.Traffic().UnknownUnits["token"], 0)
	})
}

func TestALimitIsUnmetUntilACallMeetsItAsItIsNow(t *testing.T) {
	policyWith := func(login string) string {
		return `limits: [{name: plan, per: user, rate: 3/day}, {name: login, match: {` + login + `}, rate: 9/day}]`
	}
	rig.Run(t, policyWith("user: a"), func(t *testing.T, n *rig.Node) {
		s := service(n)
		n.Go(s.Meter.Run)
		unmet := func() string { return strings.Join(s.Meter.Traffic().Unmet, ",") }
		rig.Equal(t, "at first", unmet(), "plan,login")
		var d bucket.Decision
		rig.Must(t, s.Check(t.Context(), rig.CheckOf("a"), &d))

		for _, match := range []string{"user: b", "user: c"} {
			n.SetPolicy(policyWith(match))
			time.Sleep(2 * time.Second)
		}
		rig.Equal(t, "after its match has changed", unmet(), "login")

		n.SetPolicy(policyWith("user: d"))
		rig.Must(t, s.Charge(t.Context(), rig.CheckOf("d"), &d))
		rig.Equal(t, "after a charge at once", unmet(), "")
	})
}
