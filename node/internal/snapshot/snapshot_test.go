package snapshot_test

import (
	"bytes"
	"io"
	"testing"
	"testing/synctest"
	"time"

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

func TestAFileFromTheFutureCannotAgeTheTrailOut(t *testing.T) {
	savedAfter := func(wait time.Duration) (file []byte) {
		synctest.Test(t, func(t *testing.T) {
			time.Sleep(wait)
			file = saved(t, rig.Start(t, state.NewestLevel, plan), false)
		})
		return file
	}
	near, next, far := savedAfter(20*time.Hour), savedAfter(40*time.Hour), savedAfter(state.AuditAge+time.Hour)
	rig.Run(t, plan, func(t *testing.T, n *rig.Node) {
		saved(t, n, false)
		first := n.Replica.Machine.Trail()[state.RegionLane].Entries[0]
		restore := func(n *rig.Node, file []byte, force bool) error {
			_, err := service(n).Restore(t.Context(), bytes.NewReader(file), force)
			return err
		}
		rig.Invalid(t, restore(n, far, true), "snapshot")
		rig.Must(t, restore(n, near, true))
		rig.Invalid(t, restore(n, next, true), "snapshot") // It is within a day only of the last file.
		rig.Equal(t, "the oldest entry", n.Replica.Machine.Trail()[state.RegionLane].Entries[0], first)

		fresh := rig.Start(t, state.NewestLevel, "")
		rig.Must(t, restore(fresh, far, false))
	})
}
