package node

import (
	"context"
	"errors"
	"slices"
	"time"

	"github.com/varco-limiter/varco/bucket"
	"github.com/varco-limiter/varco/consensus/state"
	"github.com/varco-limiter/varco/node/internal/fail"
	"github.com/varco-limiter/varco/node/internal/op"
	"github.com/varco-limiter/varco/node/internal/route"
	"github.com/varco-limiter/varco/node/internal/upgrade"
)

// Check decides a check, and takes its units if every limit that it meets has them. A
// denial is an answer, not an error. An error is a *bucket.InputError, ErrNotReady,
// ErrUnavailable or ctx's. The slices of d are reused.
func (n *Node) Check(ctx context.Context, c *bucket.Check, d *bucket.Decision) error {
	return n.check(ctx, route.Ask{Kind: op.Check}, c, d)
}

// CheckBatch decides each check on its own, into the decision at its index. If one is
// not valid, none is decided.
func (n *Node) CheckBatch(ctx context.Context, cs []bucket.Check, ds []bucket.Decision) error {
	if len(cs) > bucket.MaxBatch {
		return bucket.Invalid("checks", "has %d checks; the most is %d", len(cs), bucket.MaxBatch)
	}
	timing := n.meter.Begin()
	err := n.decideAll(ctx, cs, ds)
	if n.answered(timing, len(cs), err) {
		for i := range cs {
			n.observe(&cs[i], &ds[i])
		}
	}
	return err
}

func (n *Node) decideAll(ctx context.Context, cs []bucket.Check, ds []bucket.Decision) error {
	if !n.answering.Load() {
		return n.notReady()
	}
	return unavailable(n.router.DecideAll(ctx, route.Ask{Kind: op.Check}, cs, ds))
}

// Limits answers as Check would, with what is left now, and takes nothing.
func (n *Node) Limits(ctx context.Context, c *bucket.Check, d *bucket.Decision) error {
	return n.decide(ctx, route.Ask{Kind: op.Peek}, c, d)
}

// Charge takes usage after the fact, into debt if need be, and never denies. A negative
// amount refunds, up to full; that needs the bucket's owner, and so does a charge with a
// ChargeID. After an error, only one with an ID is safe to send again: see ErrOutcomeUnknown.
func (n *Node) Charge(ctx context.Context, c *bucket.Check, d *bucket.Decision) error {
	if c.ChargeID != "" && n.answering.Load() {
		if err := n.acceptChargeID(c); err != nil {
			return err
		}
	}
	return n.decide(ctx, route.Ask{Kind: op.Spend, Charge: bucket.ChargeNamed(c.ChargeID)}, c, d)
}

// acceptChargeID refuses an ID that some owner of the charge's buckets could not keep.
func (n *Node) acceptChargeID(c *bucket.Check) error {
	if len(c.ChargeID) > bucket.MaxNameBytes {
		return bucket.Invalid("id", "has %d bytes; the most is %d", len(c.ChargeID), bucket.MaxNameBytes)
	}
	reach := upgrade.ThisRegion
	if v := n.view(); len(v.Homed) > 0 {
		draws, _ := v.Policies.Current.MatchCharge(c, nil) // The router reports a fault in c.
		if slices.ContainsFunc(draws, func(d bucket.Draw) bool { return d.Rule.Limit.Home != "" }) {
			reach = upgrade.EveryRegion
		}
	}
	return n.requireLevel("a charge with an id", state.Level2, reach)
}

// Reserve is Check, except that limits with a unit and concurrency limits hold their
// units until d.Reservation is settled. After ttl they are charged in full. A cost of zero
// spares only the other limits.
func (n *Node) Reserve(ctx context.Context, c *bucket.Check, ttl time.Duration, d *bucket.Decision) error {
	if err := checkTTL(ttl); err != nil {
		return err
	}
	return n.check(ctx, route.Ask{Kind: op.Check, TTL: ttl}, c, d)
}

// check is decide for what can be denied, and so is counted.
func (n *Node) check(ctx context.Context, ask route.Ask, c *bucket.Check, d *bucket.Decision) error {
	timing := n.meter.Begin()
	err := n.decide(ctx, ask, c, d)
	if n.answered(timing, 1, err) {
		n.observe(c, d)
	}
	return err
}

func (n *Node) decide(ctx context.Context, ask route.Ask, c *bucket.Check, d *bucket.Decision) error {
	if !n.answering.Load() {
		return n.notReady()
	}
	return unavailable(n.router.Decide(ctx, ask, c, d))
}

// Amended is what became of a settlement or an extension.
type Amended struct {
	// Changed is false if the reservation had been settled, or had run out.
	Changed bool
	// Degraded says that its owner will hear of it later, through the log. Changed is
	// then what is expected.
	Degraded bool
}

// Settle ends a reservation with the units that were really used. A unit that is left
// out is charged as held, unless one that no limit counts is given in its place: that is
// an error. It counts once, on whichever nodes it is asked.
func (n *Node) Settle(ctx context.Context, reservation string, used []bucket.Amount) (Amended, error) {
	if len(used) > bucket.MaxAttributes {
		return Amended{}, bucket.Invalid("units", "has %d entries; the most is %d", len(used), bucket.MaxAttributes)
	}
	for _, a := range used {
		if a.Unit == "" || len(a.Unit) > bucket.MaxNameBytes {
			return Amended{}, bucket.Invalid("units", "a name must have from 1 to %d bytes", bucket.MaxNameBytes)
		}
		if a.Units < 0 || a.Units > bucket.MaxUnits {
			return Amended{}, bucket.Invalid("units."+a.Unit, "must be from 0 to %d", bucket.MaxUnits)
		}
	}
	if err := misnamedUnit(n.view(), reservation, used); err != nil {
		return Amended{}, err
	}
	return n.amend(ctx, reservation, used, 0)
}

// Extend makes a reservation run out ttl from now. It needs whoever granted the reservation: with
// that one out of reach it fails with ErrUnavailable, and the old deadline may still hold.
func (n *Node) Extend(ctx context.Context, reservation string, ttl time.Duration) (Amended, error) {
	if err := checkTTL(ttl); err != nil {
		return Amended{}, err
	}
	return n.amend(ctx, reservation, nil, ttl)
}

func (n *Node) amend(ctx context.Context, reservation string, used []bucket.Amount, ttl time.Duration) (Amended, error) {
	if !n.answering.Load() {
		return Amended{}, n.notReady()
	}
	amended, err := n.router.Amend(ctx, reservation, used, ttl)
	return Amended(amended), unavailable(err)
}

func checkTTL(ttl time.Duration) error {
	if ttl < time.Millisecond || ttl > bucket.MaxTTL {
		return bucket.Invalid("ttl_ms", "must be from 1 to %d", bucket.MaxTTL.Milliseconds())
	}
	return nil
}

func unavailable(err error) error {
	if err != nil && (errors.Is(err, route.ErrOverloaded) || errors.Is(err, route.ErrNoOwner) || errors.Is(err, route.ErrNoReceipt)) {
		return fail.Unavailable("%w", err)
	}
	return err
}
