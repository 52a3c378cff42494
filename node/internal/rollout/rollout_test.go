package rollout_test

import (
	"context"
	"fmt"
	"testing"
	"time"

	"github.com/varco-limiter/varco/bucket"
	"github.com/varco-limiter/varco/node/internal/fail"
	"github.com/varco-limiter/varco/node/internal/replica"
	"github.com/varco-limiter/varco/node/internal/rig"
	"github.com/varco-limiter/varco/node/internal/rollout"
)

func perDay(n int) []byte {
	return fmt.Appendf(nil, "limits: [{name: plan, per: user, rate: %d/day}]", n)
}

func service(n *rig.Node) *rollout.Service {
	return &rollout.Service{Replica: n.Replica, Upgrade: n.Upgrade, Peers: rig.Revisions{}}
}

func inForce(n *rig.Node) bucket.Units { return n.Replica.Policy().Limits[0].Rules[0].Rate.Count }

func TestARollbackIsANewRevision(t *testing.T) {
	rig.Run(t, string(perDay(3)), func(t *testing.T, n *rig.Node) {
		s := service(n)
		_, err := s.Rollback(t.Context(), "", 0)
		rig.Is(t, err, fail.ErrNotFound)
		for attempt := range 2 {
			applied, err := s.Apply(t.Context(), rollout.Change{Source: perDay(5), Note: "more"})
			rig.Must(t, err)
			rig.Equal(t, "changed", applied.Changed, attempt == 0)
			rig.Equal(t, "revision", applied.Revision.Number, 2)
		}
		_, err = s.Rollback(t.Context(), "", 7)
		rig.Is(t, err, fail.ErrNotFound)
		_, err = s.Rollback(t.Context(), "", 0)
		rig.Must(t, err)
		rig.Equal(t, "rate", inForce(n), 3)
		rig.Equal(t, "revisions", len(history(t, s, "")), 3)
		rig.Equal(t, "note", history(t, s, "")[0].Note, "rollback to revision 1")
	})
}

func TestApplyingWaitsAMomentForAMemberThatIsBehind(t *testing.T) {
	rig.Run(t, string(perDay(3)), func(t *testing.T, n *rig.Node) {
		n.AddMember("slow")
		s, began := service(n), time.Now()
		s.Peers = rig.Revisions{"slow": 1}
		_, err := s.Apply(t.Context(), rollout.Change{Source: perDay(5)})
		rig.Must(t, err)
		rig.Equal(t, "waited", time.Since(began), replica.Courtesy)
	})
}

func TestWhenThePolicyFileIsApplied(t *testing.T) {
	// start runs a node's file until it has been dealt with, and then stops.
	start := func(t *testing.T, n *rig.Node, disk *rig.Disk, source []byte) {
		ctx, cancel := context.WithTimeout(t.Context(), time.Second)
		defer cancel()
		var file rollout.File
		rig.Must(t, file.Offer(source))
		file.Run(ctx, service(n), disk)
	}
	rig.Run(t, "", func(t *testing.T, n *rig.Node) {
		start(t, n, n.Disk, perDay(3))
		rig.Equal(t, "in a region without a policy", inForce(n), 3)

		n.SetPolicy(string(perDay(5)))
		start(t, n, n.Disk, perDay(3))
		rig.Equal(t, "after a restart with the same file", inForce(n), 5)
		start(t, n, new(rig.Disk), perDay(4))
		rig.Equal(t, "after a new node came with its own", inForce(n), 5)

		start(t, n, n.Disk, perDay(7))
		rig.Equal(t, "after the file changed", inForce(n), 7)
	})
}
