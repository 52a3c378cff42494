package node

import (
	"context"
	"errors"
	"net"
	"net/netip"
	"time"

	"github.com/varco-limiter/varco/node/internal/probe"

	"github.com/varco-limiter/varco/bucket"
	"github.com/varco-limiter/varco/consensus"
	"github.com/varco-limiter/varco/consensus/state"
	"github.com/varco-limiter/varco/node/internal/adaptive"
	"github.com/varco-limiter/varco/node/internal/audit"
	"github.com/varco-limiter/varco/node/internal/bans"
	"github.com/varco-limiter/varco/node/internal/belong"
	"github.com/varco-limiter/varco/node/internal/buckets"
	"github.com/varco-limiter/varco/node/internal/checks"
	"github.com/varco-limiter/varco/node/internal/export"
	"github.com/varco-limiter/varco/node/internal/formerhome"
	"github.com/varco-limiter/varco/node/internal/health"
	"github.com/varco-limiter/varco/node/internal/lease"
	"github.com/varco-limiter/varco/node/internal/member"
	"github.com/varco-limiter/varco/node/internal/meter"
	"github.com/varco-limiter/varco/node/internal/notify"
	"github.com/varco-limiter/varco/node/internal/override"
	"github.com/varco-limiter/varco/node/internal/owner"
	"github.com/varco-limiter/varco/node/internal/peer"
	"github.com/varco-limiter/varco/node/internal/regions"
	"github.com/varco-limiter/varco/node/internal/replica"
	"github.com/varco-limiter/varco/node/internal/rollout"
	"github.com/varco-limiter/varco/node/internal/roster"
	"github.com/varco-limiter/varco/node/internal/route"
	"github.com/varco-limiter/varco/node/internal/rpc"
	"github.com/varco-limiter/varco/node/internal/snapshot"
	"github.com/varco-limiter/varco/node/internal/tokens"
	"github.com/varco-limiter/varco/node/internal/upgrade"
	"github.com/varco-limiter/varco/node/internal/wait"
	"github.com/varco-limiter/varco/ring"
)

// assemble builds the node's parts, each from those before it.
func (n *Node) assemble(gossipKeys [][]byte) (err error) {
	assembled := make(chan struct{})
	n.group, err = consensus.Start(n.dir, n.groupConfig(assembled))
	if err != nil {
		return err
	}
	member.FollowTime(n.group.Machine().View(), n.agreement, n.now)
	if err := n.assembleCluster(gossipKeys); err != nil {
		return errors.Join(err, n.group.Close())
	}
	n.assembleCore()
	n.assembleFeatures()
	close(assembled)
	return nil
}

// groupConfig makes Raft's dials wait for the other parts, since Raft runs from its start.
func (n *Node) groupConfig(assembled <-chan struct{}) consensus.Config {
	return consensus.Config{
		RemoveAfter: n.cfg.RemoveAfter, Fail: n.doom, Logger: n.cfg.Logger,
		Dial: func(ctx context.Context, to state.MemberID) (net.Conn, error) {
			select {
			case <-assembled:
				return n.mesh.DialRaft(ctx, to)
			case <-ctx.Done():
				return nil, ctx.Err()
			}
		},
		Now: func() (bucket.Instant, time.Duration) {
			now := n.now()
			return n.agreement.Time(now), now.Mono
		},
		KnowsTime: func() bool { return n.agreement.Settled(n.started, n.now()) },
		Candidates: func() []consensus.Candidate {
			return member.Candidates(n.gossip.Members(), n.cfg.Region, n.replica.View().Cluster)
		},
	}
}

// assembleCluster builds what finds the other nodes and talks to them.
func (n *Node) assembleCluster(gossipKeys [][]byte) (err error) {
	cfg, view := &n.cfg, n.group.Machine().View
	n.belonging, err = belong.New(belong.Config{
		Self: n.self.ID, Name: cfg.Name, Region: cfg.Region, Founders: cfg.Bootstrap,
		Disk: n.dir, Group: n.group, Time: func() bucket.Instant { return n.agreement.Time(n.now()) }, Logger: cfg.Logger,
	})
	if err != nil {
		return err
	}
	n.gossip, err = ring.Start(ring.Config{
		Self: member.Describe(n.self, n.contact, cfg.Region, cfg.HoldUpgrade, n.belonging),
		Bind: netip.AddrPortFrom(cfg.Bind, cfg.GossipPort), Advertise: cfg.Advertise, Join: cfg.Join,
		Known: func() []string { return member.GossipAddresses(view(), n.self.ID) },
		Keys:  gossipKeys, Network: cfg.Network, Logger: cfg.Logger,
	})
	if err != nil {
		return err
	}
	n.contact.GossipAddr = n.gossip.Addr()
	n.mesh = peer.NewMesh(peer.Config{
		Self: n.self, Region: cfg.Region, Network: cfg.Network, Secret: n.secret, Timeout: cfg.PeerTimeout,
		Now: n.now, View: view, Belonging: n.belonging, Handler: peerHandler{n}, Logger: cfg.Logger,
		Address: func(id state.MemberID) string { return member.Address(n.gossip.Members(), view(), id) },
	})
	n.peers = rpc.Client{Peers: n.mesh, Now: n.now}
	return nil
}

// assembleCore builds what decides checks, and what keeps the node a member.
func (n *Node) assembleCore() {
	cfg, machine := &n.cfg, n.group.Machine()
	proposer := &replica.Proposer{Self: n.self.ID, Log: n.group, Peers: n.peers}
	n.owner = owner.New(owner.Config{
		Self: n.self, Machine: machine, Now: n.now, Propose: proposer.Propose,
		Patience: cfg.patience(), MaxBuckets: cfg.MaxBuckets,
	})
	n.leases = lease.New(lease.Config{
		Self: n.self, Machine: machine, View: n.owner.View, Now: n.now, Time: n.agreement.Time,
		Propose: proposer.Propose, Disk: n.dir, MaxBuckets: cfg.MaxBuckets,
	})
	n.router = route.New(route.Config{
		Self: n.self.ID, Table: route.NewTable(n.started.Mono), Owner: n.owner, Mesh: n.mesh, Leases: n.leases,
		Now: n.now, Patience: cfg.patience(), Tracer: cfg.Tracer,
	})
	n.member = member.New(member.Config{
		Self: n.self, Contact: n.contact, Region: cfg.Region, Founders: cfg.Bootstrap, HoldUpgrade: cfg.HoldUpgrade,
		Group: n.group, Belonging: n.belonging, Proposer: proposer, Gossip: n.gossip, Mesh: n.mesh, Owner: n.owner, Leases: n.leases,
		Routes: n.router.Table, Remote: &n.router.Remote, Now: n.now, Agreement: n.agreement, Logger: cfg.Logger,
	})
	n.replica = &replica.Replica{
		Self: n.self, Name: cfg.Name, Region: bucket.Region(cfg.Region), Machine: machine, View: n.owner.View,
		Proposer: proposer, Now: n.now, Agreement: n.agreement, Running: n.running, Logger: cfg.Logger,
	}
	n.health = &health.Monitor{
		Join: cfg.Join, Founders: cfg.Bootstrap, HasPolicyFile: cfg.Policy != nil,
		Replica: n.replica, Dir: n.dir, Group: n.group, Gossip: n.gossip, Belonging: n.belonging, Member: n.member, Router: n.router,
	}
	n.exit = &roster.Exit{Replica: n.replica, Group: n.group, Leases: n.leases, Release: n.member.Stop, Withdraw: n.health.Withdraw}
	n.replica.Health, n.health.HasLeft = n.health, n.exit.HasLeft
}

// assembleFeatures builds what answers the node's callers, and registers what answers its peers.
func (n *Node) assembleFeatures() {
	r := n.replica
	n.meter = meter.New(r.Policy)
	n.meter.Queues = n.owner.Queues
	n.census = meter.NewCensus(n.owner.Survey)
	n.upgrade = &upgrade.Tracker{View: r.View, Servers: n.group.Servers, Seen: n.gossip.Members}
	n.probes = &probe.Service{Replica: r, Upgrade: n.upgrade, Peers: n.peers}
	n.denials = n.newDenials()
	n.waits = wait.New(n.running, n.router)
	n.checks = &checks.Service{Waits: n.waits, Replica: r, Router: n.router, Meter: n.meter, Journal: n.denials.Journal, Upgrade: n.upgrade, Probes: &n.probes.Watcher, Observe: n.cfg.Observe}
	n.adaptive = &adaptive.Service{Replica: r, Owner: n.owner}
	n.audit = &audit.Service{Replica: r, Peers: n.peers, Reaches: n.mesh.Reaches}
	n.bans = &bans.Service{Replica: r, Router: n.router}
	n.export = &export.Service{Replica: r, Peers: n.peers, Reaches: n.mesh.Reaches}
	formerHomes := &formerhome.Service{Replica: r, Leases: n.leases, Peers: n.peers, Reaches: n.mesh.Reaches}
	n.router.TellFormerHome = formerHomes.Tell
	n.buckets = &buckets.Service{Replica: r, Router: n.router, Upgrade: n.upgrade}
	n.notify = &notify.Service{Replica: r, Receivers: n.cfg.Receivers, Peers: n.peers, Reaches: n.mesh.Reaches}
	n.overrides = &override.Service{Replica: r, Router: n.router, Peers: n.peers}
	n.rollout = &rollout.Service{Replica: r, Upgrade: n.upgrade, Peers: n.mesh}
	n.roster = &roster.Service{Replica: r, Group: n.group, Reaches: n.mesh.Reaches, Doomed: n.doomed}
	n.snapshots = &snapshot.Service{Replica: r, Owner: n.owner, Upgrade: n.upgrade, Peers: n.peers, Heartbeats: n.mesh}
	n.tokens = &tokens.Service{Replica: r, Upgrade: n.upgrade, Peers: n.peers}
	n.regions = &regions.Syncer{
		Replica: r, Log: n.group, Peers: n.peers, Reaches: n.mesh.Reaches, Seen: n.gossip.Members, RemoveAfter: n.cfg.RemoveAfter,
	}

	n.calls = rpc.Server{}
	r.Register(n.calls)
	n.audit.Register(n.calls)
	n.export.Register(n.calls)
	formerHomes.Register(n.calls)
	n.denials.Register(n.calls)
	n.meter.Register(n.calls)
	n.notify.Register(n.calls)
	n.overrides.Register(n.calls)
	n.probes.Register(n.calls)
	n.regions.Register(n.calls)
	n.snapshots.Register(n.calls)
	n.tokens.Register(n.calls)
}
