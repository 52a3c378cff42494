package ring

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"log"
	"log/slog"
	"net/netip"
	"sync"
	"time"

	"github.com/hashicorp/memberlist"
)

// DefaultPort is the gossip port of an address that names none.
const DefaultPort = 7430

const (
	// gossipEvery is how often news is passed on.
	gossipEvery = 100 * time.Millisecond
	// syncEvery is how often two members compare all they know, which bounds
	// how long lost news stays lost.
	syncEvery = 5 * time.Second
	// streamTimeout bounds a look-up, a dial, and the exchange that follows.
	streamTimeout = 2 * time.Second
	// spreadWait is long enough for news to go out once.
	spreadWait = gossipEvery * 3 / 2
)

// Config is what gossip starts from.
type Config struct {
	Self Member
	// Bind is for both TCP and UDP. Port 0 picks a free one.
	Bind netip.AddrPort
	// Advertise is where the others reach this node. It defaults to Bind's
	// address, and is required if that is unspecified.
	Advertise netip.Addr
	// Join lists where to look for members, as HOST[:PORT]. A host may be a DNS
	// name. Each is tried for ever, whenever it is not a member.
	Join []string
	// Known, if set, gives more gossip addresses to treat like Join. It is
	// called several times a second.
	Known func() []string
	// Keys have 32 bytes each, and all differ. The first encrypts gossip, and any
	// may decrypt it. With nil it is plain.
	Keys [][]byte
	// Network defaults to the system's.
	Network Network
	// Logger defaults to none.
	Logger *slog.Logger
}

// Gossip is one node's view of who is there.
type Gossip struct {
	list      *memberlist.Memberlist
	keyring   *memberlist.Keyring
	transport *transport
	roster    *roster
	log       *gossipLog
	joiner    *joiner
	tried     chan struct{}
	updated   chan struct{}

	cancel  context.CancelFunc
	tasks   sync.WaitGroup
	closing sync.Once
}

// Start opens the gossip port and begins to join. It does not wait for a join.
func Start(cfg Config) (*Gossip, error) {
	if err := cfg.Self.check(); err != nil {
		return nil, err
	}
	advertise := cmp.Or(cfg.Advertise, cfg.Bind.Addr()).Unmap()
	if !advertise.IsValid() || advertise.IsUnspecified() {
		return nil, errors.New("gossip needs the address at which the others reach this node: set --advertise")
	}
	listed := make([]target, len(cfg.Join))
	for i, text := range cfg.Join {
		var err error
		listed[i], err = parseTarget(text)
		if err != nil {
			return nil, err
		}
	}
	keyring, err := newKeyring(cfg.Keys)
	if err != nil {
		return nil, fmt.Errorf("cannot start gossip: %w", err)
	}
	if cfg.Network == nil {
		cfg.Network = SystemNetwork{From: cfg.Bind.Addr()}
	}
	transport, err := listen(cfg.Network, cfg.Bind, advertise)
	if err != nil {
		return nil, err
	}
	cfg.Self.GossipAddr = transport.advertised.String()
	g := &Gossip{
		keyring:   keyring,
		transport: transport,
		roster:    &roster{self: cfg.Self, byName: map[string]Member{}},
		log:       newGossipLog(cfg.Logger),
		tried:     make(chan struct{}),
		updated:   make(chan struct{}, 1),
	}
	g.list, err = memberlist.Create(g.settings(cfg))
	if err != nil {
		_ = transport.Shutdown()
		return nil, fmt.Errorf("cannot start gossip: %w", err)
	}
	g.joiner = &joiner{
		gossip: g, listed: listed, known: cfg.Known, started: time.Now(),
		running: map[string]bool{}, notBefore: map[string]time.Time{}, resolved: map[string][]netip.Addr{},
		indirect: map[string]bool{},
	}
	ctx, cancel := context.WithCancel(context.Background())
	g.cancel = cancel
	g.tasks.Go(func() { g.joiner.run(ctx) })
	g.tasks.Go(func() { g.announce(ctx) })
	return g, nil
}

func (g *Gossip) settings(cfg Config) *memberlist.Config {
	c := memberlist.DefaultLANConfig()
	c.Name = cfg.Self.gossipName()
	c.Transport, c.Delegate, c.Events = g.transport, g.roster, g.roster
	c.Logger = log.New(g.log, "", 0)
	c.Keyring = g.keyring
	c.GossipInterval, c.PushPullInterval, c.TCPTimeout = gossipEvery, syncEvery, streamTimeout
	c.AwarenessMaxMultiplier = 2 // so that a probe, which nothing can cancel, ends within 2 s
	c.EnableCompression = false  // it costs more than it saves on so few bytes
	return c
}

// announce passes this node's updates to memberlist. It has its own goroutine because UpdateNode blocks,
// and it repeats because memberlist drops an update that comes while it is refuting a rumour of this
// node's death.
func (g *Gossip) announce(ctx context.Context) {
	for {
		select {
		case <-g.updated:
		case <-ctx.Done():
			return
		}
		for ctx.Err() == nil && g.roster.updatePending() {
			_ = g.list.UpdateNode(spreadWait) // it goes on spreading after a timeout
		}
	}
}

// Addr returns the address at which the others reach this node's gossip.
func (g *Gossip) Addr() string { return g.transport.advertised.String() }

// Tried is closed once the first round of joins has ended, however it went.
func (g *Gossip) Tried() <-chan struct{} { return g.tried }

// Members returns those thought to be alive, this node included, in order of
// name. Of each ID it has only the newest incarnation.
func (g *Gossip) Members() []Member { return g.roster.members() }

// Update changes what this node says of itself, but for its ID and incarnation.
// It does not block.
func (g *Gossip) Update(self Member) {
	if err := g.roster.setSelf(self); err != nil {
		g.log.warn(&g.log.tooLong, "cannot gossip this node's description", "error", err)
		return
	}
	select {
	case g.updated <- struct{}{}:
	default:
	}
}

// Close tells the others that this node is leaving, and stops. A probe of a
// silent member may outlast it by up to two seconds.
func (g *Gossip) Close() { g.stop(true) }

// Kill stops without a word to the others, as a crash does.
func (g *Gossip) Kill() { g.stop(false) }

func (g *Gossip) stop(leave bool) {
	g.closing.Do(func() {
		g.cancel()
		if leave {
			_ = g.list.Leave(spreadWait) // those who miss it find out by probing
		}
		g.log.close()
		_ = g.list.Shutdown() // it never fails
		g.tasks.Wait()
	})
}
