package node

import (
	"net"

	"github.com/varco-limiter/varco/node/internal/clock"
	"github.com/varco-limiter/varco/node/internal/op"
	"github.com/varco-limiter/varco/node/internal/peer"
)

// peers is a node as its peers see it.
type peers struct{ n *Node }

func (p peers) Do(x *op.Op, now clock.Reading) bool {
	if x.Kind == op.Propose {
		// These are few, and the group refuses at once when they are not.
		go p.n.proposer.Serve(p.n.ctx, x)
		return false
	}
	return p.n.router.Do(x, now)
}

func (p peers) Pulse(now clock.Reading) peer.Pulse {
	return peer.Pulse{Wall: now.Wall, Revision: p.n.view().Policies.Number, InTerm: p.n.owner.InTerm(now)}
}

func (p peers) Hear(owners *peer.Owners) { p.n.router.Table.Merge(owners, p.n.now().Mono) }
func (p peers) Raft(conn net.Conn)       { p.n.group.Accept(conn) }
func (p peers) Banned()                  { p.n.banned.Store(true) }
