package node_test

import (
	"errors"
	"strings"
	"testing"
	"time"

	"github.com/varco-limiter/varco/bucket"
	"github.com/varco-limiter/varco/node"
)

const supportPolicy = `limits:
  - {name: plan, per: tenant, rate: 3/day, variants: [{name: pro, match: {tier: pro}, rate: 50/day}]}
  - {name: tokens, per: key, rate: 1000/day, unit: tokens, allowance: 10}`

func TestSupport(t *testing.T) {
	t.Parallel()
	c := startCluster(t, supportPolicy, "a", "b", "c")
	ctx := t.Context()

	t.Run("a revoked grant stays revoked", func(t *testing.T) {
		who, grant := attrs("tenant", "r"), node.Grant{ID: "oops", Units: 5000, Note: "ticket 7"}
		_, _, err := c.each(0).Grant(ctx, "plan", who, grant)
		must(t, err)
		equal(t, "passed", c.passes(5, "tenant", "r"), 5)
		for i := range 3 {
			done, err := c.each(i).RevokeGrant(ctx, "plan", who, "oops", "")
			must(t, err)
			equal(t, "applied", done.Applied, i == 0)
			equal(t, "details", done.Credit.CreditDetails, bucket.CreditDetails{Name: "oops", Note: "ticket 7", Granted: 5000, Revoked: 4998})
		}
		_, applied, err := c.each(1).Grant(ctx, "plan", who, grant)
		must(t, err)
		equal(t, "granted again", applied, false)
		equal(t, "passed afterwards", c.passes(2, "tenant", "r"), 0)
		_, err = c.each(0).RevokeGrant(ctx, "plan", who, "other", "")
		equal(t, "an unknown id", errors.Is(err, node.ErrNotFound), true)
		_, err = c.each(0).RevokeGrant(ctx, "plan", who, "oops", strings.Repeat("x", 257))
		invalid(t, err, "note")
	})

	t.Run("the quota includes credit, on any node", func(t *testing.T) {
		_, _, err := c.each(0).Grant(ctx, "plan", attrs("tenant", "q"), node.Grant{ID: "top-up", Units: 100})
		must(t, err)
		for i := range 3 {
			equal(t, "quota", check(t, c.each(i), "tenant", "q").Limits[0].Quota(), 103)
		}
	})

	t.Run("a bucket is shown under its last rule", func(t *testing.T) {
		c.passes(10, "tenant", "v", "tier", "pro")
		for i := range 3 {
			info, err := c.each(i).Bucket(ctx, "plan", attrs("tenant", "v"))
			must(t, err)
			equal(t, "variant", info.Variant, "pro")
			equal(t, "capacity, remaining and debt", [3]bucket.Units{info.Capacity, info.Remaining, info.Debt}, [3]bucket.Units{50, 40, 0})
		}
	})

	t.Run("a late settlement is told from a repeated one", func(t *testing.T) {
		const ttl = time.Second
		var late, prompt bucket.Decision
		must(t, c.each(0).Reserve(ctx, &bucket.Check{Attributes: attrs("key", "late"), Cost: 1, Units: tokens(60)}, ttl, &late))
		must(t, c.each(0).Reserve(ctx, &bucket.Check{Attributes: attrs("key", "prompt"), Cost: 1, Units: tokens(60)}, ttl, &prompt))
		settled, err := c.each(0).Settle(ctx, prompt.Reservation, tokens(1))
		must(t, err)
		equal(t, "in time", settled, node.Amended{Changed: true})
		time.Sleep(ttl) // Both have then run out, or would have.
		for i := range 3 {
			settled, err = c.each(i).Settle(ctx, late.Reservation, tokens(1))
			must(t, err)
			equal(t, "late", settled, node.Amended{Expired: true})
			settled, err = c.each(i).Settle(ctx, prompt.Reservation, tokens(1))
			must(t, err)
			equal(t, "repeated", settled, node.Amended{})
		}
	})

	t.Run("the charge for a lost node stands apart until a reset", func(t *testing.T) {
		who := attrs("key", "lost")
		usedAndLost := func(units bucket.Units) [2]bucket.Units {
			var d bucket.Decision
			must(t, c.each(0).Reserve(ctx, &bucket.Check{Attributes: who, Cost: 1, Units: tokens(units)}, time.Hour, &d))
			_, err := c.each(0).Settle(ctx, d.Reservation, tokens(units))
			must(t, err)
			info, err := c.each(1).Bucket(ctx, "tokens", who)
			must(t, err)
			return [2]bucket.Units{info.Used, info.Lost}
		}
		equal(t, "before", usedAndLost(30), [2]bucket.Units{30, 0})
		for name := range c.configs {
			c.kill(name)
		}
		for _, cfg := range c.configs {
			c.start(cfg)
		}
		c.settle()
		equal(t, "after the crash", usedAndLost(5), [2]bucket.Units{45, 10})
		_, err := c.each(2).ResetBucket(ctx, "tokens", who)
		must(t, err)
		equal(t, "after the reset", usedAndLost(20), [2]bucket.Units{20, 0})
		done, err := c.each(0).RevokeGrant(ctx, "plan", attrs("tenant", "r"), "oops", "")
		must(t, err)
		equal(t, "a revocation from before the crash", done.Credit.Revoked, 4998)
	})
}
