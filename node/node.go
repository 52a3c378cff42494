// Package node is one running member of a region.
//
// What it does not promise comes first. While an owner is out of reach, a limit with
// on_partition: lease may admit a 1/N share more for each member that is cut off, and
// one with allow admits everything. The loss of a node may cost each of its subjects
// one allowance. Otherwise a limit is never passed, and nothing is forgotten.
//
// A Node only joins up the parts under internal: route takes a check to its owners,
// owner decides and commits, lease stands in for an owner, member keeps the node's
// place in the region, belong keeps it from other clusters of that name, abroad follows
// the other regions, peer carries what they say to each other, and meter counts.
package node

import (
	"context"
	"errors"
	"fmt"
	"net"
	"net/netip"
	"sync"
	"sync/atomic"
	"syscall"
	"time"

	"github.com/varco-limiter/varco/bucket"
	"github.com/varco-limiter/varco/bucket/policy"
	"github.com/varco-limiter/varco/consensus"
	"github.com/varco-limiter/varco/consensus/state"
	"github.com/varco-limiter/varco/node/internal/abroad"
	"github.com/varco-limiter/varco/node/internal/belong"
	"github.com/varco-limiter/varco/node/internal/clock"
	"github.com/varco-limiter/varco/node/internal/lease"
	"github.com/varco-limiter/varco/node/internal/member"
	"github.com/varco-limiter/varco/node/internal/meter"
	"github.com/varco-limiter/varco/node/internal/owner"
	"github.com/varco-limiter/varco/node/internal/peer"
	"github.com/varco-limiter/varco/node/internal/route"
	"github.com/varco-limiter/varco/node/secret"
	"github.com/varco-limiter/varco/ring"
)

// Node is one running member of a region. It is safe for concurrent use.
type Node struct {
	cfg       Config
	self      state.Process
	contact   state.Contact
	now       clock.Source
	started   clock.Reading
	agreement *clock.Agreement

	dir      *consensus.Dir
	group    *consensus.Group
	belongs  *belong.Keeper
	gossip   *ring.Gossip
	mesh     *peer.Mesh
	secret   *secret.Keeper // nil without one
	proposer *member.Proposer
	member   *member.Member
	owner    *owner.Owner
	leases   *lease.Leases
	router   *route.Router
	liaison  *abroad.Liaison
	meter    *meter.Meter
	census   *meter.Census

	// answering says that the node knows enough of its region to answer checks.
	answering atomic.Bool
	// answeringAt is since when, on the monotonic clock.
	answeringAt atomic.Int64
	wasReady    atomic.Bool
	stopping    atomic.Bool
	saving      atomic.Bool
	// ban is set once a peer knows this process to have left the region.
	ban atomic.Pointer[state.Ban]
	// offered has the policy file, until it has been dealt with.
	offered atomic.Pointer[policy.Policy]
	// overflowed is when an overflow bucket was last drawn on, on the monotonic clock.
	overflowed atomic.Int64

	ctx    context.Context
	cancel context.CancelFunc
	tasks  sync.WaitGroup
	// doomed ends, with the cause, when the node must stop.
	doomed context.Context
	doom   context.CancelCauseFunc
	closed atomic.Bool
}

// Start starts a node, and returns once it listens. It joins its region in the
// background: see Ready.
func Start(cfg Config) (_ *Node, err error) {
	if err := cfg.complete(); err != nil {
		return nil, err
	}
	n := &Node{cfg: cfg, now: cfg.clock()}
	if cfg.Policy != nil {
		if err := n.OfferPolicy(cfg.Policy); err != nil {
			return nil, err
		}
	}
	var gossipKeys [][]byte
	if cfg.Secret != nil {
		if n.secret, err = secret.Keep(*cfg.Secret); err != nil {
			return nil, err
		}
		gossipKeys = cfg.Secret.GossipKeys()
	}

	// The directory comes first: a second start of the same node should be told that
	// it is locked, not that its port is in use.
	if n.dir, err = consensus.OpenDir(cfg.DataDir, cfg.Region, cfg.Disk, cfg.Logger); err != nil {
		return nil, err
	}
	listener, err := n.listen()
	if err != nil {
		n.dir.Close()
		return nil, err
	}
	n.self, n.started = n.dir.Process(), n.now()
	n.agreement = clock.NewAgreement(n.started)
	n.now = n.agreement.Forward(n.now)
	n.ctx, n.cancel = context.WithCancel(context.Background())
	n.doomed, n.doom = context.WithCancelCause(context.Background())
	if err := n.assemble(gossipKeys); err != nil {
		n.cancel()
		listener.Close()
		n.dir.Close()
		return nil, err
	}
	n.run(listener)
	return n, nil
}

func (n *Node) listen() (net.Listener, error) {
	addr := netip.AddrPortFrom(n.cfg.Bind, n.cfg.PeerPort)
	listener, err := n.cfg.Network.Listen(addr.String())
	if errors.Is(err, syscall.EADDRINUSE) {
		return nil, fmt.Errorf("the peer port %s is in use: stop what holds it, or choose another with --peer-port", addr)
	}
	if err != nil {
		if failed, ok := errors.AsType[*net.OpError](err); ok {
			err = failed.Err
		}
		return nil, fmt.Errorf("cannot listen for peers on %s: %w", addr, err)
	}
	bound, err := netip.ParseAddrPort(listener.Addr().String())
	n.contact = state.Contact{Name: n.cfg.Name, PeerAddr: netip.AddrPortFrom(n.cfg.Advertise, bound.Port()).String()}
	return listener, err
}

// assemble builds the parts. Raft runs from its start, so its dials wait for the rest.
func (n *Node) assemble(gossipKeys [][]byte) (err error) {
	cfg, assembled := &n.cfg, make(chan struct{})
	n.group, err = consensus.Start(n.dir, consensus.Config{
		RemoveAfter: cfg.RemoveAfter, Fail: n.doom, Logger: cfg.Logger,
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
		KnowsTime: func() bool { return n.agreement.Confirmed() || n.now().Mono-n.started.Mono > 2*state.Term },
		Candidates: func() []consensus.Candidate {
			return member.Candidates(n.gossip.Members(), cfg.Region, n.view().Cluster)
		},
	})
	if err != nil {
		return err
	}
	n.belongs, err = belong.New(belong.Config{
		Self: n.self.ID, Name: cfg.Name, Region: cfg.Region, Founders: cfg.Bootstrap,
		Disk: n.dir, Group: n.group, Time: func() bucket.Instant { return n.agreement.Time(n.now()) }, Logger: cfg.Logger,
	})
	if err != nil {
		return errors.Join(err, n.group.Close())
	}
	machine := n.group.Machine()
	member.FollowTime(machine.View(), n.agreement, n.now)
	n.gossip, err = ring.Start(ring.Config{
		Self: member.Describe(n.self, n.contact, cfg.Region, cfg.HoldUpgrade, n.belongs),
		Bind: netip.AddrPortFrom(cfg.Bind, cfg.GossipPort), Advertise: cfg.Advertise,
		Join: cfg.Join, Known: n.knownAddresses, Keys: gossipKeys, Network: cfg.Network, Logger: cfg.Logger,
	})
	if err != nil {
		return errors.Join(err, n.group.Close())
	}
	n.contact.GossipAddr = n.gossip.Addr()

	n.mesh = peer.NewMesh(peer.Config{
		Self: n.self, Region: cfg.Region, Network: cfg.Network, Secret: n.secret, Timeout: cfg.PeerTimeout,
		Now: n.now, View: machine.View, Belonging: n.belongs, Handler: peers{n}, Logger: cfg.Logger,
		Address: func(id state.MemberID) string { return member.Address(n.gossip.Members(), machine.View(), id) },
	})
	n.proposer = &member.Proposer{Self: n.self.ID, Group: n.group, Mesh: n.mesh}
	n.owner = owner.New(owner.Config{
		Self: n.self, Machine: machine, Now: n.now, Propose: n.proposer.Propose,
		Patience: cfg.patience(), MaxBuckets: cfg.MaxBuckets,
	})
	n.leases = lease.New(lease.Config{
		Self: n.self, Machine: machine, View: n.owner.View, Now: n.now, Time: n.agreement.Time,
		Propose: n.proposer.Propose, Disk: n.dir, MaxBuckets: cfg.MaxBuckets,
	})
	n.router = route.New(route.Config{
		Self: n.self.ID, Table: route.NewTable(n.started.Mono), Owner: n.owner, Mesh: n.mesh, Leases: n.leases,
		Now: n.now, Patience: cfg.patience(), Tracer: cfg.Tracer,
	})
	n.meter, n.census = meter.New(n.Policy), meter.NewCensus(n.survey)
	n.member = member.New(member.Config{
		Self: n.self, Contact: n.contact, Region: cfg.Region, Founders: cfg.Bootstrap, HoldUpgrade: cfg.HoldUpgrade,
		Group: n.group, Belonging: n.belongs, Proposer: n.proposer, Gossip: n.gossip, Mesh: n.mesh, Owner: n.owner, Leases: n.leases,
		Routes: n.router.Table, Atlas: &n.router.Atlas, Now: n.now, Agreement: n.agreement, Logger: cfg.Logger,
	})
	n.liaison = &abroad.Liaison{Config: abroad.Config{
		Self: n.self.ID, Group: n.group, Gossip: n.gossip, Mesh: n.mesh, Now: n.now, Time: n.agreement.Time,
		Stale: n.Stale, RemoveAfter: cfg.RemoveAfter, Logger: cfg.Logger,
	}}
	close(assembled)
	return nil
}

func (n *Node) run(listener net.Listener) {
	v := n.view()
	n.answering.Store(v.Opened && !n.belongs.Yielded() && (v.Policies.Current != nil || n.cfg.Policy == nil))
	n.answeringAt.Store(int64(n.started.Mono))
	n.mesh.Serve(listener)
	n.group.Run()
	for _, task := range []func(context.Context){
		n.member.Run, n.owner.Commit, n.owner.Expire, n.leases.Guard, n.router.Relay, n.meter.Run, n.census.Run, n.sweep, n.watch, n.applyOffered,
		n.liaison.Run, n.adapt, func(ctx context.Context) { n.leases.Report(ctx, func() bool { return !n.Stale() }) },
	} {
		n.tasks.Go(func() { task(n.ctx) })
	}
}

// view is the one that this node decides under.
func (n *Node) view() *state.View { return n.owner.View() }

// knownAddresses lets a node find its region, and the others, again without a join list.
func (n *Node) knownAddresses() (addrs []string) {
	v := n.group.Machine().View()
	for _, m := range v.Members {
		if m.ID != n.self.ID {
			addrs = append(addrs, m.GossipAddr)
		}
	}
	for _, a := range v.Abroad {
		for _, p := range a.Peers {
			addrs = append(addrs, p.GossipAddr)
		}
	}
	return addrs
}

// PeerAddr returns where other nodes reach the peer port.
func (n *Node) PeerAddr() string { return n.contact.PeerAddr }

// GossipAddr returns what other nodes join.
func (n *Node) GossipAddr() string { return n.contact.GossipAddr }

// Done is closed when the node must stop. Err then says why.
func (n *Node) Done() <-chan struct{} { return n.doomed.Done() }

// Err returns ErrDrained, ErrRemoved, a fault that the node cannot go on after, or nil.
func (n *Node) Err() error { return context.Cause(n.doomed) }
