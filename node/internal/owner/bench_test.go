package owner_test

import (
	"context"
	"sync"
	"testing"
	"time"

	"github.com/varco-limiter/varco/node/internal/rig"

	"github.com/varco-limiter/varco/bucket"
	"github.com/varco-limiter/varco/consensus/state"
	"github.com/varco-limiter/varco/node/internal/clock"
	"github.com/varco-limiter/varco/node/internal/op"
	"github.com/varco-limiter/varco/node/internal/owner"
)

var self = rig.Self

// bench is an owner of every partition, whose tests renew its term and show it each view by hand.
type bench struct {
	*owner.Owner
	t         testing.TB
	log       *rig.Log
	placement owner.Placement
	renewals  state.Sequence
}

func newBench(t testing.TB, policy string, maxBuckets int) *bench {
	r := &bench{t: t, log: rig.NewLog()}
	r.Owner = owner.New(owner.Config{
		Self: self, Machine: r.log.Machine, Now: clock.System(), Propose: r.log.Append,
		Patience: 400 * time.Millisecond, MaxBuckets: maxBuckets,
	})
	claim := &state.Claim{Process: self}
	for p := range bucket.Partition(bucket.Partitions) {
		r.placement[p], claim.Partitions = self.ID, append(claim.Partitions, p)
	}
	r.setPolicy(policy)
	r.renew()
	r.command(state.Command{Claim: claim})

	ctx, cancel := context.WithCancel(context.Background())
	var tasks sync.WaitGroup
	tasks.Go(func() { r.Commit(ctx) })
	tasks.Go(func() { r.Expire(ctx) })
	t.Cleanup(func() { cancel(); tasks.Wait() })
	return r
}

func (r *bench) command(c state.Command) {
	if result, err := r.log.Apply(c.Proposal()); err != nil || result.Refusal != "" {
		r.t.Errorf("refused: %q, %v", result.Refusal, err)
	}
	r.Follow(r.Machine.View(), &r.placement)
}

func (r *bench) setPolicy(source string) {
	r.command(state.Command{Policy: &state.SetPolicy{Source: []byte(source), Over: r.View().Policies.Number}})
}

func (r *bench) renew() {
	r.renewals++
	sent := r.Now()
	r.command(state.Command{Renew: &state.Renew{
		Process: self, Sequence: r.renewals, Intent: state.Serving, Seen: r.Machine.View().At, Flushed: r.Flushed(),
	}})
	r.Renewed(sent)
}

// pass lets time go by within a term that is kept renewed.
func (r *bench) pass(d time.Duration) {
	for ; d > 0; d -= time.Second {
		time.Sleep(min(d, time.Second))
		r.renew()
	}
}

func (r *bench) draw(user string) bucket.Draw {
	draws, err := r.View().Policies.Current.Match(&bucket.Check{Attributes: []bucket.Attribute{{Name: "user", Value: user}}, Cost: 1}, nil)
	if err != nil {
		r.t.Fatal(err)
	}
	return draws[0]
}

// check returns a check's op once it has its outcome, and whether it had to wait for that.
func (r *bench) check(user string) (x *op.Op, waited bool) {
	d, done := r.draw(user), make(op.Signal, 1)
	x = &op.Op{Request: op.Request{Revision: r.View().Policies.Number, Patience: r.Patience, Draws: []op.Draw{op.DrawOf(&d)}}, Sink: done}
	waited = !r.Do(x, r.Now())
	if waited {
		<-done
	}
	return x, waited
}

func (r *bench) passes(user string, checks int) (passed int) {
	for range checks {
		if x, _ := r.check(user); x.Outcome == op.Done && x.Passed {
			passed++
		}
	}
	return passed
}

// logged returns what the replica shows that a user has used.
func (r *bench) logged(user string) bucket.Units {
	d := r.draw(user)
	var b bucket.Bucket
	r.Machine.Shard(d.Subject.Partition()).Estimate(d.Key(), d.Rule, r.Now().Wall, &b)
	return b.Counted(d.Rule)
}
