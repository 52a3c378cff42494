package node

import (
	"context"
	"errors"
)

// HandOver is the first step of a planned stop: the node gives its partitions and the
// lead to the others, and goes on answering by forwarding. The last node of a region
// keeps its partitions until Stop.
func (n *Node) HandOver() { n.exit.HandOver() }

// Stop ends the node as planned. Call it once nothing more is being asked of it. If it
// cannot reach a majority it stops within two seconds, and counts as lost.
func (n *Node) Stop() error {
	n.health.Withdraw()
	n.router.ReturnBlocks()
	n.exit.Finish()
	return n.close(true)
}

// Kill ends the node without a word to anyone, as a crash does.
func (n *Node) Kill() { _ = n.close(false) }

func (n *Node) close(planned bool) error {
	if again := n.closed.Swap(true); again {
		return nil
	}
	n.health.Withdraw()
	n.cancel()
	n.mesh.Close()
	err := n.group.Close()
	n.tasks.Wait()
	n.router.ReturnBlocks()
	if planned {
		n.leases.Close()
		n.denials.Journal.Close()
		n.gossip.Close()
	} else {
		n.gossip.Kill()
	}
	return errors.Join(err, n.dir.Close())
}

// Done is closed when the node must stop. Err then says why.
func (n *Node) Done() <-chan struct{} { return n.doomed.Done() }

// Err returns ErrDrained, ErrRemoved, a fault that the node cannot go on after, or nil.
func (n *Node) Err() error { return context.Cause(n.doomed) }
