package route_test

import (
	"errors"
	"slices"
	"testing"
	"time"

	"github.com/varco-limiter/varco/bucket"
	"github.com/varco-limiter/varco/bucket/wire"
	"github.com/varco-limiter/varco/consensus/state"
	"github.com/varco-limiter/varco/node/internal/fail"
	"github.com/varco-limiter/varco/node/internal/op"
	"github.com/varco-limiter/varco/node/internal/peer"
	"github.com/varco-limiter/varco/node/internal/rig"
	"github.com/varco-limiter/varco/node/internal/route"
)

const limits = `limits:
  - {name: plan, per: user, rate: 5/day}
  - {name: team, per: team, rate: 2/day}
  - {name: strict, per: key, rate: 2/day, on_partition: deny}`

func check(pairs ...string) *bucket.Check {
	c := &bucket.Check{Cost: 1}
	for pair := range slices.Chunk(pairs, 2) {
		c.Attributes = append(c.Attributes, bucket.Attribute{Name: pair[0], Value: pair[1]})
	}
	return c
}

// misdirect tells n that a member which it cannot reach has taken over a bucket's partition.
func misdirect(t *testing.T, n *rig.Node, limit string, c *bucket.Check) {
	d, err := n.Replica.Select(limit, c.Attributes)
	rig.Must(t, err)
	var owners peer.Owners
	owners[d.Subject.Partition()] = state.Ownership{Owner: "far", Epoch: 1 << 40}
	n.Router.Table.Merge(&owners, n.Replica.Now().Mono)
}

func TestADenialTakesNothingFromTheOtherLimits(t *testing.T) {
	rig.Run(t, limits, func(t *testing.T, n *rig.Node) {
		var d bucket.Decision
		for i := range 4 {
			rig.Must(t, n.Router.Decide(t.Context(), route.Ask{Kind: op.Check}, check("user", "a", "team", "t"), &d))
			rig.Equal(t, "allowed", d.Allowed, i < 2)
		}
		rig.Equal(t, "passed without the team", n.Passes("a", 5), 3)
	})
}

func TestAnOwnerGivesItsHoldBackWhenTheOtherIsOutOfReach(t *testing.T) {
	rig.Run(t, limits, func(t *testing.T, n *rig.Node) {
		c, began := check("user", "a", "key", "k"), time.Now()
		misdirect(t, n, "strict", c)
		var d bucket.Decision
		rig.Must(t, n.Router.Decide(t.Context(), route.Ask{Kind: op.Check}, c, &d))
		rig.Equal(t, "reason", d.Reason, bucket.Partitioned)
		if waited := time.Since(began); waited < n.Router.Patience || waited > 2*n.Router.Patience {
			t.Errorf("waited %s for a partition that had just moved", waited)
		}
		rig.Equal(t, "passed without the key", n.Passes("a", 9), 5)
	})
}

func TestNoLeaseStandsInForARefund(t *testing.T) {
	rig.Run(t, limits, func(t *testing.T, n *rig.Node) {
		refund := check("user", "a")
		refund.Cost = -1
		misdirect(t, n, "plan", refund)
		err := route.Failure(n.Router.Decide(t.Context(), route.Ask{Kind: op.Spend}, refund, new(bucket.Decision)))
		rig.Is(t, err, fail.ErrUnavailable, route.ErrNoOwner)
		rig.Equal(t, "in doubt", errors.Is(err, route.ErrOutcomeUnknown), false)
	})
}

func TestOneBadCheckRefusesItsBatch(t *testing.T) {
	rig.Run(t, limits, func(t *testing.T, n *rig.Node) {
		batch := []bucket.Check{*check("user", "a"), {Cost: -1}}
		rig.Invalid(t, n.Router.DecideAll(t.Context(), route.Ask{Kind: op.Check}, batch, make([]bucket.Decision, 2)), "checks[1].cost")
		rig.Equal(t, "passed", n.Passes("a", 9), 5)
	})
}

func TestAnOpOfAnUnknownKindIsRefused(t *testing.T) {
	rig.Run(t, limits, func(t *testing.T, n *rig.Node) {
		d, err := n.Replica.Select("plan", rig.User("a"))
		rig.Must(t, err)
		for _, draws := range [][]op.Draw{nil, {op.DrawOf(&d)}} {
			sent, x := &op.Op{Request: op.Request{Kind: 200, Draws: draws}}, new(op.Op)
			r := wire.Read(sent.AppendRequest(nil))
			x.ReadRequest(&r)
			rig.Must(t, r.End())
			rig.Equal(t, "ready", n.Router.Do(x, n.Replica.Now()), true)
			rig.Equal(t, "outcome", x.Outcome, op.Refused)
		}
	})
}

func TestATableKeepsTheHighestEpoch(t *testing.T) {
	table := route.NewTable(0)
	table.Merge(&peer.Owners{{Owner: "a", Epoch: 2}, {Owner: "a", Epoch: 2}}, 1)
	table.Merge(&peer.Owners{{Owner: "b", Epoch: 1}, {Owner: "b", Epoch: 3}}, 2)
	rig.Equal(t, "after older news", table.Owner(0), "a")
	rig.Equal(t, "after newer news", table.Owner(1), "b")
}
