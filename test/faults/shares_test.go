package faults

import (
	"context"
	"fmt"
	"testing"
	"time"

	"github.com/varco-limiter/varco/bucket"
	"github.com/varco-limiter/varco/test/history"
	"github.com/varco-limiter/varco/test/internal/tenants"
)

// These tenants have a variant each: the first a weight of 3, and the second a priority of -1.
const heavyTenant, batchTenant = "heavy", "batch"

// addShares adds a fair token bucket and fair slots, with greedy tenants and a modest one.
func (w *workload) addShares(d dice) {
	add := func(name string, a history.Algorithm, period time.Duration, r history.Rule) *limit {
		l := &limit{per: "team", subjects: 1, variants: []string{""}, Limit: history.Limit{
			Name: name, Algorithm: a, Period: period, HasUnit: a == history.TokenBucket, Fair: &history.Fair{Heaviest: 3},
			OnPartition: pick(d, history.Lease, history.Deny, history.Allow),
		}}
		w.limits, w.first = append(w.limits, l), append(w.first, r)
		return l
	}
	provider := add("provider", history.TokenBucket, pick(d, 4*time.Second, 20*time.Second), history.Rule{Count: 200, Allowance: pick[int64](d, 0, 20)})
	workers := add("workers", history.Concurrency, 0, history.Rule{Count: 4})
	w.clients = append(w.clients,
		client{limits: []*limit{provider}, every: 120 * ms, most: 20, tenants: []string{"a", "a", heavyTenant, batchTenant}},
		client{limits: []*limit{provider}, every: time.Second, most: 3, tenants: []string{"modest"}},
		client{limits: []*limit{provider}, every: 2 * time.Second, most: 10, charges: true, tenants: []string{"a"}},
		client{limits: []*limit{provider, workers}, every: 250 * ms, most: 10, reserve: true, tenants: []string{"a", "b", batchTenant}})
}

func (l *limit) fairKeys() string {
	if l.Fair == nil {
		return ""
	}
	return fmt.Sprintf(", fair: {by: tenant}, variants: [{name: %s, match: {tenant: %[1]s}, weight: %d}, {name: %s, match: {tenant: %[3]s}, priority: -1}]",
		heavyTenant, l.Fair.Heaviest, batchTenant)
}

// from makes q one of some tenants' calls, if there are any.
func (q request) from(d dice, tenants []string) request {
	if len(tenants) == 0 {
		return q
	}
	tenant := pick(d, tenants...)
	q.check.Attributes = append(q.check.Attributes, bucket.Attribute{Name: "tenant", Value: tenant})
	for i := range q.draws {
		q.draws[i].Tenant = tenant
		if tenant == batchTenant {
			q.draws[i].Priority = -1
		}
	}
	return q
}

func (c *cluster) checkAs(p *process, tenant string) bucket.Decision {
	return c.decide(p, bucket.Check{Attributes: append(user("ada"), bucket.Attribute{Name: "tenant", Value: tenant}), Cost: 1})
}

// The flood's own node repeats its denials, and would take blocks of any other such limit.
func TestAFloodThroughAnyNodeLeavesRoomForOthers(t *testing.T) {
	scenario(t, func(c *cluster) {
		nodes := c.found(3, oneLimit("rate: 1000/hour, allowance: 200, fair: {by: tenant}"))
		passed := 0
		for _, p := range nodes {
			for range 400 {
				if c.checkAs(p, "greedy").Allowed {
					passed++
				}
			}
		}
		want(c, "the flood's part of the burst", passed >= 800 && passed <= 802, true)
		for _, p := range nodes {
			for range 20 {
				want(c, "the flood's denial on "+p.name, c.checkAs(p, "greedy").Subreason, bucket.OverShare)
			}
			want(c, "another tenant passes on "+p.name, c.checkAs(p, "modest").Allowed, true)
		}
	})
}

// through sends each call to the next of some nodes, by its size.
func through(nodes []*process) tenants.Limiter {
	return func(ctx context.Context, call tenants.Call) (bool, func() error, error) {
		p := nodes[(int(call.Tokens)+len(call.Tenant))%len(nodes)]
		var d bucket.Decision
		if call.TTL == 0 {
			err := p.Check(ctx, call.Check(), &d)
			return d.Allowed, nil, err
		}
		err := p.Reserve(ctx, call.Check(), call.TTL, &d)
		return d.Allowed, func() error {
			_, err := p.Settle(ctx, d.Reservation, nil)
			return err
		}, err
	}
}

func TestTenantsGetTheirSharesOnThreeNodes(t *testing.T) {
	skipIfShort(t)
	// Package tenants plays every case without waiting. Slots among 20 that wait are left to test/bench:
	// the modest tenant's rate is so near its target there that a run this short cannot judge it.
	tokens, slots := tenants.Tokens("checks", 0), tenants.Slots("slots")[:3]
	cases := []tenants.Case{tenants.Interactive("interactive").WithBatch().Waiting(1), tokens[3].Waiting(2), slots[2].Waiting(2)}
	for _, c := range append(tokens, slots...) {
		cases = append(cases, c.Waiting(1))
	}
	for _, played := range cases {
		t.Run(played.Name, func(t *testing.T) {
			scenario(t, func(c *cluster) {
				nodes := c.found(3, tenants.Policy(played))
				// The modest tenant must make so many calls that 98% of them is not all.
				measured := max(10*time.Second, 60*played.Tenants[0].Every)
				r, err := played.Run(context.Background(), through(nodes), 1, 5*time.Second, measured)
				c.must(err)
				t.Log(r)
				for _, miss := range r.Misses() {
					c.t.Error(miss)
				}
			})
		})
	}
}
