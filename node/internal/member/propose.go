package member

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"time"

	"github.com/varco-limiter/varco/consensus"
	"github.com/varco-limiter/varco/consensus/state"
	"github.com/varco-limiter/varco/node/internal/op"
	"github.com/varco-limiter/varco/node/internal/peer"
)

// Why a proposal has no result.
var (
	ErrNoLeader = errors.New("no leader is in reach")
	ErrInDoubt  = errors.New("the leader was lost before it answered, so the change may or may not have been made")
)

// findLeaderEvery is the pause while there is no leader to send to.
const findLeaderEvery = 5 * time.Millisecond

// Proposer carries proposals to the leader.
type Proposer struct {
	Self  state.MemberID
	Group *consensus.Group
	Mesh  *peer.Mesh
}

// Propose appends to the log, waiting for a leader until ctx ends. It sends a proposal
// again only when it is certain not to have been appended.
func (p *Proposer) Propose(ctx context.Context, proposal state.Proposal) (state.Result, error) {
	for pause := findLeaderEvery; ; pause = min(pause+findLeaderEvery, tick) {
		result, err := p.offer(ctx, proposal)
		switch {
		case err == nil:
			return result, nil
		case !refused(err):
			return result, fmt.Errorf("%w (%w)", ErrInDoubt, err)
		case !sleep(ctx, pause):
			return result, ErrNoLeader
		}
	}
}

func refused(err error) bool {
	return errors.Is(err, consensus.ErrNotLeader) || errors.Is(err, consensus.ErrBusy)
}

func (p *Proposer) offer(ctx context.Context, proposal state.Proposal) (result state.Result, err error) {
	leader := p.Group.Leader()
	if leader == p.Self {
		return p.Group.Append(ctx, proposal)
	}
	x := &op.Op{Request: op.Request{Kind: op.Propose}, Payload: proposal}
	if err := p.Mesh.Link(leader).Call(ctx, x); err != nil {
		return result, err
	}
	switch x.Outcome {
	case op.Done:
		return result, json.Unmarshal(x.Payload, &result)
	case op.Unknown, op.Uncommitted:
		return result, errors.New("it lost the lead, or the connection")
	default:
		return result, consensus.ErrNotLeader
	}
}

// Serve appends a peer's proposal, and tells the op's sink.
func (p *Proposer) Serve(ctx context.Context, x *op.Op) {
	ctx, cancel := context.WithTimeout(ctx, 2*state.Term)
	defer cancel()
	result, err := p.Group.Append(ctx, x.Payload)
	switch x.Payload = nil; {
	case err == nil:
		x.Outcome = op.Done
		x.Payload, _ = json.Marshal(result) // It has only numbers and strings.
	case refused(err):
		x.Outcome = op.Moving
	default:
		x.Outcome = op.Uncommitted
	}
	x.Sink.Finish(x)
}

func (m *Member) propose(ctx context.Context, within time.Duration, c state.Command) (state.Result, error) {
	ctx, cancel := context.WithTimeout(ctx, within)
	defer cancel()
	return m.Proposer.Propose(ctx, c.Proposal())
}
