package state_test

import (
	"testing"

	"github.com/varco-limiter/varco/bucket"
	"github.com/varco-limiter/varco/consensus/state"
)

func TestALateRenewalBeatsTheEndOfItsTerm(t *testing.T) {
	r := newRegion(t)
	end := r.end("a")
	r.accepts(r.renewal("a", 1))
	r.refuses(end, state.Stale)
	equal(t, "owner", r.View().Owners[partition].Owner, "a")
	equal(t, "left", r.left(), 100)
}

func TestARenewalFromBeforeTheEndRevivesNothing(t *testing.T) {
	r := newRegion(t)
	late := r.renewal("a", 1)
	r.accepts(r.end("a"))
	r.refuses(late, state.Stale)
	r.accepts(r.renewal("a", 1))
	equal(t, "a new term owns nothing", r.View().Owned("a"), 0)
}

func TestARenewalCountsOnce(t *testing.T) {
	r := newRegion(t)
	first, second := r.renewal("a", 1), r.renewal("a", 1)
	r.accepts(second)
	r.refuses(second, state.Stale)
	r.refuses(first, state.Stale)
}

func TestAStalledReplicaCannotRenew(t *testing.T) {
	r := newRegion(t)
	stalled := r.renewal("a", 1)
	r.wait(2 * state.Term)
	r.accepts(r.renewal("b", 1))
	r.refuses(stalled, state.Behind)
}

func TestARestartInsideTheTermIsALoss(t *testing.T) {
	r := newRegion(t)
	old := r.commit(50, nil)
	r.accepts(r.renewal("a", 2))
	equal(t, "owner", r.View().Owners[partition].Owner, "")
	equal(t, "the old process's commit", r.append(old).Refusal, state.Stale)
	r.refuses(r.renewal("a", 1), state.Stale)
	equal(t, "left", r.left(), 90)
	equal(t, "losses", r.View().Member("a").Losses, 1)
	equal(t, "the other's", r.View().Member("b").Losses, 0)
}

func TestAClaimTakesOnlyWhatHasNoOwner(t *testing.T) {
	r := newRegion(t)
	r.claim("b")
	equal(t, "owner", r.View().Owners[partition], state.Ownership{Owner: "a", Epoch: 1})
}

func TestANewIDReplacesItsNameOnceTheTermHasEnded(t *testing.T) {
	r := newRegion(t)
	twin := func() state.Command {
		c := r.renewal("a2", 1)
		c.Renew.Name = "a"
		return c
	}
	r.refuses(twin(), state.NameTaken)
	r.accepts(r.end("a"))
	r.accepts(twin())
	equal(t, "the member named a", r.View().Named("a").ID, "a2")
	r.refuses(r.renewal("a", 1), state.Banned)
}

func TestARemovalWaitsForTheEndOfTheTerm(t *testing.T) {
	r := newRegion(t)
	r.accepts(state.Command{Depart: &state.Depart{ID: "a", How: state.Removing}})
	r.refuses(state.Command{Depart: &state.Depart{ID: "b", How: state.Draining}}, state.Needed)
	r.refuses(r.renewal("a", 1), state.Banned)
	forget := state.Command{Forget: &state.Forget{ID: "a", Ban: true}}
	r.refuses(forget, state.Stale)
	r.accepts(r.end("a"))
	r.accepts(forget)
	r.refuses(r.renewal("a", 1), state.Banned)
	r.accepts(r.renewal("a", 2))
}

func TestAPolicyThatArrivesLateUndoesNothing(t *testing.T) {
	r := newRegion(t)
	late := state.Command{Policy: &state.SetPolicy{Source: []byte(`limits: [{name: late, rate: 1/s}]`), Over: 1}}
	r.policy(`limits: [{name: next, rate: 1/s}]`)
	r.refuses(late, state.Stale)
	r.refuses(state.Command{Policy: &state.SetPolicy{Source: r.View().Policies.Current.Source, Over: 2}}, state.Unchanged)
}

func TestAnOverrideExpires(t *testing.T) {
	r := newRegion(t)
	r.accepts(state.Command{Override: state.OverrideOf(r.key(), &bucket.Override{Capacity: 5, Expires: r.now.Add(bucket.Day)})})
	equal(t, "capacity", r.View().Overridden(r.rule(), subject, r.now).Capacity, 5)
	r.wait(bucket.Day)
	equal(t, "a day later", r.View().Overridden(r.rule(), subject, r.now).Capacity, 100)
	r.refuses(state.Command{Override: state.OverrideOf(r.key(), nil)}, state.NotFound)
}
