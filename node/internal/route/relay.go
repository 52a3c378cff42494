package route

import (
	"context"
	"maps"
	"sync"
	"time"

	"github.com/varco-limiter/varco/bucket"
	"github.com/varco-limiter/varco/consensus/state"
	"github.com/varco-limiter/varco/node/internal/op"
)

const (
	// maxRelays is how many amendments may wait for their issuers.
	maxRelays  = 100_000
	relayEvery = 100 * time.Millisecond
)

// relays keeps the amendments of holds that were granted by the lease of a member that is
// out of reach. This node has reported each, but perhaps before the issuer could report the
// hold, and then the owner found nothing to amend. So the issuer is told too, once it can be.
type relays struct {
	mu      sync.Mutex
	count   int
	waiting map[state.MemberID][]op.Request
}

func (rs *relays) add(a *amendment) (kept bool) {
	rs.mu.Lock()
	defer rs.mu.Unlock()
	if rs.count >= maxRelays {
		return false
	}
	if rs.waiting == nil {
		rs.waiting = map[state.MemberID][]op.Request{}
	}
	rs.count, rs.waiting[a.issuer] = rs.count+1, append(rs.waiting[a.issuer], a.request)
	return true
}

// Relay passes amendments on to their issuers, in order, until ctx ends.
func (r *Router) Relay(ctx context.Context) {
	ticker := time.NewTicker(relayEvery)
	defer ticker.Stop()
	for {
		select {
		case <-ctx.Done():
			return
		case <-ticker.C:
		}
		r.relays.mu.Lock()
		waiting := maps.Clone(r.relays.waiting)
		r.relays.mu.Unlock()
		for issuer, requests := range waiting {
			r.relays.drop(issuer, r.relay(ctx, issuer, requests))
		}
	}
}

// relay returns how many of the requests it is done with.
func (r *Router) relay(ctx context.Context, issuer state.MemberID, requests []op.Request) int {
	for i, request := range requests {
		now := r.Now()
		if r.Leases.Time(now).Sub(request.At) > bucket.MaxTTL {
			continue // Its hold has run out by now.
		}
		if x, err := r.tell(ctx, issuer, request, now); err != nil || x.Outcome != op.Done {
			return i
		}
	}
	return len(requests)
}

func (rs *relays) drop(issuer state.MemberID, n int) {
	rs.mu.Lock()
	defer rs.mu.Unlock()
	rs.count -= n
	rs.waiting[issuer] = rs.waiting[issuer][n:]
	if len(rs.waiting[issuer]) == 0 {
		delete(rs.waiting, issuer)
	}
}
