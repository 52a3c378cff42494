package faults

import (
	"context"
	"testing"
	"time"

	"github.com/varco-limiter/varco/bucket"
	"github.com/varco-limiter/varco/test/history"
)

// sawDeltas notes whether a node has taken a record as a delta. One that did not fit would be sent
// again, and so might never show in an answer.
func (r *run) sawDeltas(p *process) {
	vitals := p.Vitals()
	if vitals.Deltas > 0 {
		r.did(recordAsDelta)
	}
	if vitals.UnmatchedDeltas > 0 && !r.t.Failed() {
		r.t.Errorf("seed %d: by %v, a delta did not fit its record on %s", r.seed, r.now(), p.name)
	}
}

// reserveAll reserves one unit after another until one is denied, and returns the grants.
func (r *run) reserveAll(nodes []*process, t target, ttl time.Duration) (grants []history.Op) {
	for range bucket.MaxHolds {
		q := r.requestFor(1, t)
		ops := []history.Op{{Verb: history.Reserve, Draws: q.draws, TTL: ttl}}
		r.send(nodes, ops, func(ctx context.Context, p *process) error {
			var decision bucket.Decision
			err := p.Reserve(ctx, &q.check, ttl, &decision)
			answer(&ops[0], &decision)
			return err
		})
		if ops[0].Answer != history.Allowed {
			break
		}
		grants = append(grants, ops[0])
	}
	return grants
}

// Only deltas tell the log of these holds, and of what became of each. The owner crashes, and then
// every node, so that they are put together again from the disks.
func TestManyHoldsOutliveTheirOwner(t *testing.T) {
	scenario(t, func(c *cluster) {
		const slots, settled, extended, ttl = 300, 50, 100, time.Minute
		l := &limit{per: "user", variants: []string{""}, Limit: history.Limit{Name: "l", Algorithm: history.Concurrency, OnPartition: history.Deny}}
		r := emptyRun(c, 0)
		r.workload = &workload{limits: []*limit{l}, first: []history.Rule{{Count: slots}}}
		r.begin()
		nodes := c.roles()
		owner, others := nodes[2], nodes[:2]
		subject := r.bucketOwnedBy(owner, l)
		amend := func(verb history.Verb, grant history.Op, ttl time.Duration) {
			r.amend(r.dice, history.Op{Verb: verb, Region: grant.Region, Reservation: grant.Reservation, TTL: ttl})
		}
		crash := func(all ...*process) {
			var ends []func()
			for _, p := range all {
				ends = append(ends, r.event(history.Crash, p.name))
				c.crash(p, true)
			}
			for i, p := range all {
				c.start(p.machine)
				ends[i]()
			}
			time.Sleep(recovery)
			c.awaitRest()
		}

		grants := r.reserveAll(others, subject, ttl)
		if len(grants) != slots {
			c.t.Fatalf("%d of %d slots were granted", len(grants), slots)
		}
		for i := range settled {
			amend(history.Settle, grants[2*i], 0)
		}
		for i := range extended { // From the last, each to just before the one behind it, so that none changes its place.
			amend(history.Extend, grants[slots-1-i], time.Hour-time.Duration(i)*time.Second)
		}
		want(c, "nearly all of that went as deltas", others[0].Vitals().Deltas > slots, true)

		crash(owner)
		want(c, "slots free after the owner's crash", len(r.reserveAll(c.running(), subject, time.Hour)), settled)
		crash(c.running()...)
		want(c, "after every node's", len(r.reserveAll(c.running(), subject, time.Hour)), 0)
		time.Sleep(ttl)
		want(c, "once those that were not extended have run out", len(r.reserveAll(c.running(), subject, time.Hour)), slots-settled-extended)
		r.verify()
	})
}
