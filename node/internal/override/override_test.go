package override_test

import (
	"strings"
	"testing"
	"time"

	"github.com/varco-limiter/varco/bucket"
	"github.com/varco-limiter/varco/consensus/state"
	"github.com/varco-limiter/varco/node/internal/fail"
	"github.com/varco-limiter/varco/node/internal/op"
	"github.com/varco-limiter/varco/node/internal/override"
	"github.com/varco-limiter/varco/node/internal/replica"
	"github.com/varco-limiter/varco/node/internal/rig"
	"github.com/varco-limiter/varco/node/internal/rpc"
)

const plan = `limits: [{name: plan, per: user, rate: 3/day}]`

var six = bucket.Rate{Count: 6, Period: bucket.Day}

func service(n *rig.Node) *override.Service {
	return &override.Service{Replica: n.Replica, Router: n.Router}
}

func TestAnOverrideKeepsWhatWasUsedAndEndsWhenItSays(t *testing.T) {
	rig.Run(t, plan, func(t *testing.T, n *rig.Node) {
		s := service(n)
		n.Passes("a", 2)
		_, err := s.Set(t.Context(), "plan", rig.User("a"), bucket.Override{Rate: six, Expires: bucket.At(time.Now().Add(time.Minute))})
		rig.Must(t, err)
		rig.Equal(t, "passed under it", n.Passes("a", 2), 2)
		rig.Equal(t, "listed", len(s.List()), 1)
		time.Sleep(time.Minute)
		rig.Equal(t, "passed after it", n.Passes("a", 2), 0)
		rig.Equal(t, "listed after it", len(s.List()), 0)
	})
}

func TestDeletingABlock(t *testing.T) {
	rig.Run(t, plan, func(t *testing.T, n *rig.Node) {
		s := service(n)
		info, err := s.Set(t.Context(), "plan", rig.User("a"), bucket.Override{Block: true})
		rig.Must(t, err)
		rig.Equal(t, "passed while blocked", n.Passes("a", 1), 0)
		rig.Is(t, s.Delete(t.Context(), "other", info.Subject), fail.ErrNotFound)
		rig.Must(t, s.Delete(t.Context(), "plan", info.Subject))
		rig.Equal(t, "passed afterwards", n.Passes("a", 5), 3)
		rig.Is(t, s.Delete(t.Context(), "plan", info.Subject), fail.ErrNotFound)
	})
}

func TestOverridesThatAreRefused(t *testing.T) {
	rig.Run(t, plan, func(t *testing.T, n *rig.Node) {
		for field, o := range map[string]bucket.Override{
			"rate":      {},
			"burst":     {Capacity: -1},
			"starts_on": {StartsOn: 15},
			"expires":   {Rate: six, Expires: bucket.At(time.Now().Add(-time.Second))},
			"note":      {Rate: six, Note: strings.Repeat("x", replica.MaxNoteBytes+1)},
		} {
			_, err := service(n).Set(t.Context(), "plan", rig.User("a"), o)
			rig.Invalid(t, err, field)
		}
	})
}

func TestAnotherRegionCannotOverrideALimitWithoutAHome(t *testing.T) {
	rig.Run(t, plan, func(t *testing.T, n *rig.Node) {
		s, server := service(n), rpc.Server{}
		s.Register(server)
		d, err := n.Replica.Select("plan", rig.User("a"))
		rig.Must(t, err)
		set := rpc.Method[*state.SetOverride, state.Result]{Kind: op.Override}
		result, err := set.Call(t.Context(), rig.Peers{"home": server}.Client(), "home", state.OverrideOf(d.Key(), &bucket.Override{Block: true}))
		rig.Must(t, err)
		rig.Equal(t, "refusal", result.Refusal, state.Elsewhere)
		rig.Equal(t, "listed", len(s.List()), 0)
	})
}
