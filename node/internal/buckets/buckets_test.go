package buckets_test

import (
	"testing"
	"time"

	"github.com/varco-limiter/varco/bucket"
	"github.com/varco-limiter/varco/node/internal/buckets"
	"github.com/varco-limiter/varco/node/internal/fail"
	"github.com/varco-limiter/varco/node/internal/rig"
)

const limits = `limits:
  - {name: plan, per: user, rate: 3/day}
  - {name: jobs, per: user, match: {job: "*"}, algorithm: concurrency, max: 2}`

func service(n *rig.Node) *buckets.Service {
	return &buckets.Service{Replica: n.Replica, Router: n.Router}
}

func TestAGrantCountsOnceAndOutlivesAReset(t *testing.T) {
	rig.Run(t, limits, func(t *testing.T, n *rig.Node) {
		s := service(n)
		for attempt := range 2 {
			_, applied, err := s.Grant(t.Context(), "plan", rig.User("a"), buckets.Grant{ID: "invoice-1", Units: 4})
			rig.Must(t, err)
			rig.Equal(t, "applied", applied, attempt == 0)
		}
		n.Passes("a", 4)
		info, err := s.Reset(t.Context(), "plan", rig.User("a"))
		rig.Must(t, err)
		rig.Equal(t, "owner", info.Owner, "self")
		rig.Equal(t, "the plan's three, and three of the credit", n.Passes("a", 10), 6)
	})
}

func TestGrantsThatAreRefused(t *testing.T) {
	rig.Run(t, limits, func(t *testing.T, n *rig.Node) {
		for field, g := range map[string]buckets.Grant{
			"id":      {Units: 1},
			"units":   {ID: "x"},
			"expires": {ID: "x", Units: 1, Expires: time.Now()},
		} {
			_, _, err := service(n).Grant(t.Context(), "plan", rig.User("a"), g)
			rig.Invalid(t, err, field)
		}
		_, _, err := service(n).Grant(t.Context(), "jobs", rig.User("a"), buckets.Grant{ID: "x", Units: 1})
		rig.Invalid(t, err, "limit")
	})
}

func TestANodeThatIsCutOffShowsItsReplicaAndChangesNothing(t *testing.T) {
	rig.Run(t, limits, func(t *testing.T, n *rig.Node) {
		n.Passes("a", 2)
		n.CutOff()
		info, err := service(n).Inspect(t.Context(), "plan", rig.User("a"))
		rig.Must(t, err)
		rig.Equal(t, "stale", info.Stale, true)
		rig.Equal(t, "used", info.Used, 2)
		_, err = service(n).Reset(t.Context(), "plan", rig.User("a"))
		rig.Is(t, err, fail.ErrUnavailable, fail.ErrUnchanged)
	})
}

func TestAnExpiryIsByTheClocksWhileTheRegionsTimeIsAhead(t *testing.T) {
	rig.Run(t, limits, func(t *testing.T, n *rig.Node) {
		n.Replica.Agreement.Logged(bucket.At(time.Now().Add(time.Hour)), n.Replica.Now())
		expires := time.Now().Add(time.Minute)
		info, _, err := service(n).Grant(t.Context(), "plan", rig.User("a"), buckets.Grant{ID: "x", Units: 1, Expires: expires})
		rig.Must(t, err)
		// The lead shrinks by a hundredth of the time that the commit takes.
		if off := info.Credits[0].Expires.Time().Sub(expires); off.Abs() > time.Millisecond {
			t.Errorf("the expiry is shown %s off", off)
		}
	})
}

func TestALimitThatCountsNobodyCanBeInspected(t *testing.T) {
	rig.Run(t, "limits: [{name: plan, per: user, rate: unlimited, usage: {keep: 9d}}]", func(t *testing.T, n *rig.Node) {
		info, err := service(n).Inspect(t.Context(), "plan", rig.User("a"))
		rig.Must(t, err)
		rig.Equal(t, "unlimited", info.Unlimited, true)
		_, err = service(n).Reset(t.Context(), "plan", rig.User("a"))
		rig.Must(t, err)
	})
}
