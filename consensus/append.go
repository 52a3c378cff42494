package consensus

import (
	"context"
	"errors"

	"github.com/hashicorp/raft"

	"github.com/varco-limiter/varco/consensus/state"
)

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
		for i := range batch {
			batch[i].future = g.raft.Apply(batch[i].entry, 0)
		}
		for i := range batch {
			batch[i].done(outcomeOf(batch[i].future))
			<-g.futures
		}
		clear(batch)
	}
}

func outcomeOf(future raft.ApplyFuture) (state.Result, error) {
	switch err := future.Error(); {
	case errors.Is(err, raft.ErrNotLeader), errors.Is(err, raft.ErrLeadershipTransferInProgress):
		return state.Result{}, ErrNotLeader
	case err != nil:
		return state.Result{}, err
	}
	done := future.Response().(applied)
	return done.result, done.err
}
