package call

import (
	"context"

	"github.com/varco-limiter/varco/node"
)

// Heartbeat is what a client learns of a node without making a check.
type Heartbeat struct {
	// IdentifyHeaders are the headers that the policy's identify reads, in lower case.
	IdentifyHeaders []string `json:"identify_headers"`
	// Stale says that the node is cut off from a majority, so that another is to be preferred.
	Stale bool `json:"stale"`
}

// Heartbeat fails while the node does not answer checks. It is never shed, or a client would take
// a busy node for a dead one.
func (l *Limiter) Heartbeat(ctx context.Context) (Heartbeat, error) {
	if err := l.Node.CheckBatch(ctx, nil, nil); err != nil {
		return Heartbeat{}, err
	}
	beat := Heartbeat{IdentifyHeaders: []string{}, Stale: l.Node.Stale()}
	if l.Identifier == nil {
		return beat, nil
	}
	// A node without the keys that verify tokens would count every end user as anonymous.
	if waiting := l.Identifier.Ready(); waiting != nil {
		return Heartbeat{}, &node.Error{Kind: node.ErrNotReady, Cause: waiting}
	}
	beat.IdentifyHeaders = append(beat.IdentifyHeaders, l.Identifier.Headers()...)
	return beat, nil
}
