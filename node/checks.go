package node

import (
	"context"
	"time"

	"github.com/varco-limiter/varco/bucket"
)

// Check decides a check, and takes its units if every limit that it meets has them. A
// denial is an answer, not an error. An error is a *bucket.InputError, ErrNotReady,
// ErrUnavailable or ctx's. The slices of d are reused.
func (n *Node) Check(ctx context.Context, c *bucket.Check, d *bucket.Decision) error {
	return n.checks.Check(ctx, c, d)
}

// CheckBatch decides each check on its own, into the decision at its index. If one is
// not valid, none is decided.
func (n *Node) CheckBatch(ctx context.Context, cs []bucket.Check, ds []bucket.Decision) error {
	return n.checks.CheckBatch(ctx, cs, ds)
}

// CheckWithoutOwners is CheckBatch as if no owner were in reach: each limit follows its
// on_partition, under the same bound, and the decision is degraded. It waits for no peer and no
// commit, so it is for an overloaded node whose caller would take an error as leave to pass.
func (n *Node) CheckWithoutOwners(ctx context.Context, cs []bucket.Check, ds []bucket.Decision) error {
	return n.checks.CheckWithoutOwners(ctx, cs, ds)
}

// Limits answers as Check would, with what is left now, and takes nothing.
func (n *Node) Limits(ctx context.Context, c *bucket.Check, d *bucket.Decision) error {
	return n.checks.Peek(ctx, c, d)
}

// Charge takes usage after the fact, into debt if need be, and never denies. A negative
// amount refunds, up to full; that needs the bucket's owner, and so does a charge with a
// ChargeID. After an error, only one with an ID is safe to send again: see ErrOutcomeUnknown.
func (n *Node) Charge(ctx context.Context, c *bucket.Check, d *bucket.Decision) error {
	return n.checks.Charge(ctx, c, d)
}

// Reserve is Check, except that limits with a unit and concurrency limits hold their
// units until d.Reservation is settled. After ttl they are charged in full. A cost of zero
// spares only the other limits.
func (n *Node) Reserve(ctx context.Context, c *bucket.Check, ttl time.Duration, d *bucket.Decision) error {
	return n.checks.Reserve(ctx, c, ttl, d)
}

// Amended is what became of a settlement or an extension.
type Amended struct {
	// Changed is false if the reservation had been settled, or had run out.
	Changed bool
	// Degraded says that its owner will hear of it later, through the log. Changed is
	// then what is expected.
	Degraded bool
	// Expired says why nothing changed: the reservation had run out, and all that it held was charged.
	Expired bool
}

// Settle ends a reservation with the units that were really used. A unit that is left
// out is charged as held, unless one that no limit counts is given in its place: that is
// an error. It counts once, on whichever nodes it is asked.
func (n *Node) Settle(ctx context.Context, reservation string, used []bucket.Amount) (Amended, error) {
	amended, err := n.checks.Settle(ctx, reservation, used)
	return Amended(amended), err
}

// Extend makes a reservation run out ttl from now. It needs whoever granted the reservation: with
// that one out of reach it fails with ErrUnavailable, and the old deadline may still hold.
func (n *Node) Extend(ctx context.Context, reservation string, ttl time.Duration) (Amended, error) {
	amended, err := n.checks.Extend(ctx, reservation, ttl)
	return Amended(amended), err
}

// BlockLasts is how long a block may be spent, from before it was asked for.
const BlockLasts = bucket.BlockLasts

// Block is a number of prepaid checks: repetitions of one check that a client may admit without asking.
type Block struct {
	Checks int64
	Token  string
}

// TakeBlock sets aside up to want repetitions of exactly this check, on every limit that it
// meets; d then has those limits with the block taken out. A block of no checks is no denial:
// there is none to be had, and the caller goes on with Check.
func (n *Node) TakeBlock(ctx context.Context, c *bucket.Check, want int64, d *bucket.Decision) (Block, error) {
	checks, token, err := n.checks.TakeBlock(ctx, c, want, d)
	return Block{Checks: checks, Token: token}, err
}

// ReturnBlock says how many checks a block admitted, and gives the rest back. It counts once,
// on any node. A block that is not returned within twice BlockLasts is charged in full.
func (n *Node) ReturnBlock(ctx context.Context, token string, used int64) error {
	return n.checks.ReturnBlock(ctx, token, used)
}
