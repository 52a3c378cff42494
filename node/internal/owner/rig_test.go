package owner_test

import (
	"context"
	"errors"
	"sync"
	"testing"
	"time"

	"github.com/varco-limiter/varco/bucket"
	"github.com/varco-limiter/varco/consensus/state"
	"github.com/varco-limiter/varco/node/internal/clock"
	"github.com/varco-limiter/varco/node/internal/op"
	"github.com/varco-limiter/varco/node/internal/owner"
)

var self = state.Process{ID: "self", Incarnation: 1}

// rig is an owner of every partition, whose log is a replica that applies entries at once.
type rig struct {
	*owner.Owner
	t         testing.TB
	placement owner.Placement

	mu       sync.Mutex
	index    state.Index
	renewals state.Sequence
	commits  int
	// broken makes commits fail, and lossy makes them seem to although they are applied.
	broken, lossy bool
}

func newRig(t testing.TB, policy string, maxBuckets int) *rig {
	r := &rig{t: t}
	r.Owner = owner.New(owner.Config{
		Self: self, Machine: state.NewMachine(), Now: clock.System(), Propose: r.propose,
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

func (r *rig) propose(_ context.Context, p state.Proposal) (state.Result, error) {
	r.mu.Lock()
	broken, lossy := r.broken, r.lossy
	r.commits++
	r.mu.Unlock()
	var result state.Result
	if !broken {
		result = r.apply(p)
	}
	if broken || lossy {
		return result, errors.New("no answer")
	}
	return result, nil
}

func (r *rig) set(broken, lossy bool) {
	r.mu.Lock()
	defer r.mu.Unlock()
	r.broken, r.lossy = broken, lossy
}

func (r *rig) apply(p state.Proposal) state.Result {
	now := r.Now().Wall
	r.mu.Lock()
	defer r.mu.Unlock()
	r.index++
	result, err := r.Machine.Apply(r.index, p.Entry(now))
	if err != nil {
		r.t.Error(err)
	}
	return result
}

func (r *rig) command(c state.Command) {
	if refusal := r.apply(c.Proposal()).Refusal; refusal != "" {
		r.t.Errorf("refused: %s", refusal)
	}
	r.Follow(r.Machine.View(), &r.placement)
}

func (r *rig) setPolicy(source string) {
	r.command(state.Command{Policy: &state.SetPolicy{Source: []byte(source), Over: r.View().Policies.Number}})
}

func (r *rig) renew() {
	r.renewals++
	sent := r.Now()
	r.command(state.Command{Renew: &state.Renew{
		Process: self, Sequence: r.renewals, Intent: state.Serving, Seen: r.Machine.View().At, Flushed: r.Flushed(),
	}})
	r.Renewed(sent)
}

// pass lets time go by within a term that is kept renewed.
func (r *rig) pass(d time.Duration) {
	for ; d > 0; d -= time.Second {
		time.Sleep(min(d, time.Second))
		r.renew()
	}
}

func (r *rig) draw(user string) bucket.Draw {
	draws, err := r.View().Policies.Current.Match(&bucket.Check{Attributes: []bucket.Attribute{{Name: "user", Value: user}}, Cost: 1}, nil)
	if err != nil {
		r.t.Fatal(err)
	}
	return draws[0]
}

// check returns a check's op once it has its outcome, and whether it had to wait for that.
func (r *rig) check(user string) (x *op.Op, waited bool) {
	d, done := r.draw(user), make(op.Signal, 1)
	x = &op.Op{Request: op.Request{Revision: r.View().Policies.Number, Patience: r.Patience, Draws: []op.Draw{op.DrawOf(&d)}}, Sink: done}
	if waited = !r.Do(x, r.Now()); waited {
		<-done
	}
	return x, waited
}

func (r *rig) passes(user string, checks int) (passed int) {
	for range checks {
		if x, _ := r.check(user); x.Outcome == op.Done && x.Passed {
			passed++
		}
	}
	return passed
}

// logged returns what the replica shows that a user has used.
func (r *rig) logged(user string) bucket.Units {
	d := r.draw(user)
	var b bucket.Bucket
	r.Machine.Shard(d.Subject.Partition()).Estimate(d.Key(), d.Rule, r.Now().Wall, &b)
	return b.Counted(d.Rule)
}

func equal[T comparable](t testing.TB, what string, got, want T) {
	t.Helper()
	if got != want {
		t.Errorf("%s: got %v, want %v", what, got, want)
	}
}
