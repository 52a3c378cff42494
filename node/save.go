package node

import (
	"context"
	"errors"
	"fmt"
	"io"
	"sync"
	"time"

	"github.com/varco-limiter/varco/bucket"
	"github.com/varco-limiter/varco/consensus/backup"
	"github.com/varco-limiter/varco/consensus/state"
	"github.com/varco-limiter/varco/node/internal/fail"
	"github.com/varco-limiter/varco/node/internal/op"
)

// logAllLimit bounds the wait for an owner that is in reach to log all of its buckets.
const logAllLimit = time.Minute

// SaveSnapshot writes the region's state as a file of package backup, while checks go on.
//
// The file has every admission that an owner answered before the call. Each owner is asked
// to log its own first, and one that does not counts as lost in the file alone. A node that
// is cut off refuses, unless stale is set: what it last knew may be far behind.
func (n *Node) SaveSnapshot(ctx context.Context, to io.Writer, stale bool) error {
	switch {
	case !n.answering.Load():
		return n.notReady()
	case n.Policy() == nil:
		return fail.NotFound("%w, and so nothing to save", fail.ErrNoPolicy)
	case n.saving.Swap(true):
		return fail.Unavailable("this node is saving a snapshot already")
	}
	defer n.saving.Store(false)

	logged, current := n.logAll(ctx)
	if !current && !stale {
		return fail.Unavailable("this node is cut off from a majority of its region: ask another, or save what it last knew with --allow-stale")
	}
	machine := n.group.Machine()
	snapshot, err := machine.Backup(logged)
	if err != nil {
		return fail.Unavailable("%w", err)
	}
	v := snapshot.View()
	summary := backup.Summary{
		Region: n.cfg.Region, Node: n.cfg.Name, Version: Version(), At: v.At.Time().UTC(), Stale: !current,
		PolicyRevision: v.Policies.Stamp().Number, Charged: bucket.Partitions - v.Owned(""),
	}
	summary.Buckets, summary.Overrides = machine.Holdings()
	err = backup.WriteFormat(to, v.Level(), summary, func(w io.Writer) error {
		if err := snapshot.Write(w); err != nil {
			return err
		}
		if snapshot.Outdated() {
			return fail.Unavailable("the policy changed during the save: save again")
		}
		return nil
	})
	if errors.Is(err, backup.ErrTooLarge) {
		return fmt.Errorf("the region is %w", err)
	}
	return err
}

// logAll has every member log what it has admitted. It returns those that did, once this
// node's replica has that and all else that was committed; if it cannot tell, none.
func (n *Node) logAll(ctx context.Context) (logged map[state.MemberID]bool, current bool) {
	if n.Stale() {
		return nil, false
	}
	ctx, cancel := context.WithTimeout(ctx, logAllLimit)
	defer cancel()
	members := n.view().Members
	did := make([]bool, len(members))
	var asks sync.WaitGroup
	for i, m := range members {
		asks.Go(func() { did[i] = n.askToLog(ctx, m.ID) })
	}
	asks.Wait()

	// A renewal that is sent after a commit is applied after it.
	answered := n.now().Mono
	if !n.await(state.Term, func(*state.View) bool { return n.member.InTouch(n.now().Mono - answered) }) {
		return nil, false
	}
	logged = map[state.MemberID]bool{}
	for i, m := range members {
		logged[m.ID] = did[i]
	}
	return logged, true
}

func (n *Node) askToLog(ctx context.Context, id state.MemberID) bool {
	if id == n.self.ID {
		return n.owner.LogAll(ctx)
	}
	x := &op.Op{Request: op.Request{Kind: op.Flush}}
	return n.mesh.Link(id).Call(ctx, x) == nil && x.Outcome == op.Done
}

// serveFlush logs all for a peer, and tells the op's sink.
func (n *Node) serveFlush(x *op.Op) {
	if x.Outcome = op.Done; !n.owner.LogAll(n.ctx) {
		x.Outcome = op.Uncommitted
	}
	x.Sink.Finish(x)
}
