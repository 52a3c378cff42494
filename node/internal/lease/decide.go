package lease

import (
	"cmp"

	"github.com/varco-limiter/varco/bucket"
	"github.com/varco-limiter/varco/consensus/state"
	"github.com/varco-limiter/varco/node/internal/clock"
	"github.com/varco-limiter/varco/node/internal/promise"
)

// Request is the draws of one check that no owner answered.
type Request struct {
	Draws []bucket.Draw
	// PerIP is the draw on the cap for the check's address, if there is one.
	PerIP *bucket.Draw
	// Peek takes nothing. Spend takes the units whether or not they are there.
	Peek, Spend bool
	// Vetoed says that an owner has denied the check.
	Vetoed bool
	// Shed says that the owners were not asked, because this node is overloaded.
	Shed bool
	// Act may make a reservation, and nothing else.
	Act bucket.Act
}

// Decide returns a verdict for each draw and then for PerIP, and whether the check
// passes. It may wait a moment for the disk.
func (l *Leases) Decide(r *Request) (verdicts []bucket.Verdict, passed bool) {
	now := l.Now()
	verdicts, passed, unguarded := l.decide(r, now, true)
	if unguarded != nil {
		<-unguarded
		verdicts, passed, _ = l.decide(r, now, false)
	}
	return verdicts, passed
}

// decide takes nothing from a lease unless the guard is up. If that is all that is
// missing and it may yet come up, decide returns a channel to wait on.
func (l *Leases) decide(r *Request, now clock.Reading, mayWait bool) (verdicts []bucket.Verdict, passed bool, unguarded <-chan struct{}) {
	v, wall, writable := l.View(), l.Time(now), l.Disk.Fault() == nil
	l.mu.Lock()
	defer l.mu.Unlock()
	l.advance(v, now, wall)
	usable := writable && (l.guard.up || mayWait)

	// cells has each draw under its lease's rule, and actual under the policy's.
	cells, actual := make([]bucket.Cell, len(r.Draws)), make([]bucket.Cell, len(r.Draws))
	shares, halvings := make([]bucket.Share, len(r.Draws)), 0
	for i, d := range r.Draws {
		share, has := l.share(v, d.Key(), now)
		shares[i], halvings = share, max(halvings, share.Halvings)
		d.Rule = v.Overridden(d.Rule, d.Subject, l.now)
		actual[i].Draw = d
		l.judge(&cells[i], &actual[i], share, usable && has)
	}
	if r.PerIP != nil {
		cells = append(cells, l.judgeAddress(*r.PerIP, halvings))
	}
	if r.Spend {
		bucket.Waive(cells)
	}
	passed = !r.Vetoed
	for i := range cells {
		passed = passed && (cells[i].Verdict.Reason == bucket.Fits || cells[i].Rule.Limit.Shadow)
	}
	if !r.Peek {
		if passed && !r.Spend && !l.guard.up && takesFromLease(cells[:len(actual)], &r.Act) {
			return nil, false, l.guard.ask()
		}
		l.take(r, cells, actual, shares, passed)
	}
	if r.Shed {
		l.shortenWaits(v, cells, actual, now)
	}
	for i := range cells {
		cells[i].Verdict.Degraded = true
		verdicts = append(verdicts, cells[i].Verdict)
	}
	return verdicts, passed, nil
}

// shortenWaits gives a shed check the verdicts of promise.Shed, wherever no outage is to blame too.
func (l *Leases) shortenWaits(v *state.View, cells, actual []bucket.Cell, now clock.Reading) {
	allInReach := true
	for i := range actual {
		// A flood can delay a heartbeat, which is no partition yet.
		if l.outage(v, actual[i].Key(), now) > state.Term {
			allInReach = false
			continue
		}
		cells[i].Verdict = promise.Shed(&cells[i].Verdict, &actual[i].Verdict)
	}
	if allInReach && len(cells) > len(actual) {
		// The cap on an address has no bucket in the replica, and holds only while leases serve.
		address := &cells[len(actual)].Verdict
		*address = promise.Shed(address, &bucket.Verdict{Capacity: address.Capacity, Window: address.Window})
	}
}

func leased(c *bucket.Cell) bool {
	return c.Rule.Limit.OnPartition == bucket.Lease && !c.Rule.Bucketless()
}

func takesFromLease(cells []bucket.Cell, act *bucket.Act) bool {
	for i := range cells {
		if _, changes := cells[i].Takes(true, act); changes && leased(&cells[i]) {
			return true
		}
	}
	return false
}

// judge gives c the verdict that its limit's on_partition calls for, and actual the replica's.
func (l *Leases) judge(c, actual *bucket.Cell, share bucket.Share, usable bool) {
	rule, key := actual.Rule, actual.Key()
	if !rule.Bucketless() {
		l.Machine.Shard(key.Subject.Partition()).Estimate(key, rule, l.now, &actual.Bucket)
	}
	actual.Judge()
	*c = *actual
	switch {
	case rule.Bucketless():
	case actual.Bucket.Banned(rule.Limit) && !leased(actual): // A lease enforces a ban by itself.
	case rule.Limit.OnPartition == bucket.Allow:
		c.Verdict = promise.Allowed(&actual.Verdict)
	case rule.Limit.OnPartition == bucket.Deny:
		c.Verdict = promise.Partitioned(&actual.Verdict)
	default:
		lease := l.lease(key)
		room := (lease.Used || l.table.Len() < l.MaxBuckets) && (l.owed[key] != nil || len(l.owed) < l.MaxBuckets)
		*c = lease.Judge(actual, share, l.now, usable && room)
	}
}

// lease returns this member's lease of a bucket.
func (l *Leases) lease(key bucket.Key) promise.Lease {
	lease := promise.Lease{EmptiedAt: l.emptiedAt()}
	if slot, ok := l.table.Find(key); ok {
		l.table.Load(slot, &lease.Bucket)
		lease.Used, lease.Share = true, *l.table.Note(slot)
	}
	return lease
}

// emptiedAt returns when a lease that nobody has touched was last empty, if ever.
func (l *Leases) emptiedAt() bucket.Instant {
	if !l.contact.Load() {
		return l.started
	}
	return l.guard.emptied
}

func (l *Leases) judgeAddress(d bucket.Draw, halvings int) bucket.Cell {
	c := bucket.Cell{Draw: d}
	c.Rule = bucket.Share{Members: 1, Halvings: halvings}.Lease(d.Rule, d.Subject)
	slot, ok := l.table.Find(c.Key())
	if ok {
		l.table.Load(slot, &c.Bucket)
	}
	c.Bucket.Advance(c.Rule, l.now)
	c.Judge()
	if !ok && l.table.Len() >= l.MaxBuckets {
		c.Verdict = promise.Partitioned(&c.Verdict)
	}
	return c
}

// take charges the leases, and notes what is owed to the owners. Each draw found room
// for itself alone, so one check may pass the bound by its others.
func (l *Leases) take(r *Request, cells, actual []bucket.Cell, shares []bucket.Share, passed bool) {
	for i := range cells {
		c := &cells[i]
		if _, changes := c.Takes(passed, &r.Act); !changes {
			continue
		}
		if i < len(actual) {
			l.owe(&actual[i], c.Verdict.Reason, passed, r)
		}
		bucket.Apply(cells[i:i+1], passed, &r.Act)
		_, listed := l.table.Find(c.Key())
		if (i >= len(actual) || leased(c)) && (listed || l.table.Len() < l.MaxBuckets+len(cells)-1) {
			if slot := l.table.Put(c.Key(), &c.Bucket); i < len(shares) {
				*l.table.Note(slot) = shares[i]
			}
		}
	}
}

// owe adds a draw to the usage to report, under the policy's own rule: so it refills
// as it would have at the owner, and only what still counts is reported.
func (l *Leases) owe(actual *bucket.Cell, reason bucket.Reason, passed bool, r *Request) {
	u := l.usage(actual.Key(), actual.Rule, l.MaxBuckets+len(r.Draws)-1)
	if u == nil {
		return
	}
	owed := []bucket.Cell{{Draw: actual.Draw, Bucket: u.Used}}
	owed[0].Bucket.Advance(actual.Rule, l.now)
	// What `allow` lets through is reported up to the limit, not into debt.
	owed[0].Judge()
	if actual.Rule.Limit.OnPartition != bucket.Allow || r.Spend {
		owed[0].Verdict.Reason = reason
	}
	bucket.Apply(owed, passed, &r.Act)
	u.Used = owed[0].Bucket
}

// usage returns what is owed on a bucket, or nil if there is no room for more.
func (l *Leases) usage(key bucket.Key, rule *bucket.Rule, room int) *state.Usage {
	u := l.owed[key]
	if u == nil && len(l.owed) < room {
		u = &state.Usage{Key: key}
		l.owed[key] = u
	}
	if u != nil {
		u.Rule = rule.Ref()
	}
	return u
}

// Amend settles or extends a hold that this node's lease granted, or whose owner is
// out of reach. The owner hears of it in a report, after the hold itself if that is
// still to be reported. Amend reports whether there was room to keep it.
func (l *Leases) Amend(key bucket.Key, rule *bucket.Rule, a bucket.Amendment) bool {
	now := l.Now()
	v, wall := l.View(), l.Time(now)
	l.mu.Lock()
	defer l.mu.Unlock()
	l.advance(v, now, wall)
	a.At = cmp.Or(a.At, l.now)
	l.BillAmendment(key, rule, a)
	rule = rule.Counting(v.Override(key, l.now))
	if rule == nil {
		return true
	}
	if slot, ok := l.table.Find(key); ok {
		var b bucket.Bucket
		share, _ := l.share(v, key, now)
		lease := share.Lease(rule, key.Subject)
		l.table.Load(slot, &b)
		if b.Amend(lease, a) {
			l.table.Store(slot, &b)
		}
	}
	u := l.usage(key, rule, l.MaxBuckets)
	if u == nil || len(u.Amendments) >= bucket.MaxHolds {
		return false
	}
	if !u.Used.Amend(rule, a) {
		u.Amendments = append(u.Amendments, a)
	}
	return true
}
