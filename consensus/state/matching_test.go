package state_test

import (
	"bytes"
	"testing"

	"github.com/varco-limiter/varco/bucket"
	"github.com/varco-limiter/varco/consensus/state"
)

func TestAStoredPolicyMatchesInTheNewWayOnceNoRegionIsAtLevel1(t *testing.T) {
	const source = "regions: [misspelt]\nlimits: [{name: slash, match: {path: /api/*}, rate: 1/s}, {name: nat64, match: {ip: 192.0.2.1}, rate: 1/s}]"
	check := &bucket.Check{Cost: 1, Attributes: []bucket.Attribute{{Name: "path", Value: "/api/..%2Fz"}, {Name: "ip", Value: "64:ff9b::192.0.2.1"}}}
	r := newRegion(t)
	meets := func(when string, want int) {
		t.Helper()
		restored := state.NewMachine()
		err := restored.Restore(bytes.NewReader(write(t, r.snapshot())))
		if err != nil {
			t.Fatal(err)
		}
		for where, v := range map[string]*state.View{"": r.View(), ", from a snapshot": restored.View()} {
			draws, _ := v.Policies.Current.Match(check, nil)
			equal(t, "limits met "+when+where, len(draws), want)
		}
	}
	hear := func(level state.Level) {
		t.Helper()
		r.accepts(state.Command{Import: &state.Import{Digest: state.Digest{Region: "other", Level: level}, After: r.View().Abroad["other"].Imports}})
	}
	equal(t, "the level that the policy needs", state.PolicyLevel(parsed(t, source)), state.Level1)
	r.policy(source)
	meets("at level 1", 0)
	r.accepts(r.raising())
	meets("at level 2", 2)
	hear(state.Level1)
	meets("beside a region at level 1", 0)
	hear(state.Level2)
	meets("once that has risen", 2)
}
