package node

import (
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/varco-limiter/varco/consensus/state"
	"github.com/varco-limiter/varco/node/internal/member"
)

// commandLimit bounds an operator's change: an election, then a commit.
const commandLimit = 2 * state.Term

// ErrUnchanged is beside the cause of a failure that is known to have changed nothing,
// where the cause alone would leave that in doubt.
var ErrUnchanged = errors.New("nothing changed")

// unchanged adds ErrUnchanged to an error, and nothing to its text.
type unchanged struct{ error }

func (u unchanged) Unwrap() []error { return []error{u.error, ErrUnchanged} }

// writable refuses a change while the node is cut off.
func (n *Node) writable() error {
	switch {
	case !n.Stale():
		return nil
	case !n.answering.Load():
		return n.notReady()
	case n.dir.Fault() != nil:
		return unchanged{fmt.Errorf("%w: this node cannot write to its data directory (%w), so administration is read-only here", ErrUnavailable, n.dir.Fault())}
	}
	return unchanged{fmt.Errorf("%w: this node is cut off from a majority of its region, so administration is read-only here", ErrUnavailable)}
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
		return result, unchanged{fmt.Errorf("%w: the leader cannot read this change, so it must run an older version", ErrUnavailable)}
	case result.Refusal == state.Early:
		return result, unchanged{fmt.Errorf("%w: the leader has yet to see the region's feature level rise", ErrUnavailable)}
	case err == nil:
		return result, nil
	case ctx.Err() != nil:
		return result, ctx.Err()
	case errors.Is(err, member.ErrNoLeader):
		err = unchanged{err}
	}
	return result, fmt.Errorf("%w: %w", ErrUnavailable, err)
}
