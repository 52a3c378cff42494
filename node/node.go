// Package node is one running member of a region.
//
// What it does not promise comes first. While an owner is out of reach, a limit with
// on_partition: lease may admit a 1/N share more for each member that is cut off, and
// one with allow admits everything. The loss of a node may cost each of its subjects
// one allowance. Otherwise a limit is never passed, and nothing is forgotten.
//
// A Node only builds, starts and stops the packages under internal, and passes each call on to one
// of them. docs/architecture.md says what each does.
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

	"github.com/varco-limiter/varco/node/internal/probe"

	"github.com/varco-limiter/varco/consensus"
	"github.com/varco-limiter/varco/consensus/state"
	"github.com/varco-limiter/varco/node/internal/adaptive"
	"github.com/varco-limiter/varco/node/internal/audit"
	"github.com/varco-limiter/varco/node/internal/bans"
	"github.com/varco-limiter/varco/node/internal/belong"
	"github.com/varco-limiter/varco/node/internal/buckets"
	"github.com/varco-limiter/varco/node/internal/checks"
	"github.com/varco-limiter/varco/node/internal/clock"
	"github.com/varco-limiter/varco/node/internal/export"
	"github.com/varco-limiter/varco/node/internal/health"
	"github.com/varco-limiter/varco/node/internal/journal"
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

	// The node's place in its cluster.
	dir       *consensus.Dir
	group     *consensus.Group
	belonging *belong.Keeper
	gossip    *ring.Gossip
	secret    *secret.Keeper // nil without one
	mesh      *peer.Mesh
	peers     rpc.Client
	calls     rpc.Server
	member    *member.Member
	replica   *replica.Replica
	health    *health.Monitor
	exit      *roster.Exit

	// The path of a check.
	checks *checks.Service
	waits  *wait.Service
	router *route.Router
	owner  *owner.Owner
	leases *lease.Leases
	meter  *meter.Meter
	census *meter.Census

	// The features.
	adaptive   *adaptive.Service
	audit      *audit.Service
	export     *export.Service
	buckets    *buckets.Service
	notify     *notify.Service
	denials    *journal.Service
	bans       *bans.Service
	overrides  *override.Service
	policyFile rollout.File
	probes     *probe.Service
	regions    *regions.Syncer
	rollout    *rollout.Service
	roster     *roster.Service
	snapshots  *snapshot.Service
	tokens     *tokens.Service
	upgrade    *upgrade.Tracker

	// running ends when the node closes, and tasks with it.
	running context.Context
	cancel  context.CancelFunc
	tasks   sync.WaitGroup
	closed  atomic.Bool
	// doomed ends, with the cause, when the node must stop.
	doomed context.Context
	doom   context.CancelCauseFunc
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
		n.secret, err = secret.Keep(*cfg.Secret)
		if err != nil {
			return nil, err
		}
		gossipKeys = cfg.Secret.GossipKeys()
	}

	if err := belong.CheckDir(cfg.DataDir); err != nil {
		return nil, err
	}
	// The directory comes first: a second start of the same node should be told that
	// it is locked, not that its port is in use.
	n.dir, err = consensus.OpenDir(cfg.DataDir, cfg.Region, cfg.Disk, cfg.Logger)
	if err != nil {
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
	n.running, n.cancel = context.WithCancel(context.Background())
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

func (n *Node) run(listener net.Listener) {
	n.health.Start(n.started)
	n.mesh.Serve(listener)
	n.group.Run()
	for _, task := range []func(context.Context){
		n.member.Run, n.health.Run, n.regions.Run, n.adaptive.Run, n.notify.Run, n.meter.Run, n.census.Run, n.denials.Journal.Run,
		n.owner.Commit, n.owner.Expire, n.leases.Guard, n.router.Relay,
		func(ctx context.Context) { n.owner.Sweeper().Run(ctx, n.agreement.Time, n.leases.Sweep) },
		func(ctx context.Context) { n.leases.Report(ctx, func() bool { return !n.Stale() }) },
		func(ctx context.Context) { n.policyFile.Run(ctx, n.rollout, n.dir) },
		func(ctx context.Context) { n.exit.Watch(ctx, n.doom) },
	} {
		n.tasks.Go(func() { task(n.running) })
	}
}

// PeerAddr returns where other nodes reach the peer port.
func (n *Node) PeerAddr() string { return n.contact.PeerAddr }

// GossipAddr returns what other nodes join.
func (n *Node) GossipAddr() string { return n.contact.GossipAddr }

// SetSecret replaces Config.Secret on a running node, as one step of a rotation. Call it
// from one goroutine.
func (n *Node) SetSecret(s secret.Secret) error {
	if n.secret == nil {
		return errors.New("a node that started without a secret cannot take one")
	}
	if err := n.secret.Replace(s); err != nil {
		return err
	}
	return n.gossip.SetKeys(s.GossipKeys())
}
