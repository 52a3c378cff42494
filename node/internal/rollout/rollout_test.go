package rollout_test

import (
	"bytes"
	"context"
	"fmt"
	"log/slog"
	"strings"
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

func history(t *testing.T, s *rollout.Service, part string) []rollout.Revision {
	t.Helper()
	all, err := s.History(part)
	rig.Must(t, err)
	return all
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

// start runs a node's file until it has been dealt with, and then stops.
func start(t *testing.T, n *rig.Node, disk *rig.Disk, source []byte) {
	ctx, cancel := context.WithTimeout(t.Context(), time.Second)
	defer cancel()
	var file rollout.File
	rig.Must(t, file.Offer(source))
	file.Run(ctx, service(n), disk)
}

func TestWhenThePolicyFileIsApplied(t *testing.T) {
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

func TestAStaleFileWithANewSpellingAppliesNothing(t *testing.T) {
	for name, keepsCopy := range map[string]bool{"read by this version": true, "read by the first release": false} {
		rig.Run(t, "", func(t *testing.T, n *rig.Node) {
			start(t, n, n.Disk, perDay(3))
			if !keepsCopy {
				rig.Must(t, n.Disk.WriteNote("policy-file.yaml", ""))
			}
			n.SetPolicy(string(perDay(5)))
			start(t, n, n.Disk, append(perDay(3), " # a comment"...))
			start(t, n, n.Disk, []byte("limits:\r\n- {rate: 3 per day, per: user, name: plan}\r\n"))
			rig.Equal(t, name+": the rate", inForce(n), 5)
			rig.Equal(t, name+": revisions", len(history(t, service(n), "")), 2)
		})
	}
}

func TestAFileThatOverrulesAnOperatorSaysSo(t *testing.T) {
	rig.Run(t, "", func(t *testing.T, n *rig.Node) {
		var logged bytes.Buffer
		n.Replica.Logger = slog.New(slog.NewTextHandler(&logged, &slog.HandlerOptions{Level: slog.LevelWarn}))
		problems := func() string { return fmt.Sprint(rollout.Problems(n.Replica.View().Policies, n.Replica.Time())) }
		start(t, n, n.Disk, perDay(3))
		start(t, n, n.Disk, perDay(4))
		rig.Equal(t, "said of a file that follows itself", logged.String()+problems(), "[]")

		n.SetPolicy(string(perDay(5)))
		start(t, n, n.Disk, perDay(6))
		rig.Equal(t, "the rate", inForce(n), 6)
		rig.Equal(t, "the note", history(t, service(n), "")[0].Note, "from the policy file, overruling revision 3")
		for _, said := range []string{logged.String(), problems()} {
			rig.Equal(t, "the way back is in "+said, strings.Contains(said, "varco policy rollback 3"), true)
		}
		later := n.Replica.Time().Add(time.Hour)
		rig.Equal(t, "problems an hour later", len(rollout.Problems(n.Replica.View().Policies, later)), 0)
	})
}

func TestARollbackThatUndoesAnotherSaysSo(t *testing.T) {
	const warning = "revision 3 is back, although revision %d had rolled it back. " +
		"To undo this, run 'varco policy rollback 2'; to go further back, 'varco policy rollback 1'"
	rig.Run(t, string(perDay(1)), func(t *testing.T, n *rig.Node) {
		n.SetPolicy(string(perDay(2)))
		n.SetPolicy(string(perDay(3)))
		for i, want := range []string{"", fmt.Sprintf(warning, 4), "", fmt.Sprintf(warning, 6)} {
			back, err := service(n).Rollback(t.Context(), "", 0)
			rig.Must(t, err)
			rig.Equal(t, "rate", inForce(n), bucket.Units(2+i%2))
			rig.Equal(t, fmt.Sprint("the warning of rollback ", i+1), back.Warning, want)
		}
	})
}
