package node

import (
	"context"
	"errors"
	"time"

	"github.com/varco-limiter/varco/consensus/state"
	"github.com/varco-limiter/varco/node/internal/fail"
	"github.com/varco-limiter/varco/node/internal/member"
)

// commandLimit bounds an operator's change: an election, then a commit.
const commandLimit = 2 * state.Term

// writable refuses a change while the node is cut off.
func (n *Node) writable() error {
	switch {
	case !n.Stale():
		return nil
	case !n.answering.Load():
		return n.notReady()
	case n.dir.Fault() != nil:
		return fail.Unchanged(fail.Unavailable("this node cannot write to its data directory (%w), so administration is read-only here", n.dir.Fault()))
	}
	return fail.Unchanged(fail.Unavailable("this node is cut off from a majority of its region, so administration is read-only here"))
}

// command puts an operator's change in the log, and returns once this node has seen it.
func (n *Node) command(ctx context.Context, c state.Command) (state.Result, error) {
	if err := n.writable(); err != nil {
		return state.Result{}, err
	}
	limited, cancel := context.WithTimeout(ctx, commandLimit)
	defer cancel()
	result, err := n.proposer.Propose(limited, c.Proposal())
	for err == nil && n.view().Index < result.Index {
		if !sleep(limited, 2*time.Millisecond) {
			err = errors.New("the change is in the log, but this node has yet to see it")
		}
	}
	switch {
	case result.Refusal == state.Unreadable:
		return result, fail.Unchanged(fail.Unavailable("the leader cannot read this change, so it must run an older version"))
	case result.Refusal == state.Early:
		return result, fail.Unchanged(fail.Unavailable("the leader has yet to see the region's feature level rise"))
	case err == nil:
		return result, nil
	case ctx.Err() != nil:
		return result, ctx.Err()
	case errors.Is(err, member.ErrNoLeader):
		err = fail.Unchanged(err)
	}
	return result, fail.Unavailable("%w", err)
}
