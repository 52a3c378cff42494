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

// WantedBlock asks for up to Want repetitions of the one check in Call. It gets a Block and the
// check's decision, or else Err. One that has an Err beforehand is left alone.
type WantedBlock struct {
	Call  *Call
	Want  int64
	Block node.Block
	Err   error
}

// WantedBlocks are those of one request.
type WantedBlocks []WantedBlock

// Release gives their calls back to the pool.
func (all WantedBlocks) Release() {
	for _, w := range all {
		w.Call.Release()
	}
}

// TakeBlocks asks for them side by side, so that they share commits.
func (l *Limiter) TakeBlocks(ctx context.Context, wanted WantedBlocks) {
	var takers sync.WaitGroup
	for i := range wanted {
		if w := &wanted[i]; w.Err == nil {
			takers.Go(func() { w.Block, w.Err = l.takeBlock(ctx, w.Call, w.Want) })
		}
	}
	takers.Wait()
}

func (l *Limiter) takeBlock(ctx context.Context, c *Call, want int64) (node.Block, error) {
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
