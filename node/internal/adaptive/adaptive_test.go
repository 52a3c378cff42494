package adaptive_test

import (
	"testing"
	"time"

	"github.com/varco-limiter/varco/node/internal/adaptive"
	"github.com/varco-limiter/varco/node/internal/rig"
)

const limits = `limits:
  - {name: api, per: user, rate: 10/s, adaptive: {min: 5/s, max: 30/s, every: 1s}}
  - {name: plan, per: tenant, rate: 3/day}`

func TestEachStepsDemandReachesTheLog(t *testing.T) {
	rig.Run(t, limits, func(t *testing.T, n *rig.Node) {
		s := &adaptive.Service{Replica: n.Replica, Owner: n.Owner}
		n.Go(s.Run)
		for range 10 {
			n.Passes("a", 3)
			time.Sleep(time.Second)
		}
		api, err := s.Named("api")
		rig.Must(t, err)
		if behind := time.Since(api.Model.Next.Time()); behind > 2*time.Second {
			t.Errorf("the model is %s behind", behind)
		}
	})
}

func TestFreezingSaysWhetherItChangedAnything(t *testing.T) {
	rig.Run(t, limits, func(t *testing.T, n *rig.Node) {
		s := &adaptive.Service{Replica: n.Replica, Owner: n.Owner}
		for attempt := range 2 {
			changed, err := s.Freeze(t.Context(), "api", false)
			rig.Must(t, err)
			rig.Equal(t, "changed", changed, attempt == 0)
		}
		rig.Equal(t, "frozen", s.List()[0].Frozen, true)
		changed, err := s.Resume(t.Context(), "api")
		rig.Must(t, err)
		rig.Equal(t, "resumed", changed && !s.List()[0].Frozen, true)

		for _, name := range []string{"plan", "missing"} {
			_, err = s.Freeze(t.Context(), name, false)
			rig.Invalid(t, err, "limit")
		}
	})
}
