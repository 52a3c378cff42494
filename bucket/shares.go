package bucket

import (
	"math"
	"sync/atomic"
	"time"

	"github.com/varco-limiter/varco/bucket/internal/fair"
)

// The bounds on what sharing keeps in memory. Tenants past either share one account, that of Crowd.
const (
	// MaxTenants is how many tenants of one bucket may owe or hold something at once.
	MaxTenants = fair.MaxTenants
	// maxAccounts is the same for all the buckets that share an Accounts.
	maxAccounts = 1 << 20

	// accountsPerBucket is about what a shared bucket takes itself, counted in accounts.
	accountsPerBucket = 8
)

// Crowd stands for the tenants that there was no room for.
const Crowd = Tenant(fair.Crowd)

// Accounts counts what several Shares keep, so that one bound covers them all. They may use it at once.
type Accounts struct{ n atomic.Int64 }

// Len returns the count that maxAccounts bounds.
func (a *Accounts) Len() int { return int(a.n.Load()) }

// Shares is what the tenants of some fair buckets owe and hold. It lives in the memory of whoever
// decides, beside the buckets, and is no part of the promise: it only denies what a bucket would admit.
// docs/fairness.md has the rules, and package internal/fair the arithmetic.
//
// A check calls Judge after [Cell.Judge], and Take with [Apply]. Its zero value is ready for use.
type Shares struct {
	buckets map[Key]*shared
	// last is the one that was used last. Mostly a partition has just one.
	last *shared
}

// shared is the tenants of one bucket.
type shared struct {
	fair.Pool
	key Key
	// holds is the sum of the IDs of the bucket's holds, as far as the pool has heard. A difference
	// shows that one has ended without a word, as by running out.
	holds HoldID
	// counted is what it has added to accounts.
	accounts *Accounts
	counted  int
}

func (s *Shares) find(key Key) *shared {
	if s.last == nil || s.last.key != key {
		s.last = s.buckets[key]
	}
	return s.last
}

// isShared reports whether c's bucket is shared under its rule. One that never refills repays
// no debt, so it goes to whoever comes first.
func (c *Cell) isShared() bool { return c.Rule.Limit.Fair && c.Rule.counts() && !c.Rule.neverRefills() }

// Judge denies a judged cell that is over its tenant's share, and puts off the retry of one that will be.
// It takes nothing. Past maxAccounts, a bucket that is not shared yet goes to whoever comes first.
func (s *Shares) Judge(c *Cell, accounts *Accounts) {
	if !c.isShared() {
		return
	}
	t := s.open(c.Key(), accounts)
	if t == nil {
		return
	}
	t.follow(c)
	v := &c.Verdict
	if v.Reason != Fits && v.Reason != Exhausted {
		return
	}
	retry, over := t.judge(c)
	if !over {
		return
	}
	v.Retry = max(v.Retry, retry, time.Millisecond)
	if v.Reason == Fits {
		v.Reason, v.Subreason = Exhausted, OverShare
		v.Held = t.Account(callerOf(c.Tenant, c.Rule)).Held > 0 || c.Rule.Limit.Algorithm == Concurrency
	}
}

func (s *Shares) open(key Key, accounts *Accounts) *shared {
	t, crowded := s.find(key), accounts.Len() >= maxAccounts
	if t == nil {
		if crowded {
			return nil
		}
		if s.buckets == nil {
			s.buckets = map[Key]*shared{}
		}
		t = &shared{key: key, accounts: accounts}
		s.buckets[key] = t
	}
	t.Crowded = crowded
	return t
}

// follow brings t up to the cell's bucket.
func (t *shared) follow(c *Cell) {
	b := &c.Bucket
	short, holds := b.Counted(c.Rule), HoldID(0)
	for i := range b.Holds {
		h := &b.Holds[i]
		holds += h.ID
		if h.Deadline == Never { // Checks that wait for a commit already owe their part of this one.
			short += h.Units
		}
	}
	if holds != t.holds {
		ids := make([]fair.HoldID, len(b.Holds))
		for i := range ids {
			ids[i] = fair.HoldID(b.Holds[i].ID)
		}
		t.Keep(ids)
		t.holds = holds
	}
	t.Repay(int64(short))
	t.recount()
}

func (t *shared) recount() {
	if n := accountsPerBucket + t.Len(); n != t.counted {
		t.accounts.n.Add(int64(n - t.counted))
		t.counted = n
	}
}

func callerOf(t Tenant, r *Rule) fair.Caller {
	return fair.Caller{Tenant: fair.Tenant(t), Weight: int(max(r.Weight, 1)), Priority: int(r.Priority)}
}

// call must come before the cell's units are taken.
func (c *Cell) call() fair.Call {
	return fair.Call{
		Caller: callerOf(c.Tenant, c.Rule), Need: int64(c.Need), At: time.Duration(c.Bucket.At),
		Available: int64(c.Bucket.Available(c.Rule)), Capacity: int64(c.Verdict.Capacity),
	}
}

// judge reports whether c is over its share, and for how long if the other tenants go on as they are.
func (t *shared) judge(c *Cell) (retry time.Duration, over bool) {
	call := c.call()
	if c.Rule.Limit.Algorithm != Concurrency {
		refill, over := t.OverTokens(&call)
		if !over {
			return 0, false
		}
		return c.timeToRefill(refill.Likely), true
	}
	// Without a slot to be had, the bucket's own answer says when the first hold runs out.
	if c.Verdict.Reason != Fits || !t.OverSlots(&call) {
		return 0, false
	}
	b := &c.Bucket
	for _, h := range b.Holds {
		if call.Priority < 0 || t.Holds(call.Caller, fair.HoldID(h.ID)) {
			return h.Deadline.Sub(b.At), true
		}
	}
	return PartitionedRetry, true
}

// timeToRefill goes by the rate as it is scaled now.
func (c *Cell) timeToRefill(units float64) time.Duration {
	r := c.Rule
	scale := float64(c.Bucket.Scale(r)) / float64(Unscaled)
	// The refill comes in whole units, and the first may be a whole unit's time away.
	return time.Duration(min(math.Ceil(units)*float64(r.Rate.Period)/(float64(r.Rate.Count)*scale), float64(MaxPeriod)))
}

// Soonest returns how long a cell that was denied as OverShare must wait even if no other tenant
// asks meanwhile. It is zero if only the end of a hold can change that.
func (s *Shares) Soonest(c *Cell) time.Duration {
	t := s.find(c.Key())
	if t == nil || c.Rule.Limit.Algorithm == Concurrency {
		return 0
	}
	call := c.call()
	refill, _ := t.OverTokens(&call)
	return max(c.timeToRefill(refill.Least), time.Millisecond)
}

// Ask notes that a judged cell's tenant is there, whatever its answer, so that others leave it room.
// A caller that waits is given the next free slot, and needs none kept for it.
func (s *Shares) Ask(c *Cell, waits bool) {
	if !c.isShared() {
		return
	}
	t, call := s.find(c.Key()), c.call()
	switch {
	case t == nil:
	case c.Rule.Limit.Algorithm == Concurrency:
		t.AskedSlots(&call, waits, c.Verdict.Reason != Fits)
	default:
		t.AskedTokens(&call, waits, c.Verdict.Reason != Fits)
	}
}

// Take counts against a cell's tenant what [Apply] takes, holds or refunds.
func (s *Shares) Take(c *Cell, passed bool, act *Act) {
	if !c.isShared() {
		return
	}
	n, changes := c.Takes(passed, act)
	t := s.find(c.Key())
	if !changes || t == nil {
		return
	}
	caller := callerOf(c.Tenant, c.Rule)
	if reserves := act.Reserves(c); passed && (reserves || act.TentativeUntil != 0) {
		t.Hold(caller, fair.HoldID(act.Hold), int64(n), reserves)
		t.holds += act.Hold
	} else {
		t.Charge(caller, int64(n))
	}
	t.recount()
}

// Conclude follows [Bucket.Conclude].
func (s *Shares) Conclude(key Key, id HoldID, e Ending) {
	t := s.find(key)
	if t == nil {
		return
	}
	switch _, reserved, _ := t.Held(fair.HoldID(id)); {
	case e != Admitted:
		t.release(id, 0)
	case !reserved:
		t.release(id, AsHeld)
	}
}

// Amend follows [Bucket.Amend].
func (s *Shares) Amend(key Key, a Amendment) {
	if t := s.find(key); t != nil && a.Deadline == 0 {
		t.release(a.Hold, a.Used)
	}
}

func (t *shared) release(id HoldID, used Units) {
	held, _, known := t.Held(fair.HoldID(id))
	if !known {
		return
	}
	if used == AsHeld {
		used = Units(held)
	}
	t.Release(fair.HoldID(id), int64(used))
	t.holds -= id
	t.recount()
}

// Rank returns what a tenant owes and holds for each unit of its weight, as of the bucket's last check.
// Among waiters of one priority, the least goes first.
func (s *Shares) Rank(key Key, tenant Tenant, r *Rule) float64 {
	t := s.find(key)
	if t == nil {
		return 0
	}
	return t.Account(callerOf(tenant, r)).Rank()
}

// Sweep forgets the buckets that nobody has asked of for a while, and that are no longer in use.
func (s *Shares) Sweep(now Instant, inUse func(Key) bool) {
	for key, t := range s.buckets {
		if t.Idle(time.Duration(now)) && !inUse(key) {
			s.drop(t)
		}
	}
	if len(s.buckets) == 0 {
		s.buckets = nil // A map keeps its room.
	}
}

// Count adds to each limit's count the tenants of its buckets, as of their last checks.
func (s *Shares) Count(tenants map[LimitID]int) {
	for key, t := range s.buckets {
		tenants[key.Limit] += t.Len()
	}
}

// Clear forgets every bucket.
func (s *Shares) Clear() {
	for _, t := range s.buckets {
		s.drop(t)
	}
}

func (s *Shares) drop(t *shared) {
	t.accounts.n.Add(-int64(t.counted))
	delete(s.buckets, t.key)
	s.last = nil
}

// TenantShare is how one tenant stands in a fair bucket, at one priority.
type TenantShare struct {
	Tenant   Tenant   `json:"tenant"`
	Weight   Weight   `json:"weight"`
	Priority Priority `json:"priority"`
	// Owed is what it has taken and the refill has not yet repaid, and Held what it has reserved.
	Owed Units `json:"owed"`
	Held Units `json:"held"`
	// Part is its weight against all of its priority that owe or hold something, from 0 to 1.
	Part float64 `json:"part"`
}

// Sharing is how a fair bucket is shared at one moment.
type Sharing struct {
	// Tenants is how many owe or hold something, once for each priority.
	Tenants int `json:"tenants"`
	// Largest has those that owe and hold the most, in that order.
	Largest []TenantShare `json:"largest"`
	// Own is the share of the tenant that was asked about.
	Own TenantShare `json:"own"`
}

// Sharing returns how the bucket of an advanced cell is shared, with up to so many tenants. own is the
// rule that the cell's tenant asks under, which need not be the one that the bucket is under.
func (s *Shares) Sharing(c *Cell, own *Rule, most int) Sharing {
	t := s.find(c.Key())
	if t == nil {
		t = new(shared)
	} else if c.isShared() {
		t.follow(c)
	}
	share := func(a fair.Account) TenantShare {
		_, weights := t.Rivals(a.Caller)
		return TenantShare{
			Tenant: Tenant(a.Tenant), Weight: Weight(a.Weight), Priority: Priority(a.Priority),
			Owed: Units(math.Ceil(a.Owed)), Held: Units(a.Held), Part: float64(a.Weight) / float64(weights),
		}
	}
	sharing := Sharing{Tenants: t.Len(), Own: share(t.Account(callerOf(c.Tenant, own)))}
	for _, a := range t.Largest(most) {
		sharing.Largest = append(sharing.Largest, share(a))
	}
	return sharing
}
