package peer

import (
	"context"
	"log/slog"
	"maps"
	"net"
	"sync"
	"sync/atomic"
	"time"

	"github.com/varco-limiter/varco/bucket"
	"github.com/varco-limiter/varco/consensus/state"
	"github.com/varco-limiter/varco/node/internal/clock"
	"github.com/varco-limiter/varco/node/internal/op"
	"github.com/varco-limiter/varco/node/secret"
	"github.com/varco-limiter/varco/ring"
)

// Owners is who owns each partition.
type Owners = [bucket.Partitions]state.Ownership

// Routes is a region's owners, as one of its nodes knows them.
type Routes struct {
	Region  string `json:"region"`
	Cluster string `json:"cluster"`
	Owners  Owners `json:"owners"`
}

// Pulse is what a node says of itself in each heartbeat.
type Pulse struct {
	Wall     bucket.Instant
	Revision state.RevisionNumber
	InTerm   bool
}

// Handler is the node behind a Mesh.
type Handler interface {
	// Do carries out a peer's op, and reports whether its response is ready. If
	// not, it tells the op's sink later.
	Do(x *op.Op, now clock.Reading) bool
	Pulse(now clock.Reading) Pulse
	// Hear takes the owners as a peer knows them.
	Hear(*Routes)
	// Raft takes over a connection.
	Raft(net.Conn)
	// Banned is told that a peer knows this node to have left the region.
	Banned(*state.Ban)
}

// Belonging is which of the clusters with its region's name a node is part of.
type Belonging interface {
	// Cluster returns that cluster's ID, or nothing while the node has none.
	Cluster() string
	// Admits reports whether a node with this region's name may connect.
	Admits(from state.MemberID, cluster string, forRaft bool) bool
	// Missed is told that a node with this region's name looked for another at this address.
	Missed(cluster string)
}

// Config is what a Mesh needs of its node.
type Config struct {
	Self    state.Process
	Region  string
	Network ring.Network
	// Secret is nil in a region without one.
	Secret *secret.Keeper
	// Timeout is the silence that makes a peer unreachable.
	Timeout   time.Duration
	Now       clock.Source
	View      func() *state.View
	Belonging Belonging
	// Address returns where a member listens, or nothing.
	Address func(state.MemberID) string
	Handler Handler
	Logger  *slog.Logger
}

// Mesh is a node's connections to and from its peers.
type Mesh struct {
	Config
	ctx    context.Context
	cancel context.CancelFunc
	tasks  sync.WaitGroup
	// links is replaced whole, under mu.
	links atomic.Pointer[map[state.MemberID]*Link]

	mu       sync.Mutex
	sessions map[*session]struct{}
	// routes is the last frame of owners that was announced.
	routes []byte
}

// NewMesh returns a mesh with no peers.
func NewMesh(cfg Config) *Mesh {
	m := &Mesh{Config: cfg, sessions: map[*session]struct{}{}}
	m.ctx, m.cancel = context.WithCancel(context.Background())
	m.links.Store(&map[state.MemberID]*Link{})
	return m
}

// Link returns the stream to a member, or nil if it is not a peer.
func (m *Mesh) Link(to state.MemberID) *Link { return (*m.links.Load())[to] }

// Reaches reports whether a member is this node, or has a working stream from it.
func (m *Mesh) Reaches(id state.MemberID) bool { return id == m.Self.ID || m.Link(id).Up() }

// Revision returns the policy in a member's last heartbeat, and whether it sent one lately.
func (m *Mesh) Revision(of state.MemberID) (state.RevisionNumber, bool) {
	heard := m.Link(of).Heard(m.Now().Mono)
	if heard == nil {
		return 0, false
	}
	return heard.Revision, true
}

// Call sends an op to a member and waits for its outcome. If ctx ends first, the op is no longer
// the caller's.
func (m *Mesh) Call(ctx context.Context, to state.MemberID, x *op.Op) error {
	link, done := m.Link(to), make(op.Signal, 1)
	x.Sink = done
	if awaited := link.Send(x); !awaited {
		return nil
	}
	link.Flush()
	return done.Wait(ctx)
}

// CalledBy reports whether a member has a stream to this one.
func (m *Mesh) CalledBy(id state.MemberID) bool {
	m.mu.Lock()
	defer m.mu.Unlock()
	for s := range m.sessions {
		if s.from.From.ID == id {
			return true
		}
	}
	return false
}

// SetPeers keeps a stream open to each of these members, and to no other.
func (m *Mesh) SetPeers(peers map[state.MemberID]bool) {
	m.mu.Lock()
	defer m.mu.Unlock()
	links := maps.Clone(*m.links.Load())
	for id, l := range links {
		if !peers[id] {
			l.cancel()
			delete(links, id)
		}
	}
	for id := range peers {
		if links[id] == nil && id != m.Self.ID && m.ctx.Err() == nil {
			ctx, cancel := context.WithCancel(m.ctx)
			l := &Link{mesh: m, to: id, cancel: cancel, nudge: make(chan struct{}, 1)}
			links[id] = l
			m.tasks.Go(func() { l.run(ctx) })
		}
	}
	m.links.Store(&links)
}

// Announce tells the peers who owns what, now and whenever one connects. So a node
// whose own replica lags, or is cut off from the leader, still finds the owners.
func (m *Mesh) Announce(owners *Owners) {
	m.mu.Lock()
	defer m.mu.Unlock()
	m.routes = jsonFrame(frameRoutes, &Routes{Region: m.Region, Cluster: m.View().Cluster, Owners: *owners})
	for s := range m.sessions {
		s.put(m.routes)
	}
}

// Close breaks every stream. Ops in flight end as op.Unknown.
func (m *Mesh) Close() {
	m.mu.Lock()
	m.cancel()
	m.mu.Unlock()
	m.tasks.Wait()
}
