package bucket_test

import (
	"math/rand/v2"
	"testing"
	"time"

	"github.com/varco-limiter/varco/bucket"
)

// commons is one fair bucket in a book. Times are from start.
type commons struct {
	*bucket.Book
	rule *bucket.Rule
}

func newCommons(t testing.TB, keys string) commons {
	t.Helper()
	return commons{bucket.NewBook(), rule(t, keys+", fair: {by: tenant}")}
}

func (c commons) draws(tenant bucket.Tenant, n bucket.Units) []bucket.Draw {
	return []bucket.Draw{{Rule: c.rule, Need: n, Cost: n, Tenant: tenant}}
}

func (c commons) check(at time.Duration, tenant bucket.Tenant, n bucket.Units) (d bucket.Decision) {
	c.Decide(c.draws(tenant, n), start.Add(at), &d)
	return d
}

func (c commons) charge(at time.Duration, tenant bucket.Tenant, n bucket.Units) {
	c.Charge([]bucket.Draw{{Rule: c.rule, Cost: n, Tenant: tenant}}, start.Add(at), new(bucket.Decision))
}

func (c commons) reserve(at time.Duration, tenant bucket.Tenant, n bucket.Units) (r bucket.Reservation, d bucket.Decision) {
	r = c.Reserve(c.draws(tenant, n), start.Add(at), minute, &d)
	return r, d
}

// flood returns how many checks of one unit pass before the first is denied.
func (c commons) flood(at time.Duration, tenant bucket.Tenant) (passed int) {
	for c.check(at, tenant, 1).Allowed {
		passed++
	}
	return passed
}

func TestATenantAloneLeavesAFifthOfTheBurst(t *testing.T) {
	c := newCommons(t, "rate: 100/100s, status: 402, message: Pay up.")
	equal(t, "passed", c.flood(0, 1), 80)
	d := c.check(0, 1, 1)
	equal(t, "reason", d.Reason, bucket.Exhausted)
	equal(t, "subreason", d.Subreason.String(), "over_share")
	equal(t, "no quota is used up", d.Status == bucket.StatusTooManyRequests && d.Detail != "Pay up.", true)
	equal(t, "a moment early", c.check(d.RetryAfter-ms, 1, 1).Allowed, false)
	equal(t, "on time", c.check(d.RetryAfter, 1, 1).Allowed, true)
	equal(t, "a newcomer's large call", c.check(d.RetryAfter, 2, 20).Allowed, true)
}

func TestTheLargestCallStillPasses(t *testing.T) {
	c := newCommons(t, "rate: 100/s")
	equal(t, "on a full bucket", c.check(0, 1, 100).Allowed, true)
	equal(t, "too large", c.check(0, 1, 101).Reason, bucket.TooLarge)
	d := c.check(0, 1, 100)
	equal(t, "again, once it is full", d.RetryAfter == second && c.check(second, 1, 100).Allowed, true)
}

func TestSmallCallsDoNotKeepALargeOneOut(t *testing.T) {
	c := newCommons(t, "rate: 100/s")
	passed := 0
	for at := time.Duration(0); at < 20*second; at += 10 * ms {
		c.flood(at, 1)
		if at%(2*second) == 0 && c.check(at, 2, 45).Allowed {
			passed++
		}
	}
	equal(t, "all but the first", passed, 9)
}

func TestRetryAfterIsTrueEnoughAmongRivals(t *testing.T) {
	for _, rivals := range []bucket.Tenant{1, 3, 20} {
		c := newCommons(t, "rate: 10000/s")
		dice := rand.New(rand.NewPCG(1, uint64(rivals)))
		var due time.Duration
		var retrying bool
		var retries, passed, taken int
		for at := time.Duration(0); at < 20*second; at += ms {
			c.check(at, 1+bucket.Tenant(dice.Uint64N(uint64(rivals))), 40)
			for at >= due {
				d := c.check(at, 0, 100)
				if retrying {
					retries++
				}
				if d.Allowed {
					taken += 100
					if retrying {
						passed++
					}
				}
				due, retrying = at+d.RetryAfter, !d.Allowed
			}
		}
		share := 20 * 10_000 / int(rivals+1)
		t.Logf("beside %d: %d of %d retries passed, and it took %d of a share of %d", rivals, passed, retries, taken, share)
		if passed < retries*4/5 || taken < share*95/100 {
			t.Error("a tenant that waits as it is told should mostly pass, and get its share")
		}
	}
}

func TestChargesAndRefundsGoToTheirTenant(t *testing.T) {
	c := newCommons(t, "rate: 100/day, unit: tokens")
	c.charge(0, 1, 60)
	c.charge(0, 2, 1)
	equal(t, "a check that draws nothing", c.check(0, 1, 0).Subreason, bucket.OverShare)
	equal(t, "the other's", c.check(0, 2, 5).Allowed, true)
	c.charge(0, 1, -55)
	equal(t, "after a refund", c.check(0, 1, 5).Allowed, true)
}

func TestAReservationCountsUntilItIsSettled(t *testing.T) {
	c := newCommons(t, "rate: 100/day, unit: tokens")
	c.check(0, 2, 1)
	held, _ := c.reserve(0, 1, 60)
	equal(t, "while it is held", c.check(0, 1, 1).Subreason, bucket.OverShare)
	equal(t, "settled", c.Settle(held, []bucket.Amount{{Unit: "tokens", Units: 5}}, start), nil)
	equal(t, "with what was used", c.check(0, 1, 1).Allowed, true)

	c.reserve(0, 3, 60)
	equal(t, "one that ran out is owed in full", c.check(2*minute, 3, 1).Subreason, bucket.OverShare)
	equal(t, "by its own tenant", c.check(2*minute, 2, 1).Allowed, true)
}

func TestSlotsGoBackAndForth(t *testing.T) {
	c := newCommons(t, "algorithm: concurrency, max: 4")
	var held []bucket.Reservation
	for range 4 {
		r, d := c.reserve(0, 1, 1)
		equal(t, "a tenant alone has them all", d.Allowed, true)
		held = append(held, r)
	}
	_, d := c.reserve(0, 2, 1)
	equal(t, "none is taken back", !d.Allowed && d.Subreason == 0, true)
	equal(t, "settled", c.Settle(held[0], nil, start), nil)
	_, d = c.reserve(second, 1, 1)
	equal(t, "the next is kept", d.Subreason, bucket.OverShare)
	equal(t, "until its own first hold runs out", d.RetryAfter, minute-second)
	_, d = c.reserve(second, 2, 1)
	equal(t, "for the one that had none", d.Allowed, true)
}

func TestAHigherPriorityIsRepaidFirst(t *testing.T) {
	ordinary := newCommons(t, "rate: 1000/s, variants: [{name: vip, match: {vip: 'yes'}, priority: 1}]")
	vip := commons{ordinary.Book, ordinary.rule.Limit.Rules[1]}
	var low, high int
	for at := time.Duration(0); at < 10*second; at += 10 * ms {
		low, high = low+ordinary.flood(at, 1), high+vip.flood(at, 2)
	}
	equal(t, "the lower had its burst and no more", low <= 800 && high > 9_900, true)
}

// crowd decides for a new tenant each time, as an owner does.
func crowd(shares *bucket.Shares, accounts *bucket.Accounts, c *bucket.Cell, tenants int) (passed bucket.Units) {
	for range tenants {
		c.Tenant++
		cells := []bucket.Cell{*c}
		bucket.Judge(cells)
		shares.Judge(&cells[0], accounts)
		shares.Ask(&cells[0], false)
		fits := cells[0].Verdict.Reason == bucket.Fits
		shares.Take(&cells[0], fits, &bucket.Act{})
		bucket.Apply(cells, fits, &bucket.Act{})
		*c = cells[0]
		if fits {
			passed += c.Cost
		}
	}
	return passed
}

func TestInventedTenantsAreBoundedInMemoryAndInTotal(t *testing.T) {
	var shares bucket.Shares
	var accounts bucket.Accounts
	const burst = 2 * bucket.MaxTenants
	r := rule(t, "rate: 65536/day, fair: {by: tenant}")
	c := &bucket.Cell{Draw: bucket.Draw{Rule: r, Need: 1, Cost: 1}}
	c.Bucket.Advance(r, start)
	passed := crowd(&shares, &accounts, c, 2*burst)
	equal(t, "within the burst", passed > bucket.MaxTenants && passed < burst, true)
	sharing := shares.Sharing(c, r, 1)
	equal(t, "accounts", sharing.Tenants, bucket.MaxTenants+1)
	equal(t, "the rest are one tenant", sharing.Largest[0].Tenant, bucket.Crowd)

	c.Bucket.Advance(r, start.Add(bucket.Day))
	equal(t, "once it has refilled", shares.Sharing(c, r, 1).Tenants, 0)
	shares.Sweep(start.Add(bucket.Day), func(bucket.Key) bool { return false })
	equal(t, "and is swept", accounts.Len(), 0)
}

func TestAFairCheckAllocatesNothing(t *testing.T) {
	c := newCommons(t, "rate: 1000/s")
	draws, at := c.draws(1, 1), start
	var d bucket.Decision
	equal(t, "allocations", testing.AllocsPerRun(100, func() {
		at, draws[0].Tenant = at.Add(ms/2), (draws[0].Tenant+1)%3
		c.Decide(draws, at, &d)
	}), 0)
}
