package faults

import (
	"fmt"
	"testing"
	"time"

	"github.com/varco-limiter/varco/bucket"
)

// overloaded reports whether nodes shed checks now. In one seed of seven, which meets every mode,
// they do for one second in three, whatever else happens then.
func (r *run) overloaded() bool { return r.sheds() && r.now()/time.Second%3 == 2 }

// sheds reports whether r is ever overloaded.
func (r *run) sheds() bool { return r.seed%7 == 3 }

// The owner is alive and in reach throughout, which it never is when a lease serves in an outage.
func TestShedChecksKeepTheBoundOfLeasesAndAreCounted(t *testing.T) {
	scenario(t, func(c *cluster) {
		const limit = 90
		nodes := c.found(3, oneLimit("rate: 90/day"))
		checks, decisions := []bucket.Check{{Attributes: user("ada"), Cost: 1}}, make([]bucket.Decision, 1)
		admitted := 0
		for _, p := range nodes {
			before := admitted
			for range limit {
				err := p.CheckWithoutOwners(c.t.Context(), checks, decisions)
				want(c, "answered, and degraded", err == nil && decisions[0].Degraded, true)
				if decisions[0].Allowed {
					admitted++
				}
			}
			if share := admitted - before; share < 1 || share > limit/3 {
				c.t.Errorf("%s admitted %d, want some and at most a third", p.name, share)
			}
		}
		time.Sleep(lag)
		for range limit {
			err := nodes[0].CheckBatch(c.t.Context(), checks, decisions)
			want(c, "answered by the owner", err == nil && !decisions[0].Degraded, true)
			if decisions[0].Allowed {
				admitted++
			}
		}
		want(c, "admitted in all", admitted, limit)
	})
}

func TestAShedCheckIsToldALongWaitOnlyIfTheOwnerWouldBeNoHelp(t *testing.T) {
	scenario(t, func(c *cluster) {
		const limit = 90
		nodes := c.found(3, oneLimit("rate: 90/day"))
		// denial sheds checks on one node until one is denied.
		denial := func(subject string) bucket.Decision {
			checks, decisions := []bucket.Check{{Attributes: user(subject), Cost: 1}}, []bucket.Decision{{Allowed: true}}
			for range limit {
				want(c, "answered", nodes[0].CheckWithoutOwners(c.t.Context(), checks, decisions) == nil, true)
				if !decisions[0].Allowed {
					break
				}
			}
			return decisions[0]
		}
		d := denial("ada")
		want(c, "the wait when only the lease is used up", d.RetryAfter, time.Second)
		want(c, "its status", d.Status, bucket.StatusTooManyRequests)

		want(c, "the whole limit is taken", c.check(nodes[0], "bruno", limit).Allowed, true)
		time.Sleep(lag)
		d = denial("bruno")
		want(c, "the limit's own wait", d.Reason == bucket.Exhausted && d.RetryAfter > 10*time.Minute, true)

		defer c.isolate("a")()
		time.Sleep(10 * time.Second)
		for i := range 12 { // Some were this node's own, and some another's.
			d = denial(fmt.Sprint("user-", i))
			want(c, "the lease's own wait in a partition", d.Reason == bucket.Exhausted && d.RetryAfter > 10*time.Minute, true)
		}
	})
}
