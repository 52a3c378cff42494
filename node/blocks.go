package node

import (
	"context"

	"github.com/varco-limiter/varco/bucket"
)

// BlockLasts is how long a block may be spent, from before it was asked for.
const BlockLasts = bucket.BlockLasts

// Block is leave to admit some repetitions of one check without asking.
type Block struct {
	Checks int64
	Token  string
}

// TakeBlock sets aside up to want repetitions of exactly this check, on every limit that it
// meets; d then has those limits with the block taken out. A block of no checks is no denial:
// there is none to be had, and the caller goes on with Check.
func (n *Node) TakeBlock(ctx context.Context, c *bucket.Check, want int64, d *bucket.Decision) (Block, error) {
	if want < 1 || want > int64(bucket.MaxUnits) {
		return Block{}, bucket.Invalid("want", "must be from 1 to %d", bucket.MaxUnits)
	}
	if !n.answering.Load() {
		return Block{}, n.notReady()
	}
	checks, token, err := n.router.TakeBlock(ctx, c, want, d)
	if checks > 0 {
		n.meter.NoteBlock(c, d)
	}
	return Block{Checks: checks, Token: token}, unavailable(err)
}

// ReturnBlock says how many checks a block admitted, and gives the rest back. It counts once,
// on any node. A block that is not returned within twice BlockLasts is charged in full.
func (n *Node) ReturnBlock(ctx context.Context, token string, used int64) error {
	if !n.answering.Load() {
		return n.notReady()
	}
	met, settled, err := n.router.ReturnBlock(ctx, token, used)
	if settled {
		n.meter.CountBlock(met, uint64(used))
	}
	return unavailable(err)
}
