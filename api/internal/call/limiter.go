package call

import (
	"context"
	"maps"
	"slices"
	"time"

	"github.com/varco-limiter/varco/api/internal/identify"
	"github.com/varco-limiter/varco/api/internal/shed"
	"github.com/varco-limiter/varco/api/varcov1"
	"github.com/varco-limiter/varco/bucket"
	"github.com/varco-limiter/varco/node"
)

// Node is the part of a node that decides.
type Node interface {
	Check(context.Context, *bucket.Check, *bucket.Decision) error
	CheckBatch(context.Context, []bucket.Check, []bucket.Decision) error
	CheckWithoutOwners(context.Context, []bucket.Check, []bucket.Decision) error
	Limits(context.Context, *bucket.Check, *bucket.Decision) error
	Reserve(context.Context, *bucket.Check, time.Duration, *bucket.Decision) error
	Charge(context.Context, *bucket.Check, *bucket.Decision) error
	Settle(ctx context.Context, reservation string, used []bucket.Amount) (node.Amended, error)
	Extend(ctx context.Context, reservation string, ttl time.Duration) (node.Amended, error)
	TakeBlock(ctx context.Context, c *bucket.Check, want int64, d *bucket.Decision) (node.Block, error)
	ReturnBlock(ctx context.Context, token string, used int64) error
	Stale() bool
}

// Limiter takes decoded calls to a node.
type Limiter struct {
	Node Node
	// Identifier finds the attributes of an end user's HTTP request.
	Identifier *identify.Identifier
	// Enrich, if set, appends the attributes that follow from a check's own.
	Enrich func([]bucket.Attribute) []bucket.Attribute
	// LimitsHeldBy names the limits of a reservation or a block. Only a confined token needs it.
	LimitsHeldBy func(string) []string
	// Tracing is nil on a node that does not trace.
	Tracing *Tracing
	// Load bounds the calls in flight, on both ports together.
	Load shed.Load
}

// Decide fills c.Decisions. Enter must have admitted c.
func (l *Limiter) Decide(ctx context.Context, c *Call) error {
	if l.Tracing == nil {
		return l.decide(ctx, c)
	}
	ctx, span := l.Tracing.Start(ctx, c.Op, c.TraceParent)
	err := l.decide(ctx, c)
	EndSpan(span, c.Decisions, err)
	return err
}

func (l *Limiter) decide(ctx context.Context, c *Call) error {
	c.Decisions = slices.Grow(c.Decisions[:0], len(c.Checks))[:len(c.Checks)]
	l.complete(c)
	if err := Confine(ctx, c.Checks); err != nil {
		return err
	}
	if c.forGateway {
		return l.checkForGateway(ctx, c)
	}
	switch c.Op {
	case Batch:
		return l.Node.CheckBatch(ctx, c.Checks, c.Decisions)
	case Limits:
		return l.Node.Limits(ctx, &c.Checks[0], &c.Decisions[0])
	case Reserve:
		return l.Node.Reserve(ctx, &c.Checks[0], c.TTL, &c.Decisions[0])
	case Charge:
		return l.Node.Charge(ctx, &c.Checks[0], &c.Decisions[0])
	default:
		return l.Node.Check(ctx, &c.Checks[0], &c.Decisions[0])
	}
}

var errNoReservation = bucket.Invalid("reservation", "is required: an allowed reserve gives one")

// Settle ends a reservation.
func (l *Limiter) Settle(ctx context.Context, r *varcov1.SettleRequest) (*varcov1.Amendment, error) {
	if r.Reservation == "" {
		return nil, errNoReservation
	}
	ticket, err := l.Load.Enter(shed.Settlement, len(r.Reservation))
	if err != nil {
		return nil, err
	}
	defer ticket.Leave()
	if err := l.mayAmend(ctx, r.Reservation); err != nil {
		return nil, err
	}
	var used bucket.Check
	draft := Draft{check: &used}
	for _, unit := range slices.Sorted(maps.Keys(r.Units)) {
		if err := draft.Units(unit, r.Units[unit]); err != nil {
			return nil, Within("units", Within(unit, err))
		}
	}
	return amendment(l.Node.Settle(ctx, r.Reservation, used.Units))
}

// Extend moves a reservation's deadline.
func (l *Limiter) Extend(ctx context.Context, r *varcov1.ExtendRequest) (*varcov1.Amendment, error) {
	if r.Reservation == "" {
		return nil, errNoReservation
	}
	ticket, err := l.Load.Enter(shed.Settlement, len(r.Reservation))
	if err != nil {
		return nil, err
	}
	defer ticket.Leave()
	if err := l.mayAmend(ctx, r.Reservation); err != nil {
		return nil, err
	}
	ttl := bucket.DefaultTTL
	if r.TtlMs != nil {
		ttl, err = TTL(*r.TtlMs)
		if err != nil {
			return nil, Within("ttl_ms", err)
		}
	}
	return amendment(l.Node.Extend(ctx, r.Reservation, ttl))
}

func amendment(a node.Amended, err error) (*varcov1.Amendment, error) {
	if err != nil {
		return nil, err
	}
	return &varcov1.Amendment{Changed: a.Changed, Degraded: a.Degraded, Expired: a.Expired}, nil
}
