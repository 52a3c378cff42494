package consensus

import (
	"errors"
	"time"

	"github.com/hashicorp/raft"
)

// minLogBytes is how far the log grows before a snapshot replaces it. It may grow
// as large as the last snapshot too, so that snapshots never cost more than the
// entries did.
const minLogBytes = 16 << 20

// compact keeps the log bounded. Raft's own trigger counts entries, which here
// differ a thousandfold in size.
func (g *Group) compact() {
	threshold, failing := g.compactAt(), false
	var moveAt time.Time
	g.every(time.Second, func() {
		g.noteApplied()
		// The move shares this loop, so that no snapshot cuts the log while it is copied.
		if time.Now().After(moveAt) {
			moveAt = time.Now().Add(g.moveLog())
		}

		logged := g.fsm.logged.Load()
		if logged < threshold || g.Machine().Uploading() {
			return
		}
		switch err := g.await(g.ctx, func() raft.Future { return g.raft.Snapshot() }); {
		case err == nil, errors.Is(err, raft.ErrNothingNewToSnapshot):
			g.fsm.logged.Add(-logged)
			threshold, failing = g.compactAt(), false
		case !failing && g.ctx.Err() == nil:
			g.Logger.Warn("cannot write a snapshot; the log grows until one is written", "error", err)
			failing = true
		}
	})
}

func (g *Group) compactAt() int64 {
	last, _ := g.dir.snapshot()
	return max(minLogBytes, last.Size)
}

// noteApplied drops a failure, which the store logs and which costs only a staler start.
func (g *Group) noteApplied() { _ = g.dir.noteApplied(g.Machine().Applied()) }
