package faults

import (
	"bytes"
	"context"
	"slices"
	"testing"
	"time"

	"github.com/varco-limiter/varco/bucket"
	"github.com/varco-limiter/varco/node"
	"github.com/varco-limiter/varco/test/history"
)

// syncOverrides gives a few of a limit's subjects an override in one call, and at times prunes the rest.
// To the checker that is a set or a deletion for each, all at once.
func (r *run) syncOverrides(d dice, l *limit) {
	const mostPruned = 40
	operated := l.subjects - l.subjects/3
	sync := node.OverrideSync{Limit: l.Name, Prune: operated <= mostPruned && d.oneIn(2), Force: true}
	var ops []history.Op
	for i := range min(operated, mostPruned) {
		q := r.requestFor(0, l.visit(d, l.subjects/3+i))
		switch {
		case slices.ContainsFunc(ops, func(o history.Op) bool { return o.Draws[0].Subject == q.draws[0].Subject }):
		case i == 0 || d.oneIn(3):
			set := history.Op{Verb: history.SetOverride, Override: l.drawOverride(d), Expires: r.expiry(d), Draws: q.draws}
			ops = append(ops, set)
			sync.Rows = append(sync.Rows, node.OverrideRow{Attributes: q.check.Attributes, Override: r.overrideOf(set.Override, set.Expires)})
		case sync.Prune:
			ops = append(ops, history.Op{Verb: history.DeleteOverride, Only: history.NumbersLayer, Draws: q.draws})
		}
	}
	r.send(r.anyNodes(d), ops, func(ctx context.Context, p *process) error {
		_, err := p.SyncOverrides(ctx, sync)
		for i := range ops {
			ops[i].Answer = history.Changed
		}
		if err == nil {
			r.did(overridesSynced)
		}
		return err
	})
}

// contracts gives so many users a rate for the day.
func contracts(names []string, count bucket.Units) node.OverrideSync {
	sync := node.OverrideSync{Limit: "l", Prune: true}
	for _, name := range names {
		sync.Rows = append(sync.Rows, node.OverrideRow{Attributes: user(name), Override: bucket.Override{Rate: bucket.Rate{Count: count, Period: bucket.Day}}})
	}
	return sync
}

func TestASyncIsWholeThroughTheLossOfTheLeader(t *testing.T) {
	for name, throughLeader := range map[string]bool{"through a follower": false, "through the leader": true} {
		script := func(c *cluster) {
			c.found(3, oneLimit("rate: 3/day"))
			nodes, names := c.roles(), users("u", 20_000)
			leader, caller, witness := nodes[0], nodes[1], nodes[2]
			if throughLeader {
				caller = leader
			}
			done := make(chan error, 1)
			go func() {
				_, err := caller.SyncOverrides(c.within(time.Minute), contracts(names, 7))
				done <- err
			}()
			time.Sleep(5 * ms)
			want(c, "overrides in the middle", len(leader.Overrides()), 0)
			c.crash(leader, true)
			err := <-done
			time.Sleep(recovery)
			if throughLeader {
				want(c, "its caller is told of a failure", err != nil, true)
				want(c, "overrides", len(witness.Overrides()), 0)
				_, err = witness.SyncOverrides(c.t.Context(), contracts(names, 7))
			}
			c.must(err)
			c.wantLeft("synced", witness, names[:300], 7)
			want(c, "overrides at last", len(witness.Overrides()), len(names))
		}
		t.Run(name, func(t *testing.T) { scenario(t, script) })
	}
}

func TestASyncMovesTheBucketsOfAnOwnerThatIsLostAtOnce(t *testing.T) {
	scenario(t, func(c *cluster) {
		c.found(3, oneLimit("rate: 60/minute, allowance: 0"))
		nodes := c.roles()
		names := c.ownedBy(nodes[2], 5)
		want(c, "emptied", c.batch(nodes[0], names, 60), len(names))
		_, err := nodes[0].SyncOverrides(c.t.Context(), contracts(names, 60))
		c.must(err)
		c.crash(nodes[2], true)
		time.Sleep(40 * time.Second)
		want(c, "refilled at the old rate for longer than the failover", c.batch(nodes[0], names, 10), 0)
	})
}

func TestASyncGoesToTheHomeAndSurvivesARestore(t *testing.T) {
	scenario(t, func(c *cluster) {
		milano, roma, napoli := c.italy(homed("rate: 3/day, home: roma"))
		names := users("u", 5000)
		_, err := napoli.SetOverride(c.t.Context(), "l", user("u0"), bucket.Override{Block: true, Expires: bucket.At(napoli.Now().Add(time.Hour))})
		c.must(err)
		synced, err := napoli.SyncOverrides(c.t.Context(), contracts(names, 7))
		c.must(err)
		want(c, "added", synced.Added, len(names))
		c.wantLeft("synced", milano[0], names[1:100], 7)
		c.await("the copies have them", 5*time.Second, func() bool { return len(milano[1].Overrides()) == len(names) })

		file, _ := c.save(roma, false)
		_, err = milano[0].SyncOverrides(c.t.Context(), contracts(names[1:], 9))
		c.must(err)
		c.must(c.restore(roma, bytes.NewReader(file), true))
		c.awaitRest()
		c.wantLeft("restored", napoli, names[100:200], 7)
		d := c.check(napoli, "u0", 1)
		want(c, "blocked, with an end", d.Subreason == bucket.Blocked && d.RetryAfter > 59*time.Minute, true)
		c.must(napoli.DeleteOverride(c.t.Context(), "l", d.Limits[0].Subject))
		c.wantLeft("beneath the block", napoli, names[:1], 7)
	})
}
