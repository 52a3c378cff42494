package node

import (
	"net"

	"github.com/varco-limiter/varco/consensus/state"
	"github.com/varco-limiter/varco/node/internal/clock"
	"github.com/varco-limiter/varco/node/internal/op"
	"github.com/varco-limiter/varco/node/internal/peer"
)

// peers is a node as its peers see it.
type peers struct{ n *Node }

func (p peers) Do(x *op.Op, now clock.Reading) bool {
	// These are few: the group refuses proposals at once when they are not, and each other
	// region has one query out.
	switch x.Kind {
	case op.Propose:
		go p.n.proposer.Serve(p.n.ctx, x)
	case op.Digest:
		go p.n.liaison.Serve(p.n.ctx, x)
	case op.Flush:
		go p.n.serveFlush(x)
	case op.Override:
		go p.n.serveOverride(x)
	case op.Traffic:
		go p.n.serveTraffic(x)
	default:
		return p.n.router.Do(x, now)
	}
	return false
}

func (p peers) Pulse(now clock.Reading) peer.Pulse {
	return peer.Pulse{Wall: now.Own(), Revision: p.n.view().Policies.Number, InTerm: p.n.owner.InTerm(now)}
}

func (p peers) Hear(r *peer.Routes) {
	switch {
	case r.Cluster == "":
	case r.Region != p.n.cfg.Region:
		p.n.router.Atlas.Merge(r.Cluster, &r.Owners, p.n.now().Mono)
	// Another cluster's epochs mean nothing here, and a higher one would never be undone.
	case r.Cluster == p.n.belongs.Cluster():
		p.n.router.Table.Merge(&r.Owners, p.n.now().Mono)
	}
}

func (p peers) Raft(conn net.Conn)    { p.n.group.Accept(conn) }
func (p peers) Banned(ban *state.Ban) { p.n.ban.Store(ban) }
