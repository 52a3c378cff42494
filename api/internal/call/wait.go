package call

import (
	"context"
	"slices"
	"sync"

	"github.com/varco-limiter/varco/api/internal/shed"
	"github.com/varco-limiter/varco/bucket"
)

// Waits reports whether the checks of such a call may have a wait_ms.
func (op Op) Waits() bool { return op == Check || op == Batch || op == Reserve }

// MayWait reports whether any of c's checks may wait for its turn.
func (c *Call) MayWait() bool {
	return slices.ContainsFunc(c.Checks, func(check bucket.Check) bool { return check.Wait > 0 })
}

// DecideOrWait is Decide for a call that MayWait, and ends its ticket. Once a check is about to wait,
// the call is no longer load. Its front end then gets one call of park, if that is set, and may refuse.
func (l *Limiter) DecideOrWait(ctx context.Context, c *Call, ticket shed.Ticket, park func() bool) error {
	leave := func() {}
	defer func() {
		ticket.Leave()
		leave()
	}()
	room := sync.OnceValue(func() bool {
		stopWaiting, ok := ticket.Wait()
		if !ok {
			return false
		}
		leave = stopWaiting
		return park == nil || park()
	})
	for i := range c.Checks {
		c.Checks[i].RoomToWait = room
	}
	return l.Decide(ctx, c)
}
