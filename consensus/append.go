package consensus

import (
	"context"
	"errors"
	"time"

	"github.com/hashicorp/raft"

	"github.com/varco-limiter/varco/consensus/state"
)

// slowestBatch is how long a closing group waits for a batch on a stalled disk.
const slowestBatch = 15 * time.Second

// A submission is an entry on its way into the log.
type submission struct {
	entry  []byte
	future raft.ApplyFuture
	done   func(state.Result, error)
}

// Append stamps a proposal with the time, and returns once it has been committed
// and applied here.
func (g *Group) Append(ctx context.Context, p state.Proposal) (state.Result, error) {
	done := make(chan applied, 1)
	g.Submit(p, func(result state.Result, err error) { done <- applied{result, err} })
	select {
	case a := <-done:
		return a.result, a.err
	case <-ctx.Done():
		return state.Result{}, ctx.Err()
	}
}

// Submit is Append for a caller that does not wait. Proposals enter the log in the order of the
// calls. done is called once, perhaps before Submit returns, and must not block.
func (g *Group) Submit(p state.Proposal, done func(state.Result, error)) {
	if g.leads() == 0 || g.ctx.Err() != nil {
		done(state.Result{}, ErrNotLeader)
		return
	}
	if g.KnowsTime != nil && !g.KnowsTime() {
		done(state.Result{}, ErrBusy)
		return
	}
	now, _ := g.Now()
	entry, refusal := g.Machine().View().Admit(p, now)
	if refusal != "" {
		done(state.Result{Refusal: refusal}, nil)
		return
	}
	select {
	case g.futures <- struct{}{}:
		g.submitted <- submission{entry: entry, done: done} // It has room for every token.
	default:
		done(state.Result{}, ErrBusy)
	}
}

// appendSubmitted gives Raft one batch at a time, until the group has stopped. Raft would sync each
// entry as it came; what waits here for the batch ahead shares one sync on every member.
func (g *Group) appendSubmitted() {
	var batch []submission
	for {
		select {
		case first := <-g.submitted:
			batch = append(batch[:0], first)
		case <-g.stopped:
			return
		}
		for range len(g.submitted) {
			batch = append(batch, <-g.submitted)
		}
		g.appendBatch(batch)
		clear(batch)
	}
}

func (g *Group) appendBatch(batch []submission) {
	g.appending <- struct{}{}
	defer func() { <-g.appending }()
	// A group that closes gives Raft no more, since it might never answer.
	for i := 0; i < len(batch) && g.ctx.Err() == nil; i++ {
		batch[i].future = g.raft.Apply(batch[i].entry, 0)
	}
	for _, s := range batch {
		s.done(outcomeOf(s.future))
		<-g.futures
	}
}

// awaitBatch lets Raft answer the batch that it has. That takes as long as the disk does, which a
// shutdown would wait for too.
func (g *Group) awaitBatch() {
	giveUp := time.NewTimer(slowestBatch)
	defer giveUp.Stop()
	select {
	case g.appending <- struct{}{}:
		<-g.appending
	case <-giveUp.C:
	}
}

func outcomeOf(future raft.ApplyFuture) (state.Result, error) {
	if future == nil {
		return state.Result{}, ErrNotLeader
	}
	switch err := future.Error(); {
	case errors.Is(err, raft.ErrNotLeader), errors.Is(err, raft.ErrLeadershipTransferInProgress):
		return state.Result{}, ErrNotLeader
	case err != nil:
		return state.Result{}, err
	}
	done := future.Response().(applied)
	return done.result, done.err
}
