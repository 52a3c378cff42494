package call

import (
	"context"
	"errors"

	"github.com/varco-limiter/varco/api/internal/shed"
	"github.com/varco-limiter/varco/bucket"
	"github.com/varco-limiter/varco/node"
)

// A charge is for work that has been done, so it ranks as a settlement.
var classes = [...]shed.Class{
	Check: shed.Single, Batch: shed.SmallBatch, Limits: shed.Single, Reserve: shed.Single, Charge: shed.Settlement,
}

// Enter admits a request that has yet to be decoded, or fails with a shed.Refusal.
func (l *Limiter) Enter(op Op, bytes int) (shed.Ticket, error) {
	return l.Load.Enter(classes[op].Sized(bytes), bytes)
}

// DecideForGateway is Decide for a caller that lets a request pass when its check fails. It enters
// the load by itself.
func (l *Limiter) DecideForGateway(ctx context.Context, c *Call) error {
	c.forGateway = true
	return l.Decide(ctx, c)
}

func (l *Limiter) checkForGateway(ctx context.Context, c *Call) error {
	ticket, err := l.Load.Enter(shed.Single, 0)
	if err == nil {
		err = l.Node.Check(ctx, &c.Checks[0], &c.Decisions[0])
		ticket.Leave()
	}
	return l.FallBack(ctx, err, c.Checks, c.Decisions)
}

// FallBack takes the outcome of a gateway's checks. If they found no room, here or in the queue to
// an owner, it decides them by their limits' on_partition, so that a flood does not switch
// limiting off.
func (l *Limiter) FallBack(ctx context.Context, outcome error, cs []bucket.Check, ds []bucket.Decision) error {
	if errors.Is(outcome, shed.ErrOverloaded) || errors.Is(outcome, node.ErrUnavailable) {
		return l.Node.CheckWithoutOwners(ctx, cs, ds)
	}
	return outcome
}
