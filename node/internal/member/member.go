// Package member keeps a node a member of its region. It founds or joins the region,
// renews its term, claims the partitions that fall to it, and passes each new view on
// to the parts that act on it.
package member

import (
	"context"
	"log/slog"
	"sync"
	"sync/atomic"
	"time"

	"github.com/varco-limiter/varco/node/internal/replica"

	"github.com/varco-limiter/varco/consensus"
	"github.com/varco-limiter/varco/consensus/state"
	"github.com/varco-limiter/varco/node/internal/belong"
	"github.com/varco-limiter/varco/node/internal/clock"
	"github.com/varco-limiter/varco/node/internal/lease"
	"github.com/varco-limiter/varco/node/internal/owner"
	"github.com/varco-limiter/varco/node/internal/peer"
	"github.com/varco-limiter/varco/node/internal/route"
	"github.com/varco-limiter/varco/ring"
)

// tick is how often a member looks at what does not announce itself.
const tick = 25 * time.Millisecond

// Config is the parts of a node that a Member joins up.
type Config struct {
	Self    state.Process
	Contact state.Contact
	Region  string
	// Founders are the names that form the region once all have met. With none, the
	// node waits to be admitted.
	Founders []string
	// HoldUpgrade keeps the region's feature level from rising.
	HoldUpgrade bool

	Group     *consensus.Group
	Belonging *belong.Keeper
	Proposer  *replica.Proposer
	Gossip    *ring.Gossip
	Mesh      *peer.Mesh
	Owner     *owner.Owner
	Leases    *lease.Leases
	Routes    *route.Table
	Remote    *route.RemoteTables
	Now       clock.Source
	Agreement *clock.Agreement
	Logger    *slog.Logger
}

// Member is one node as a member of its region.
type Member struct {
	Config
	stopping atomic.Bool
	// surveyed says that the clock has been compared with the leader's.
	surveyed atomic.Bool
	// accepted is the last renewal that this node's own replica accepted.
	accepted atomic.Pointer[renewal]
	// refusal is why the log last refused a renewal, or empty.
	refusal atomic.Pointer[state.Refusal]
	claims  chan state.Claim

	mu sync.Mutex
	// sent has the latest renewals, by sequence. An older one has lapsed.
	sent [4 * state.Term / renewEvery]*renewal
}

// New returns a member that has yet to run.
func New(cfg Config) *Member { return &Member{Config: cfg, claims: make(chan state.Claim)} }

// Run founds or joins the region, and stays in it until ctx ends.
func (m *Member) Run(ctx context.Context) {
	var tasks sync.WaitGroup
	tasks.Go(func() { m.Belonging.Run(ctx, m.Gossip, m.Joined) })
	tasks.Go(func() { m.found(ctx) })
	tasks.Go(func() { m.renew(ctx) })
	tasks.Go(func() { m.claim(ctx) })
	m.follow(ctx)
	tasks.Wait()
}

// Stop makes the member give its partitions away, and take no more.
func (m *Member) Stop() { m.stopping.Store(true) }

// Joined reports whether this process has ever had a renewal accepted. Its replica
// was current then.
func (m *Member) Joined() bool { return m.accepted.Load() != nil }

// InTouch reports whether the log has accepted a renewal that was sent within some
// time, so that the replica is no older than that.
func (m *Member) InTouch(within time.Duration) bool {
	r := m.accepted.Load()
	return r != nil && m.Now().Mono-r.sent.Mono < within
}

// Refusal returns why the log refused the last renewal, if it did.
func (m *Member) Refusal() state.Refusal {
	if r := m.refusal.Load(); r != nil {
		return *r
	}
	return ""
}
