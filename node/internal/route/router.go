// Package route takes a check from the node that received it to the owners of its
// buckets, and makes one answer of theirs.
//
// A check is all or nothing. If one owner has all of its buckets, that one decides.
// If several do, each holds its units, and is then told whether the others agreed.
// While a partition moves the check is tried again; when its patience runs out, or
// the owner is out of reach, its limits' on_partition answers.
package route

import (
	"cmp"
	"context"
	"errors"
	"math/rand/v2"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"github.com/varco-limiter/varco/node/internal/fail"

	"go.opentelemetry.io/otel/trace"

	"github.com/varco-limiter/varco/bucket"
	"github.com/varco-limiter/varco/consensus/state"
	"github.com/varco-limiter/varco/node/internal/clock"
	"github.com/varco-limiter/varco/node/internal/lease"
	"github.com/varco-limiter/varco/node/internal/op"
	"github.com/varco-limiter/varco/node/internal/owner"
	"github.com/varco-limiter/varco/node/internal/peer"
)

// Why an op was not carried out.
var (
	ErrOverloaded = errors.New("too many checks are queued for the bucket's owner")
	ErrNoOwner    = errors.New("the bucket's owner cannot be reached, or cannot commit")
)

// Failure returns an error of a Router's as its node's callers get it: an ErrUnavailable if the
// cause is the cluster's, and otherwise unchanged.
func Failure(err error) error {
	if err != nil && (errors.Is(err, ErrOverloaded) || errors.Is(err, ErrNoOwner) || errors.Is(err, ErrNoReceipt)) {
		return fail.Unavailable("%w", err)
	}
	return err
}

// Config is what a Router needs of its node.
type Config struct {
	Self   state.MemberID
	Table  *Table
	Owner  *owner.Owner
	Mesh   *peer.Mesh
	Leases *lease.Leases
	Now    clock.Source
	// Patience is how long a check waits for an owner or a commit.
	Patience time.Duration
	// Tracer is nil on a node that takes no part in traces.
	Tracer trace.Tracer
	// TellFormerHome passes a settlement or an extension to the usage of a limit's former home.
	// inTime says that the bucket's owner has taken it.
	TellFormerHome func(ctx context.Context, home bucket.Region, d op.Draw, a bucket.Amendment, inTime bool)
}

// Router routes the checks that a node receives.
type Router struct {
	Config
	Remote  RemoteTables
	denials denials
	relays  relays
	blocks  blocks
	holds   atomic.Uint64
	calls   [5]sync.Pool // by size: see poolFor
}

// New returns a router.
func New(cfg Config) *Router {
	r := &Router{Config: cfg}
	r.holds.Store(rand.Uint64() &^ uint64(bucket.HoldIDStep-1))
	r.blocks.closing = make(chan struct{})
	return r
}

func (r *Router) nextHold() bucket.HoldID {
	return bucket.HoldID(r.holds.Add(uint64(bucket.HoldIDStep)))
}

// send gives an op to a member, and reports whether its sink will be told. If not,
// it has its outcome. The link, if any, needs a flush.
func (r *Router) send(to state.MemberID, x *op.Op, now clock.Reading) (awaited bool, link *peer.Link) {
	if to == r.Self {
		return !r.Do(x, now), nil
	}
	if x.Span.Traced() {
		return r.forwardTraced(to, x, now)
	}
	return r.forward(to, x, now)
}

func (r *Router) forward(to state.MemberID, x *op.Op, now clock.Reading) (awaited bool, link *peer.Link) {
	// The owner's own word that it could not commit should come first.
	link, x.Due = r.Mesh.Link(to), now.Mono+cmp.Or(x.Patience, r.Patience)+r.Patience/14
	return link.Send(x), link
}

// Do carries out an op on this node, whoever sent it, and reports whether its
// response is ready.
func (r *Router) Do(x *op.Op, now clock.Reading) (ready bool) {
	if x.Kind == op.AmendLease {
		r.amendLease(x)
		return true
	}
	if x.Span.Traced() && r.Tracer != nil {
		return r.decideTraced(x, now)
	}
	return r.Owner.Do(x, now)
}

// worthRetrying reports whether an op that its receiver did not carry out may soon
// find one that does: its partitions are moving, or have only just moved.
func (r *Router) worthRetrying(x *op.Op, now clock.Reading) bool {
	switch x.Outcome {
	case op.Moving:
		return true
	case op.NoOwner, op.Unknown, op.Uncommitted:
		return slices.ContainsFunc(x.Draws, func(d op.Draw) bool { return r.unsettled(d.Key, now.Mono) })
	}
	return false
}

// patience returns how long an owner may wait for a commit, for a call that began
// some time ago. One that has waited out a handover still gets long enough.
func (r *Router) patience(spent time.Duration) time.Duration {
	return max(r.Patience-spent, r.Patience/8)
}

// pause waits before another attempt: briefly at first, since a handover takes
// milliseconds, and unevenly, so that checks that blocked each other part.
func pause(ctx context.Context, attempt int) error {
	longest := time.Millisecond << min(attempt, 4)
	select {
	case <-ctx.Done():
		return ctx.Err()
	case <-time.After(longest/2 + rand.N(longest/2)):
		return nil
	}
}

// ask carries out a request at the owner of its draws, which share a partition,
// following a handover if there is one. It is for the ops that may be repeated.
func (r *Router) ask(ctx context.Context, request op.Request, patience time.Duration) (*op.Op, error) {
	began, inDoubt := r.Now(), false
	for attempt, now := 0, began; ; attempt++ {
		request.Patience = max(patience-(now.Mono-began.Mono), r.Patience/8)
		x, err := r.tell(ctx, r.OwnerOf(request.Draws[0].Key), request, now)
		if err != nil {
			return nil, err
		}
		if inDoubt && x.Kind == op.Amend && x.Outcome == op.Done && !x.Passed {
			// The owner found no hold, perhaps because the first attempt had settled it. That one
			// may not be in the log, so the outcome is still unknown.
			x.Outcome = op.Unknown
			return x, nil
		}
		inDoubt = inDoubt || x.Outcome.InDoubt()
		now = r.Now()
		if !r.worthRetrying(x, now) || now.Mono-began.Mono >= patience {
			return x, nil
		}
		if err := pause(ctx, attempt); err != nil {
			return nil, err
		}
		now = r.Now()
	}
}

// tell carries out a request at one member.
func (r *Router) tell(ctx context.Context, to state.MemberID, request op.Request, now clock.Reading) (*op.Op, error) {
	done := make(op.Signal, 1)
	x := &op.Op{Request: request, Sink: done}
	awaited, link := r.send(to, x, now)
	if !awaited {
		return x, nil
	}
	link.Flush()
	return x, done.Wait(ctx)
}
