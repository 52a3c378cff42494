package node

import (
	"cmp"
	"errors"
	"fmt"
	"log/slog"
	"net/netip"
	"regexp"
	"slices"
	"time"

	"go.opentelemetry.io/otel/trace"

	"github.com/varco-limiter/varco/bucket"
	"github.com/varco-limiter/varco/bucket/warning"
	"github.com/varco-limiter/varco/consensus"
	"github.com/varco-limiter/varco/consensus/state"
	"github.com/varco-limiter/varco/node/internal/clock"
	"github.com/varco-limiter/varco/node/secret"
	"github.com/varco-limiter/varco/ring"
)

// The defaults of a Config.
const (
	DefaultRegion      = "default"
	DefaultPeerTimeout = 250 * time.Millisecond
	DefaultRemoveAfter = time.Hour
	DefaultMaxBuckets  = 10_000_000
)

// Config is what a node starts from.
type Config struct {
	// Name is unique in the region. A node with a new data directory and an old name
	// replaces the member that had it.
	Name   string
	Region string
	// Bind is where the peer and gossip ports listen. Advertise is where the others
	// reach them: it defaults to Bind, and is required if that is unspecified.
	Bind, Advertise netip.Addr
	// A port of 0 picks a free one.
	PeerPort, GossipPort uint16
	DataDir              string

	// Join lists gossip addresses, as HOST[:PORT]. Bootstrap names the region's
	// founders. With neither, the node is a region by itself.
	Join, Bootstrap []string
	// Policy is a policy file's content, or nil. It is applied if the region has no
	// policy, or if it differs from the one that this node was last given.
	Policy []byte

	// PeerTimeout is the silence after which an owner is out of reach. A check waits
	// 1.6 times that, at most, for an owner or a commit.
	PeerTimeout time.Duration
	// RemoveAfter is the silence after which a member is removed.
	RemoveAfter time.Duration
	// MaxBuckets is how many buckets the node keeps before new subjects share one.
	MaxBuckets int
	// HoldUpgrade keeps the region's feature level from rising while this node is a member,
	// so that any node can still go back to the version before.
	HoldUpgrade bool
	// Secret closes the cluster. It is required off loopback.
	Secret *secret.Secret
	Logger *slog.Logger
	// Observe, if set, is shown every check and reservation that this node answers, on the
	// caller's goroutine. It must not wait, nor keep anything of either but a Rule.
	Observe func(*bucket.Check, *bucket.Decision)
	// Receivers has the channels that this node can deliver warnings to. Give every node the same.
	Receivers map[warning.Channel]warning.Receiver
	// Tracer, if set, adds spans to the checks whose contexts have one, here and on their owners.
	Tracer trace.Tracer

	// These default to the machine's own. Fault runs replace them.
	Network ring.Network
	Clock   Clock
	Disk    Disk
}

// Clock is a wall clock and a monotonic one. It is never read under a lock.
type Clock interface {
	Now() (wall time.Time, elapsed time.Duration)
}

// Disk is told, under no lock, before each write to the data directory. It may delay
// the write, or fail it.
type Disk interface{ BeforeWrite() error }

var validName = regexp.MustCompile(`^[A-Za-z0-9][A-Za-z0-9._-]{0,62}$`)

// complete fills in the defaults, and refuses what would break the promise.
func (c *Config) complete() error {
	c.Region, c.PeerTimeout = cmp.Or(c.Region, DefaultRegion), cmp.Or(c.PeerTimeout, DefaultPeerTimeout)
	c.RemoveAfter, c.MaxBuckets = cmp.Or(c.RemoveAfter, DefaultRemoveAfter), cmp.Or(c.MaxBuckets, DefaultMaxBuckets)
	c.Bind = cmp.Or(c.Bind, netip.AddrFrom4([4]byte{127, 0, 0, 1}))
	c.Advertise = cmp.Or(c.Advertise, c.Bind)
	c.Logger = cmp.Or(c.Logger, slog.New(slog.DiscardHandler))
	if c.Network == nil {
		c.Network = ring.SystemNetwork{From: c.Bind}
	}
	if len(c.Join) == 0 && len(c.Bootstrap) == 0 {
		c.Bootstrap = []string{c.Name}
	}
	c.Bootstrap = slices.Compact(slices.Sorted(slices.Values(c.Bootstrap)))

	for _, name := range append([]string{c.Name, c.Region}, c.Bootstrap...) {
		if !validName.MatchString(name) {
			return fmt.Errorf("%q cannot name a node or a region: use up to 63 letters, digits, dots, dashes and underscores", name)
		}
	}
	switch {
	case c.DataDir == "":
		return errors.New("a node needs a data directory")
	case c.Advertise.IsUnspecified():
		return fmt.Errorf("other nodes cannot reach this one at %s: give the address to advertise", c.Advertise)
	case c.Secret == nil && (!c.Bind.IsLoopback() || !c.Advertise.IsLoopback()):
		return errors.New("off loopback a node needs the cluster's secret: make one with `varco keygen` and give it to every node with --secret-file")
	case len(c.Bootstrap) > consensus.MaxVoters:
		return fmt.Errorf("a region has at most %d founders, not %d: the other nodes just join", consensus.MaxVoters, len(c.Bootstrap))
	case c.PeerTimeout < 25*time.Millisecond || c.PeerTimeout > time.Second:
		return fmt.Errorf("a peer timeout of %s is not from 25ms to 1s: a check must be answered well within a term of %s", c.PeerTimeout, state.Term)
	case c.RemoveAfter < 2*state.Term:
		return fmt.Errorf("removing members after %s would not let their terms end first: the least is %s", c.RemoveAfter, 2*state.Term)
	case c.MaxBuckets < 0:
		return fmt.Errorf("a node cannot keep %d buckets", c.MaxBuckets)
	}
	return nil
}

// patience leaves a check, by default, a tenth of a second to be answered from a lease
// within half a second.
func (c *Config) patience() time.Duration { return c.PeerTimeout * 8 / 5 }

func (c *Config) clock() clock.Source {
	if c.Clock == nil {
		return clock.System()
	}
	return func() clock.Reading {
		wall, elapsed := c.Clock.Now()
		return clock.Reading{Wall: bucket.At(wall), Mono: elapsed}
	}
}
