// Package kafka joins a node to Kafka: top-ups come from one topic, and events go to another.
//
// Events are not promised: what the brokers do not take in time is counted and dropped.
// Top-ups are: each becomes a grant once, or is skipped for a reason that is logged. So are
// warnings, which wait in the region's own queue.
// Nothing here is ever waited for by a check, or by a node's start.
package kafka

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"regexp"
	"sync"
	"time"

	"github.com/varco-limiter/varco/bucket"
	"github.com/varco-limiter/varco/bucket/policy"
	"github.com/varco-limiter/varco/node"
)

// stopTimeout is how long a stop waits for the brokers.
const stopTimeout = time.Second

// Config says what a Bridge does. Its errors name the flags of `varco serve`.
type Config struct {
	Connection
	// A topic that is left empty is not used.
	TopUpsTopic, EventsTopic string
	// Group starts the name of the consumer group.
	Group string
	// Shown has the attributes whose values events may carry. Any other may be a secret.
	Shown []string
}

// Node is what a Bridge needs of a *node.Node.
type Node interface {
	Identity() node.Identity
	Now() time.Time
	Ready() error
	Stale() bool
	Policy() *policy.Policy
	Grant(ctx context.Context, limit string, attrs []bucket.Attribute, g node.Grant) (node.BucketInfo, bool, error)
}

// Bridge is one node's part in both directions.
type Bridge struct {
	// Either is nil without its topic.
	reader    *reader
	publisher *publisher

	stop    context.CancelFunc
	running sync.WaitGroup
}

var legalName = regexp.MustCompile(`^[a-zA-Z0-9._-]{1,249}$`)

// New checks cfg and reads its files. It talks to no broker.
func New(cfg Config, log *slog.Logger) (*Bridge, error) {
	switch {
	case cfg.TopUpsTopic == "" && cfg.EventsTopic == "":
		return nil, errors.New("--kafka-brokers has nothing to do: add --kafka-topups-topic, --kafka-events-topic or both")
	case cfg.TopUpsTopic == cfg.EventsTopic:
		return nil, errors.New("--kafka-topups-topic and --kafka-events-topic must differ, or events would be read as top-ups")
	}
	for flag, name := range map[string]string{"topups-topic": cfg.TopUpsTopic, "events-topic": cfg.EventsTopic, "group": cfg.Group} {
		if name != "" && !legalName.MatchString(name) {
			return nil, fmt.Errorf("--kafka-%s %q: a name has up to 249 letters, digits, dots, dashes and underscores", flag, name)
		}
	}
	dial, err := cfg.options(log)
	if err != nil {
		return nil, err
	}
	b := &Bridge{}
	if cfg.TopUpsTopic != "" {
		b.reader = newReader(cfg, dial, log.With("topic", cfg.TopUpsTopic))
	}
	if cfg.EventsTopic != "" {
		b.publisher = newPublisher(cfg, dial, log.With("topic", cfg.EventsTopic))
	}
	return b, nil
}

// Start works in the background until Stop. It must come before the first Observe. Enrich,
// if set, appends derived attributes to a top-up's.
func (b *Bridge) Start(n Node, enrich func([]bucket.Attribute) []bucket.Attribute) {
	ctx, stop := context.WithCancel(context.Background())
	b.stop = stop
	if r := b.reader; r != nil {
		r.node, r.enrich = n, enrich
		b.running.Go(func() { r.run(ctx) })
	}
	if p := b.publisher; p != nil {
		p.node = n
		b.running.Go(func() { p.run(ctx) })
		b.running.Go(func() { p.serveWarnings(ctx) })
	}
}

// Observe takes note of a decision. It waits for nothing, and keeps nothing of c or d.
func (b *Bridge) Observe(c *bucket.Check, d *bucket.Decision) {
	if b.publisher != nil {
		b.publisher.observe(c, d)
	}
}

// Stop sends the last events and leaves the consumer group, if the brokers answer promptly.
func (b *Bridge) Stop() {
	b.stop()
	b.running.Wait()
}

func sleep(ctx context.Context, d time.Duration) bool {
	select {
	case <-ctx.Done():
		return false
	case <-time.After(d):
		return true
	}
}
