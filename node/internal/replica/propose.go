package replica

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"time"

	"github.com/varco-limiter/varco/consensus"
	"github.com/varco-limiter/varco/consensus/state"
	"github.com/varco-limiter/varco/node/internal/clock"
	"github.com/varco-limiter/varco/node/internal/op"
	"github.com/varco-limiter/varco/node/internal/rpc"
)

// Why a proposal has no result.
var (
	ErrNoLeader = errors.New("no leader is in reach")
	ErrInDoubt  = errors.New("the leader was lost before it answered, so the change may or may not have been made")
)

// While there is no leader to send to, the pause between attempts grows by the first of these, up
// to the second.
const (
	findLeaderStep = 5 * time.Millisecond
	findLeaderMax  = 25 * time.Millisecond
)

// Log is a member's part in its region's Raft group.
type Log interface {
	// Leader returns nothing while none is known.
	Leader() state.MemberID
	// Append returns once the proposal is committed and applied. Only the leader can.
	Append(context.Context, state.Proposal) (state.Result, error)
	// Submit is Append without the wait. Proposals enter the log in the order of the calls.
	Submit(p state.Proposal, done func(state.Result, error))
}

// Proposer carries proposals to the leader.
type Proposer struct {
	Self  state.MemberID
	Log   Log
	Peers rpc.Client
}

// Propose appends to the log, waiting for a leader until ctx ends. It sends a proposal
// again only when it is certain not to have been appended.
func (p *Proposer) Propose(ctx context.Context, proposal state.Proposal) (state.Result, error) {
	for pause := findLeaderStep; ; pause = min(pause+findLeaderStep, findLeaderMax) {
		result, err := p.offer(ctx, proposal)
		if err == nil {
			return result, nil
		}
		if !notAppended(err) {
			return result, fmt.Errorf("%w (%w)", ErrInDoubt, err)
		}
		if !clock.Sleep(ctx, pause) {
			return result, ErrNoLeader
		}
	}
}

func notAppended(err error) bool {
	return errors.Is(err, consensus.ErrNotLeader) || errors.Is(err, consensus.ErrBusy)
}

func (p *Proposer) offer(ctx context.Context, proposal state.Proposal) (result state.Result, _ error) {
	leader := p.Log.Leader()
	if leader == p.Self {
		return p.Log.Append(ctx, proposal)
	}
	answer, err := p.Peers.Send(ctx, leader, op.Propose, 0, proposal)
	failure, failed := errors.AsType[*rpc.Error](err)
	switch {
	case failed && failure.Outcome.InDoubt():
		return result, errors.New("it lost the lead, or the connection")
	case failed:
		return result, consensus.ErrNotLeader
	case err != nil:
		return result, err
	}
	err = json.Unmarshal(answer, &result)
	return result, err
}

// Register has a server append the proposals of peers.
func (p *Proposer) Register(s rpc.Server) {
	s[op.Propose] = func(ctx context.Context, proposal []byte) ([]byte, error) {
		ctx, cancel := context.WithTimeout(ctx, commandLimit)
		defer cancel()
		return answerOf(p.Log.Append(ctx, proposal))
	}
}

// StartCommit begins to append a peer's commit, whose sink is told of the answer. It reports false,
// and leaves the op alone, if that is anything else.
//
// It is called in the order of the peer's stream. On goroutines of their own, as other proposals
// are, two commits could change places, and the log would refuse the second.
func (p *Proposer) StartCommit(x *op.Op) bool {
	if x.Kind != op.Propose || !state.Proposal(x.Payload).IsCommit() {
		return false
	}
	p.Log.Submit(x.Payload, func(result state.Result, err error) {
		answer, err := answerOf(result, err)
		rpc.Finish(x, answer, err)
	})
	return true
}

func answerOf(result state.Result, err error) ([]byte, error) {
	if notAppended(err) {
		return nil, &rpc.Error{Outcome: op.Moving}
	}
	if err != nil {
		return nil, err
	}
	return json.Marshal(result)
}
