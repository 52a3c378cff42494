package node

import (
	"errors"
	"slices"
	"time"

	"github.com/varco-limiter/varco/consensus/state"
)

const (
	// handOverLimit bounds a handover, within the 30 s that orchestrators usually give.
	handOverLimit = 20 * time.Second
	// courtesy bounds each wait of a stopping node that is for others' sake.
	courtesy = state.Term / 2
	// farewell lets peers hear where the partitions went before their streams break.
	farewell = 100 * time.Millisecond
)

// HandOver is the first step of a planned stop: the node gives its partitions and the
// lead to the others, and goes on answering by forwarding. The last node of a region
// keeps its partitions until Stop.
func (n *Node) HandOver() {
	n.stopping.Store(true)
	if n.hasHeir() {
		n.release()
	}
}

func (n *Node) hasHeir() bool {
	return slices.ContainsFunc(n.view().Members, func(m state.Member) bool { return m.ID != n.self.ID && m.Eligible() })
}

// release returns once the log shows this node owning nothing, or cannot be reached.
func (n *Node) release() (released bool) {
	n.member.Stop()
	released = n.await(handOverLimit, func(v *state.View) bool {
		self := v.Running(n.self)
		return self == nil || self.Intent == state.Stopping && v.Owned(n.self.ID) == 0
	})
	n.await(courtesy, func(*state.View) bool { return n.group.Leader() != n.self.ID || !n.hasHeir() })
	return released
}

// await reports whether a condition came to hold within a limit. It gives up as soon as
// the node is out of touch with a majority, when nothing can change.
func (n *Node) await(limit time.Duration, holds func(*state.View) bool) bool {
	for deadline := n.now().Mono + limit; !holds(n.view()); {
		if n.now().Mono >= deadline || !n.member.InTouch(state.Term*3/4) || !sleep(n.ctx, 5*time.Millisecond) {
			return false
		}
	}
	return true
}

// Stop ends the node as planned. Call it once nothing more is being asked of it. If it
// cannot reach a majority it stops within two seconds, and counts as lost.
func (n *Node) Stop() error {
	n.stopping.Store(true)
	n.router.ReturnBlocks()
	n.leases.Leave()
	if owned := n.view().Owned(n.self.ID); !n.release() && owned > 0 {
		n.cfg.Logger.Warn("stopping without a majority: this node counts as lost, and its buckets will be charged one allowance")
	}
	n.await(courtesy, func(*state.View) bool { return !n.leases.Owing() })
	// Nodes that stop together need each other's votes until all have released.
	n.await(courtesy, func(v *state.View) bool {
		return !slices.ContainsFunc(v.Members, func(m state.Member) bool {
			return m.Live && m.Intent == state.Stopping && v.Owned(m.ID) > 0
		})
	})
	if len(n.view().Members) > 1 {
		sleep(n.ctx, farewell)
	}
	return n.close(true)
}

// Kill ends the node without a word to anyone, as a crash does.
func (n *Node) Kill() { _ = n.close(false) }

func (n *Node) close(planned bool) error {
	if n.closed.Swap(true) {
		return nil
	}
	n.stopping.Store(true)
	n.cancel()
	n.mesh.Close()
	err := n.group.Close()
	n.tasks.Wait()
	n.router.ReturnBlocks()
	if planned {
		n.leases.Close()
		n.gossip.Close()
	} else {
		n.gossip.Kill()
	}
	return errors.Join(err, n.dir.Close())
}
