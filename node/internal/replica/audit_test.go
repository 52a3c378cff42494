package replica_test

import (
	"errors"
	"testing"

	"github.com/varco-limiter/varco/consensus/state"
	"github.com/varco-limiter/varco/node/internal/replica"
	"github.com/varco-limiter/varco/node/internal/rig"
)

func TestACommandWithoutAnEntryIsRefusedUnlessItIsRoutine(t *testing.T) {
	rig.Run(t, "", func(t *testing.T, n *rig.Node) {
		for _, c := range []state.Command{
			setPolicy(n), {Override: &state.SetOverride{}}, {Depart: &state.Depart{}}, {Restore: &state.Restore{}},
			{Tune: &state.Tune{Freeze: &state.Freeze{}}},
		} {
			if _, err := n.Replica.Command(t.Context(), c); !errors.Is(err, replica.ErrUnaudited) {
				t.Errorf("%s: got %v", c.Proposal(), err)
			}
		}
	})
}

func TestAChangeAndItsEntryAreOneEntryOfTheLog(t *testing.T) {
	rig.Run(t, "", func(t *testing.T, n *rig.Node) {
		ctx := replica.WithActor(t.Context(), state.Actor{Name: "desk", From: "192.0.2.1:4000"})
		before := n.Log.Proposals()
		set := setPolicy(n)
		if _, err := n.Replica.Change(ctx, set, state.AuditEntry{Action: "policy apply"}); err != nil {
			t.Fatal(err)
		}
		if proposed := n.Log.Proposals() - before; proposed != 1 {
			t.Errorf("it took %d proposals", proposed)
		}
		if result, err := n.Replica.Change(ctx, set, state.AuditEntry{Action: "policy apply"}); err != nil || result.Refusal == "" {
			t.Fatalf("the repetition gave %+v, %v", result, err)
		}
		entries := n.Replica.Machine.Trail()[state.RegionLane].Entries
		want := state.Actor{Name: "desk", From: "192.0.2.1:4000", Node: n.Replica.Name, Region: rig.Region}
		if len(entries) != 1 || entries[0].By != want {
			t.Errorf("the trail has %+v", entries)
		}
		if history := n.Replica.View().Policies.History; history[len(history)-1].Token != "desk" {
			t.Errorf("the revision is %+v", history[len(history)-1])
		}
	})
}
