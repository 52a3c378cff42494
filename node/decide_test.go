package node_test

import (
	"errors"
	"strconv"
	"testing"
	"time"

	"github.com/varco-limiter/varco/bucket"
	"github.com/varco-limiter/varco/node"
)

const decidePolicy = `limits:
  - {name: once, per: once, rate: 1/30s}
  - {name: tenant, per: tenant, rate: 10/hour}
  - {name: user, per: user, rate: 5/hour}
  - {name: shadow, per: shadow, rate: 1/hour, shadow: true}
  - {name: tokens, per: key, rate: 100/day, unit: tokens}
  - {name: slots, per: slots, algorithm: concurrency, max: 2}
  - {name: own, per: own, rate: 1/day, caller_rate: true}
  - {name: hot, per: hot, rate: 4000/366d, allowance: 400}`

// apart returns a tenant and a user with different owners.
func (c *cluster) apart(prefix string) (tenant, user string) {
	owner := func(limit, value string) string {
		info, err := c.each(0).Bucket(c.t.Context(), limit, attrs(limit, value))
		must(c.t, err)
		return info.Owner
	}
	for i := 0; ; i++ {
		user = prefix + strconv.Itoa(i)
		if owner("user", user) != owner("tenant", prefix) {
			return prefix, user
		}
	}
}

func (c *cluster) remaining(limit string, pairs ...string) bucket.Units {
	info, err := c.each(0).Bucket(c.t.Context(), limit, attrs(pairs...))
	must(c.t, err)
	return info.Remaining
}

func must(t testing.TB, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func invalid(t *testing.T, err error, field string) {
	t.Helper()
	if bad, ok := errors.AsType[*bucket.InputError](err); !ok || bad.Field != field {
		t.Errorf("got %v, want a fault in %s", err, field)
	}
}

func tokens(n bucket.Units) []bucket.Amount { return []bucket.Amount{{Unit: "tokens", Units: n}} }

func TestDeciding(t *testing.T) {
	t.Parallel()
	c := startCluster(t, decidePolicy, "a", "b", "c")
	ctx := t.Context()
	reserve := func(n *node.Node, units bucket.Units, pairs ...string) (d bucket.Decision) {
		if err := n.Reserve(ctx, &bucket.Check{Attributes: attrs(pairs...), Cost: 1, Units: tokens(units)}, time.Hour, &d); err != nil {
			t.Error(err)
		}
		return d
	}

	t.Run("one of thirty at once", func(t *testing.T) {
		equal(t, "passed", c.atOnce(30, func(_ int, n *node.Node) bool { return check(t, n, "once", "x").Allowed }), 1)
	})

	t.Run("a denial by one owner takes nothing from another", func(t *testing.T) {
		tenant, user := c.apart("t1-")
		equal(t, "the first user", c.passes(8, "tenant", tenant, "user", user), 5)
		equal(t, "the second", c.passes(8, "tenant", tenant, "user", user+"b"), 5)
	})

	t.Run("nor within a batch", func(t *testing.T) {
		tenant, user := c.apart("t2-")
		checks, decisions := make([]bucket.Check, 13), make([]bucket.Decision, 13)
		for i := range checks {
			checks[i] = bucket.Check{Cost: 1, Attributes: attrs("tenant", tenant, "user", user+map[bool]string{true: "b"}[i >= 8])}
		}
		must(t, c.each(0).CheckBatch(ctx, checks, decisions))
		for i, d := range decisions {
			equal(t, "check "+strconv.Itoa(i), d.Allowed, i < 5 || i >= 8)
		}
	})

	t.Run("a bad check refuses its batch", func(t *testing.T) {
		checks := []bucket.Check{{Cost: 1, Attributes: attrs("user", "spared")}, {Cost: -1}}
		invalid(t, c.each(0).CheckBatch(ctx, checks, make([]bucket.Decision, 2)), "checks[1].cost")
		equal(t, "remaining", c.remaining("user", "user", "spared"), 5)
	})

	t.Run("a shadow limit never denies", func(t *testing.T) {
		equal(t, "passed", c.passes(7, "shadow", "s", "user", "shadowed"), 5)
	})

	t.Run("a caller's rate travels", func(t *testing.T) {
		own := &bucket.Check{Cost: 1, Attributes: attrs("own", "o"), Rates: []bucket.CallerRate{{Limit: "own", Rate: bucket.Rate{Count: 4, Period: bucket.Day}}}}
		equal(t, "passed", c.atOnce(9, func(_ int, n *node.Node) bool {
			var d bucket.Decision
			return n.Check(ctx, own, &d) == nil && d.Allowed
		}), 4)
	})

	t.Run("five reservations of 40 at once", func(t *testing.T) {
		equal(t, "granted", c.atOnce(5, func(_ int, n *node.Node) bool { return reserve(n, 40, "key", "k1").Allowed }), 2)
	})

	t.Run("a settlement counts once, on any node", func(t *testing.T) {
		d := reserve(c.each(0), 40, "key", "k2", "slots", "k2")
		equal(t, "slots while it is held", c.remaining("slots", "slots", "k2"), 1)
		extended, err := c.each(1).Extend(ctx, d.Reservation, 2*time.Hour)
		must(t, err)
		equal(t, "extended", extended, node.Amended{Changed: true})
		for i := range 3 {
			settled, err := c.each(i+1).Settle(ctx, d.Reservation, tokens(7))
			must(t, err)
			equal(t, "settled", settled, node.Amended{Changed: i == 0})
		}
		equal(t, "tokens", c.remaining("tokens", "key", "k2"), 93)
		equal(t, "slots", c.remaining("slots", "slots", "k2"), 2)
		_, err = c.each(0).Settle(ctx, d.Reservation[1:], nil)
		invalid(t, err, "reservation")
	})

	t.Run("a reservation that costs nothing still holds", func(t *testing.T) {
		var d bucket.Decision
		free := &bucket.Check{Attributes: attrs("key", "k5", "slots", "k5", "user", "k5"), Units: tokens(40)}
		must(t, c.each(0).Reserve(ctx, free, time.Hour, &d))
		equal(t, "tokens", c.remaining("tokens", "key", "k5"), 60)
		equal(t, "slots", c.remaining("slots", "slots", "k5"), 1)
		equal(t, "requests", c.remaining("user", "user", "k5"), 5)
	})

	t.Run("a misspelt unit settles nothing", func(t *testing.T) {
		held, images := reserve(c.each(0), 40, "key", "k4").Reservation, bucket.Amount{Unit: "images", Units: 1}
		_, err := c.each(1).Settle(ctx, held, []bucket.Amount{{Unit: "token", Units: 7}})
		invalid(t, err, "units.token")
		_, err = c.each(1).Settle(ctx, held, append(tokens(7), images))
		must(t, err)
		equal(t, "tokens", c.remaining("tokens", "key", "k4"), 93)

		_, err = c.each(1).Settle(ctx, reserve(c.each(0), 0, "slots", "k4").Reservation, []bucket.Amount{images})
		must(t, err)
		equal(t, "slots", c.remaining("slots", "slots", "k4"), 2)
	})

	t.Run("a charge never denies, and a refund stops at full", func(t *testing.T) {
		charge := func(n bucket.Units) (d bucket.Decision) {
			must(t, c.each(1).Charge(ctx, &bucket.Check{Attributes: attrs("key", "k3", "slots", "k3"), Units: tokens(n)}, &d))
			return d
		}
		equal(t, "allowed", charge(150).Allowed, true)
		equal(t, "in debt, a check that draws nothing", check(t, c.each(2), "key", "k3").Allowed, false)
		equal(t, "after a refund", charge(-500).Limits[0].Remaining, 100)
	})

	t.Run("blocks admit the limit and no more", func(t *testing.T) {
		passed := 0
		eventually(t, func() error {
			// Unused units come back as blocks are returned.
			passed += c.passes(600, "hot", "h")
			if info, err := c.each(0).Bucket(ctx, "hot", attrs("hot", "h")); err != nil || info.Held+info.Remaining > 0 {
				return errors.Join(err, errors.New("not yet exhausted"))
			}
			return nil
		})
		equal(t, "passed", passed, 4000)
	})

	t.Run("a client's block", func(t *testing.T) {
		var d bucket.Decision
		hot := &bucket.Check{Cost: 2, Attributes: attrs("hot", "client")}
		block, err := c.each(0).TakeBlock(ctx, hot, 1000, &d)
		must(t, err)
		equal(t, "half of the allowance, at a cost of 2", block.Checks, 100)
		invalid(t, c.each(1).ReturnBlock(ctx, block.Token, 101), "used")
		_, err = c.each(1).Settle(ctx, block.Token, nil)
		invalid(t, err, "reservation")
		must(t, c.each(1).ReturnBlock(ctx, block.Token, 100))
		equal(t, "remaining", c.remaining("hot", "hot", "client"), 3800)

		hot.Attributes = attrs("hot", "client", "user", "strict")
		block, err = c.each(0).TakeBlock(ctx, hot, 1000, &d)
		must(t, err)
		equal(t, "beside a limit without an allowance", block, node.Block{})
	})
}
