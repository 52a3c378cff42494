package regions

import (
	"context"
	"time"

	"github.com/varco-limiter/varco/node/internal/rpc"

	"github.com/varco-limiter/varco/consensus/state"
	"github.com/varco-limiter/varco/node/internal/op"
)

// reply is the answer to an op.Digest.
type reply struct {
	Digest state.Digest `json:"digest"`
	// Revisions are the ones that the asker lacks.
	Revisions []state.Revision `json:"revisions,omitempty"`
	Leader    state.MemberID   `json:"leader"`
	Tokens    *sharedTokens    `json:"tokens,omitempty"`
}

// askDigest is answered once the region has news for the asker, or after a heartbeat. It changes
// nothing there, so it may be repeated.
var askDigest = rpc.Method[state.Query, reply]{Kind: op.Digest, Timeout: state.Term}

// Register has a server answer the other regions' queries.
func (s *Syncer) Register(server rpc.Server) {
	askDigest.Handle(server, func(ctx context.Context, q state.Query) (reply, error) {
		if r := s.answer(ctx, &q); r != nil {
			return *r, nil
		}
		return reply{}, &rpc.Error{Outcome: op.Moving}
	})
}

// answer returns nil if this node cannot speak for its region.
func (s *Syncer) answer(ctx context.Context, q *state.Query) *reply {
	if s.Replica.Stale() || s.view().Cluster == "" {
		return nil
	}
	machine := s.Replica.Machine
	if news := machine.News(q); news != nil {
		select {
		case <-news:
		case <-time.After(heartbeat):
		case <-ctx.Done():
			return nil
		}
	}
	at := s.view().At
	if s.Replica.Leads() {
		at = s.Replica.Time()
	}
	d := machine.Digest(q, at)
	if d == nil {
		return nil
	}
	return &reply{Digest: *d, Revisions: s.view().Lacking(q), Leader: s.Log.Leader(), Tokens: tokensFor(s.view(), q)}
}
