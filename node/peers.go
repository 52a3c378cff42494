package node

import (
	"net"

	"github.com/varco-limiter/varco/consensus/state"
	"github.com/varco-limiter/varco/node/internal/clock"
	"github.com/varco-limiter/varco/node/internal/op"
	"github.com/varco-limiter/varco/node/internal/peer"
)

// peerHandler takes what arrives on the peer port to the part that deals with it.
type peerHandler struct{ n *Node }

func (p peerHandler) Do(x *op.Op, now clock.Reading) (ready bool) {
	// Only ops without draws are looked up, which keeps the map off the path of a forwarded check.
	if len(x.Draws) == 0 && (p.n.replica.Proposer.StartCommit(x) || p.n.calls.Start(p.n.running, x)) {
		return false
	}
	return p.n.router.Do(x, now)
}

func (p peerHandler) Pulse(now clock.Reading) peer.Pulse {
	return peer.Pulse{Wall: now.Own(), Revision: p.n.replica.View().Policies.Number, InTerm: p.n.owner.InTerm(now)}
}

func (p peerHandler) Hear(r *peer.Routes) {
	switch {
	case r.Cluster == "":
	case r.Region != p.n.cfg.Region:
		p.n.router.Remote.Merge(r.Cluster, &r.Owners, p.n.now().Mono)
	// Another cluster's epochs mean nothing here, and a higher one would never be undone.
	case r.Cluster == p.n.belonging.Cluster():
		p.n.router.Table.Merge(&r.Owners, p.n.now().Mono)
	}
}

func (p peerHandler) Raft(conn net.Conn)    { p.n.group.Accept(conn) }
func (p peerHandler) Banned(ban *state.Ban) { p.n.exit.Banned(ban) }
