package snapshot_test

import (
	"bytes"
	"io"
	"testing"

	"github.com/varco-limiter/varco/consensus/backup"
	"github.com/varco-limiter/varco/consensus/state"
	"github.com/varco-limiter/varco/node/internal/fail"
	"github.com/varco-limiter/varco/node/internal/rig"
	"github.com/varco-limiter/varco/node/internal/snapshot"
)

const plan = `limits: [{name: plan, per: user, rate: 1000/day}]`

func service(n *rig.Node) *snapshot.Service {
	return &snapshot.Service{Replica: n.Replica, Owner: n.Owner, Upgrade: n.Upgrade, Heartbeats: rig.Revisions{}}
}

func saved(t *testing.T, n *rig.Node, allowStale bool) []byte {
	var file bytes.Buffer
	rig.Must(t, service(n).Save(t.Context(), &file, allowStale))
	return file.Bytes()
}

func TestAFileHasEvenWhatWasNotLoggedYet(t *testing.T) {
	rig.Run(t, plan, func(t *testing.T, n *rig.Node) {
		n.Passes("a", 3)
		file, fresh := saved(t, n, false), rig.Start(t, state.NewestLevel, "")
		restored, err := service(fresh).Restore(t.Context(), bytes.NewReader(file), false)
		rig.Must(t, err)
		rig.Equal(t, "buckets", restored.Buckets, 1)
		rig.Equal(t, "remaining after one more", fresh.Check("a").Limits[0].Remaining, 996)
	})
}

func TestARefusedRestoreChangesNothing(t *testing.T) {
	rig.Run(t, plan, func(t *testing.T, n *rig.Node) {
		file := saved(t, n, false)
		n.Passes("a", 3)
		_, err := service(n).Restore(t.Context(), bytes.NewReader(file), false)
		rig.Is(t, err, fail.ErrNeedsForce, fail.ErrUnchanged)
		_, err = service(n).Restore(t.Context(), bytes.NewReader(file[:len(file)-1]), true)
		rig.Invalid(t, err, "snapshot")
		rig.Equal(t, "remaining after one more", n.Check("a").Limits[0].Remaining, 996)

		_, err = service(rig.Start(t, state.Level1, "")).Restore(t.Context(), bytes.NewReader(file), true)
		rig.Is(t, err, fail.ErrNeedsUpgrade, fail.ErrUnchanged)
	})
}

func TestANodeThatIsCutOffSavesOnlyWhenToldTo(t *testing.T) {
	rig.Run(t, plan, func(t *testing.T, n *rig.Node) {
		n.CutOff()
		rig.Is(t, service(n).Save(t.Context(), io.Discard, false), fail.ErrUnavailable)
		file, err := backup.Open(bytes.NewReader(saved(t, n, true)))
		rig.Must(t, err)
		rig.Equal(t, "stale", file.Summary.Stale, true)
	})
}
