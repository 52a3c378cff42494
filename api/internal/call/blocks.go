package call

import (
	"cmp"
	"context"
	"slices"
	"sync"

	"github.com/varco-limiter/varco/api/internal/shed"
	"github.com/varco-limiter/varco/api/varcov1"
	"github.com/varco-limiter/varco/bucket"
	"github.com/varco-limiter/varco/node"
)

// ErrTooManyBlocks refuses a call with more blocks than a batch has checks.
var ErrTooManyBlocks = bucket.Invalid("blocks", "may have at most %d entries", bucket.MaxBatch)

// TakeBlock sets aside up to want repetitions of c's one check, and fills c.Decisions.
func (l *Limiter) TakeBlock(ctx context.Context, c *Call, want int64) (node.Block, error) {
	c.Decisions = slices.Grow(c.Decisions[:0], 1)[:1]
	l.complete(c)
	if err := Confine(ctx, c.Checks); err != nil {
		return node.Block{}, err
	}
	return l.Node.TakeBlock(ctx, &c.Checks[0], want, &c.Decisions[0])
}

// ReturnBlocks returns them side by side, so that they share commits.
func (l *Limiter) ReturnBlocks(ctx context.Context, r *varcov1.ReturnBlocksRequest) error {
	if len(r.Blocks) > bucket.MaxBatch {
		return ErrTooManyBlocks
	}
	ticket, err := l.Load.Enter(shed.Settlement, 0)
	if err != nil {
		return err
	}
	defer ticket.Leave()
	ticket.Decoded(len(r.Blocks))
	for _, b := range r.Blocks {
		if err := l.mayAmend(ctx, b.Token); err != nil {
			return err
		}
	}
	failures := make([]error, len(r.Blocks))
	var returns sync.WaitGroup
	for i, b := range r.Blocks {
		returns.Go(func() {
			if err := l.Node.ReturnBlock(ctx, b.Token, b.Used); err != nil {
				failures[i] = Within("blocks", Within(Index(i), err))
			}
		})
	}
	returns.Wait()
	return cmp.Or(failures...)
}
