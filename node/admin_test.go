package node_test

import (
	"errors"
	"testing"
	"time"

	"github.com/varco-limiter/varco/bucket"
	"github.com/varco-limiter/varco/bucket/policy"
	"github.com/varco-limiter/varco/node"
)

const adminPolicy = `limits:
  - {name: plan, per: tenant, rate: 3/day, status: 402, variants: [{name: staff, match: {staff: "yes"}, rate: unlimited}]}
  - {name: tokens, per: key, rate: 100/day, unit: tokens}`

func TestAdministering(t *testing.T) {
	t.Parallel()
	c := startCluster(t, adminPolicy, "a", "b", "c")
	ctx := t.Context()

	t.Run("a grant counts once and is spent last", func(t *testing.T) {
		for i := range 3 {
			info, applied, err := c.each(i).Grant(ctx, "plan", attrs("tenant", "g"), node.Grant{ID: "invoice-1", Units: 4})
			must(t, err)
			equal(t, "applied", applied, i == 0)
			equal(t, "remaining", info.Remaining, 7)
		}
		equal(t, "passed", c.passes(8, "tenant", "g"), 7)
		equal(t, "status", check(t, c.each(0), "tenant", "g").Status, bucket.StatusPaymentRequired)
		_, _, err := c.each(0).Grant(ctx, "plan", attrs("tenant", "g"), node.Grant{ID: "old", Units: 1, Expires: time.Now().Add(-time.Hour)})
		invalid(t, err, "expires")
	})

	t.Run("a reset", func(t *testing.T) {
		c.passes(4, "tenant", "r")
		_, err := c.each(1).ResetBucket(ctx, "plan", attrs("tenant", "r"))
		must(t, err)
		equal(t, "passed", c.passes(4, "tenant", "r"), 3)
	})

	t.Run("an override keeps what was used", func(t *testing.T) {
		c.passes(2, "tenant", "o")
		info, err := c.each(0).SetOverride(ctx, "plan", attrs("tenant", "o"), bucket.Override{Rate: bucket.Rate{Count: 6, Period: bucket.Day}})
		must(t, err)
		equal(t, "passed", c.passes(5, "tenant", "o"), 4)
		equal(t, "listed", len(c.each(0).Overrides()), 1)
		must(t, c.each(1).DeleteOverride(ctx, "plan", info.Subject))
		equal(t, "deleted twice", errors.Is(c.each(1).DeleteOverride(ctx, "plan", info.Subject), node.ErrNotFound), true)
		_, err = c.each(0).SetOverride(ctx, "plan", attrs("tenant", "o"), bucket.Override{StartsOn: 15})
		invalid(t, err, "starts_on")
	})

	t.Run("a block stops the unlimited too", func(t *testing.T) {
		equal(t, "before", c.passes(6, "tenant", "b", "staff", "yes"), 6)
		_, err := c.each(0).SetOverride(ctx, "plan", attrs("tenant", "b"), bucket.Override{Block: true})
		must(t, err)
		equal(t, "after", check(t, c.each(0), "tenant", "b", "staff", "yes").Reason, bucket.TooLarge)
	})

	t.Run("a policy and its rollback", func(t *testing.T) {
		c.passes(3, "tenant", "p")
		_, _, err := c.each(0).ApplyPolicy(ctx, []byte("limits: [{name: plan}]"), "")
		if _, ok := errors.AsType[policy.Problems](err); !ok {
			t.Errorf("a bad policy gave %v", err)
		}
		revision, changed, err := c.each(1).ApplyPolicy(ctx, []byte("limits: [{name: other, per: x, rate: 1/s}]"), "no plans")
		must(t, err)
		equal(t, "changed", changed && revision.Number == 2, true)
		equal(t, "without the limit", c.passes(3, "tenant", "p"), 3)
		revision, _, err = c.each(2).RollbackPolicy(ctx, 0)
		must(t, err)
		equal(t, "revision", revision.Number, 3)
		equal(t, "with it again", c.passes(3, "tenant", "p"), 0)
	})

	t.Run("reservations and credit survive a crash of every owner", func(t *testing.T) {
		var d bucket.Decision
		must(t, c.each(0).Reserve(ctx, &bucket.Check{Attributes: attrs("key", "k"), Cost: 1, Units: tokens(60)}, time.Hour, &d))
		_, _, err := c.each(0).Grant(ctx, "plan", attrs("tenant", "c"), node.Grant{ID: "invoice-2", Units: 2})
		must(t, err)
		for name := range c.configs {
			c.kill(name)
		}
		for _, cfg := range c.configs {
			c.start(cfg)
		}
		c.settle()
		settled, err := c.each(1).Settle(ctx, d.Reservation, tokens(10))
		must(t, err)
		equal(t, "settled", settled, node.Amended{Changed: true})
		equal(t, "tokens, less one allowance", c.remaining("tokens", "key", "k"), 89)
		equal(t, "passed", c.passes(6, "tenant", "c"), 5)
	})
}
