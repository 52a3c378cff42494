package faults

import (
	"context"
	"fmt"
	"testing"
	"time"

	"github.com/varco-limiter/varco/bucket"
	"github.com/varco-limiter/varco/node"
	"github.com/varco-limiter/varco/test/history"
)

// addBans adds limits with bans, and clients that run into them.
func (w *workload) addBans(d dice) {
	add := func(name string, a history.Algorithm, period time.Duration, r history.Rule) *limit {
		l := &limit{per: "user", subjects: 4, variants: []string{""}, Limit: history.Limit{
			Name: name, Algorithm: a, Period: period, OnPartition: pick(d, history.Lease, history.Deny, history.Allow),
			Ban: &history.Ban{For: 2 * time.Second, Factor: 2, Max: 6 * time.Second, Forget: pick(d, time.Second, time.Minute)},
		}}
		w.limits, w.first = append(w.limits, l), append(w.first, r)
		return l
	}
	// This one refills long before a ban ends, so only the ban denies.
	abused := add("abused", pick(d, algorithms...), time.Second, history.Rule{Count: 3, Allowance: pick[int64](d, 0, 1)})
	// This one is seldom used up, except by the charge for a loss.
	spared := add("spared", pick(d, algorithms...), time.Hour, history.Rule{Count: 40, Allowance: 40})
	w.clients = append(w.clients,
		client{limits: []*limit{abused}, every: 60 * ms, most: 2},
		client{limits: []*limit{abused}, every: 3 * time.Second, lifts: true},
		client{limits: []*limit{spared}, every: 300 * ms, most: 1})
}

func (l *limit) banKeys() string {
	b := l.Ban
	if b == nil {
		return ""
	}
	return fmt.Sprintf(", ban: {for: %dms, factor: %v, max: %dms, forget: %dms}", b.For.Milliseconds(), b.Factor, b.Max.Milliseconds(), b.Forget.Milliseconds())
}

// lift ends a ban. The first subjects are left alone, so that nothing excuses the end of theirs.
func (r *run) lift(d dice, l *limit) {
	t := l.usual(l.subjects/2 + d.IntN(l.subjects/2))
	r.administer(d, t, history.Op{Verb: history.Lift}, func(ctx context.Context, p *process, attributes []bucket.Attribute) (bool, error) {
		draw, err := p.Policy().Select(t.Name, attributes)
		if err != nil {
			return false, err
		}
		return p.LiftBan(ctx, t.Name, draw.Subject, "")
	})
}

func TestABanOutlivesItsOwnerAndHoldsWhereItIsCutOff(t *testing.T) {
	scenario(t, func(c *cluster) {
		nodes := c.found(3, oneLimit("rate: 2/s, on_partition: allow, ban: 1h"))
		name := c.ownedBy(nodes[0], 1)[0]
		want(c, "passed", c.passes(name, 3, nodes[1]), 2)
		time.Sleep(lag)

		heal := c.strand(nodes[2])
		d := c.check(nodes[2], name, 1)
		want(c, "banned on a node that is cut off", d.Reason == bucket.Banned && d.Degraded, true)
		heal()

		c.crash(nodes[0], false)
		time.Sleep(recovery)
		d = c.check(nodes[1], name, 1)
		want(c, "banned by the next owner", d.Reason == bucket.Banned && !d.Degraded, true)
		listed, _ := nodes[2].Bans(node.BanQuery{}, nil)
		want(c, "listed by name", len(listed) == 1 && listed[0].Whose == "user="+name, true)
	})
}
