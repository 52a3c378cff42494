package abroad

import (
	"context"
	"encoding/json"
	"time"

	"github.com/varco-limiter/varco/consensus/state"
	"github.com/varco-limiter/varco/node/internal/op"
)

// reply is the answer to an op.Digest.
type reply struct {
	Digest state.Digest `json:"digest"`
	// Revisions are the ones that the asker lacks.
	Revisions []state.Revision `json:"revisions,omitempty"`
	Leader    state.MemberID   `json:"leader"`
}

// Serve answers another region's query once there is news, and tells the op's sink.
func (l *Liaison) Serve(ctx context.Context, x *op.Op) {
	var q state.Query
	err := json.Unmarshal(x.Payload, &q)
	if x.Outcome, x.Payload = op.Moving, nil; err == nil {
		if r := l.answer(ctx, &q); r != nil {
			x.Outcome = op.Done
			x.Payload, _ = json.Marshal(r) // It has only numbers, strings and bytes.
		}
	}
	x.Sink.Finish(x)
}

func (l *Liaison) answer(ctx context.Context, q *state.Query) *reply {
	if l.Stale() || l.view().Cluster == "" {
		return nil
	}
	machine := l.Group.Machine()
	if news := machine.News(q); news != nil {
		select {
		case <-news:
		case <-time.After(heartbeat):
		case <-ctx.Done():
			return nil
		}
	}
	at := l.view().At
	if l.leads() {
		at = l.Time(l.Now())
	}
	d := machine.Digest(q, at)
	if d == nil {
		return nil
	}
	return &reply{Digest: *d, Revisions: l.view().Lacking(q), Leader: l.Group.Leader()}
}
