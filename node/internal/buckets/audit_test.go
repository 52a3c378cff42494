package buckets_test

import (
	"context"
	"fmt"
	"slices"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"github.com/varco-limiter/varco/bucket"
	"github.com/varco-limiter/varco/consensus/state"
	"github.com/varco-limiter/varco/node/internal/buckets"
	"github.com/varco-limiter/varco/node/internal/op"
	"github.com/varco-limiter/varco/node/internal/replica"
	"github.com/varco-limiter/varco/node/internal/rig"
	"github.com/varco-limiter/varco/node/internal/route"
)

// trailOf returns the entries, oldest first.
func trailOf(n *rig.Node) string {
	var lines []string
	for e := range n.Replica.Machine.Trail().Before(state.AuditPosition{At: bucket.Never}) {
		lines = append(lines, fmt.Sprintf("%s: %s %s: %s -> %s (%s)", e.By.Name, e.Action, e.Limit, e.Before, e.After, e.Note))
	}
	slices.Reverse(lines)
	return strings.Join(lines, "\n")
}

func TestEachChangeToABucketHasOneEntry(t *testing.T) {
	rig.Run(t, limits, func(t *testing.T, n *rig.Node) {
		s, ctx := service(n), replica.WithActor(t.Context(), state.Actor{Name: "desk"})
		n.Passes("a", 3)
		for range 2 {
			_, _, err := s.Grant(ctx, "plan", rig.User("a"), buckets.Grant{ID: "invoice-1", Units: 4})
			rig.Must(t, err)
			refund := route.Ask{Kind: op.Spend, Charge: 7, Origin: op.NewOrigin(state.Actor{Name: "shop"}, "id seven")}
			rig.Must(t, n.Router.Decide(ctx, refund, &bucket.Check{Attributes: rig.User("a"), Cost: -1}, new(bucket.Decision)))
		}
		rig.Must(t, n.Router.Decide(ctx, route.Ask{Kind: op.Spend}, rig.CheckOf("b"), new(bucket.Decision)))
		_, err := s.Inspect(ctx, "plan", rig.User("a"))
		rig.Must(t, err)
		_, err = s.Reset(ctx, "plan", rig.User("a"))
		rig.Must(t, err)
		rig.Equal(t, "the trail", trailOf(n), `desk: bucket grant plan: used 3, remaining 0 -> used 3, remaining 4, credit 4 (amount 4, id invoice-1)
shop: refund plan: used 3, remaining 4, credit 4 -> used 2, remaining 5, credit 4 (amount 1, id seven)
desk: bucket reset plan: used 2, remaining 5, credit 4 -> used 0, remaining 7, credit 4 ()`)
	})
}

func TestAnEntryWaitsWithItsChangeThroughFailedRounds(t *testing.T) {
	for _, fault := range []rig.Fault{rig.Lost, rig.Unanswered} {
		rig.Run(t, limits, func(t *testing.T, n *rig.Node) {
			s := service(n)
			n.Log.Fail(fault)
			n.Go(func(ctx context.Context) {
				_, _, _ = s.Grant(ctx, "plan", rig.User("a"), buckets.Grant{ID: "x", Units: 4})
			})
			logged := func() string {
				info, err := s.InspectReplica("plan", rig.User("a"))
				rig.Must(t, err)
				return fmt.Sprint(len(info.Credits), " grant, ", strings.Count(trailOf(n), "bucket grant"), " entry")
			}
			time.Sleep(200 * time.Millisecond)
			rig.Equal(t, "while rounds fail", logged(), map[rig.Fault]string{rig.Lost: "0 grant, 0 entry", rig.Unanswered: "1 grant, 1 entry"}[fault])
			n.Log.Fail(rig.Healthy)
			time.Sleep(200 * time.Millisecond)
			rig.Equal(t, "afterwards", logged(), "1 grant, 1 entry")
		})
	}
}

func TestAtLevel1AChangeIsMadeWithoutAnEntry(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		n := rig.Start(t, state.Level1, limits)
		_, applied, err := service(n).Grant(t.Context(), "plan", rig.User("a"), buckets.Grant{ID: "x", Units: 4})
		rig.Must(t, err)
		rig.Equal(t, "applied", applied, true)
		rig.Equal(t, "the trail", trailOf(n), "")
	})
}
