package kafka

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"maps"
	"slices"
	"sync/atomic"
	"time"

	"github.com/cenkalti/backoff/v7"
	"github.com/twmb/franz-go/pkg/kgo"
	"golang.org/x/time/rate"

	"github.com/varco-limiter/varco/api/internal/fromjson"
	"github.com/varco-limiter/varco/api/varcov1"
	"github.com/varco-limiter/varco/bucket"
	"github.com/varco-limiter/varco/node"
)

// A message may be delivered any number of times, at any time, and counts once because its
// bucket remembers its ID. A grant that expires is remembered until then, and refused
// afterwards. Any other is remembered for at least bucket.SpentCreditKept after it was applied,
// which was at most maxEarly before its timestamp. So it is safe until it is maxAge old, and so
// is a copy that was stamped up to a day later.
const (
	maxEarly = bucket.Day
	maxAge   = bucket.SpentCreditKept - maxEarly - bucket.Day
)

const (
	// maxTopUpBytes has room for several attributes of the largest size.
	maxTopUpBytes = 64 << 10
	grantTimeout  = 10 * time.Second
	// The pause between attempts at a grant doubles.
	firstPause, longestPause = 50 * time.Millisecond, 2 * time.Second
	// A topic full of something else must not fill the log.
	skipsLoggedAtOnce, skipsLoggedEachSecond = 1000, 1
)

// An outcome is what became of a message.
type outcome uint8

const (
	applied  outcome = iota
	repeated         // its bucket has had that ID
	invalid
	expired // it has run out, or is too old to tell from a repeat
	outcomes
)

func (o outcome) String() string { return [...]string{"applied", "repeated", "invalid", "expired"}[o] }

// A granter turns messages into grants.
type granter struct {
	node   Node
	enrich func([]bucket.Attribute) []bucket.Attribute
	log    *slog.Logger

	counts [outcomes]atomic.Uint64
	// waiting is how many top-ups are between attempts.
	waiting  atomic.Int64
	logged   *rate.Limiter
	unlogged atomic.Uint64
	delays   failureLog
}

func newGranter(log *slog.Logger) granter {
	return granter{
		log: log, logged: rate.NewLimiter(skipsLoggedEachSecond, skipsLoggedAtOnce),
		delays: failureLog{log: log, began: "a top-up cannot be granted yet, and holds up those behind it", over: "granting top-ups again"},
	}
}

// settle applies a message or skips it for good. It is false if ctx ended first.
func (g *granter) settle(ctx context.Context, m *kgo.Record) bool {
	if len(m.Value) > maxTopUpBytes {
		g.skip(m, nil, invalid, fmt.Errorf("it has %d bytes; the most is %d", len(m.Value), maxTopUpBytes))
		return true
	}
	topUp := new(varcov1.GrantRequest)
	if err := fromjson.Message(m.Value, topUp); err != nil {
		g.skip(m, topUp, invalid, err)
		return true
	}
	pauses := backoff.ExponentialBackOff{InitialInterval: firstPause, Multiplier: 2, MaxInterval: longestPause}
	for attempt := 1; ctx.Err() == nil; attempt++ {
		if o, err := timely(topUp, m.Timestamp, g.node.Now()); err != nil {
			g.skip(m, topUp, o, err)
			return true
		}
		err := g.grant(ctx, m, topUp)
		if _, final := errors.AsType[*bucket.InputError](err); final {
			g.skip(m, topUp, invalid, err)
			return true
		}
		if err == nil {
			if g.waiting.Load() == 0 {
				g.delays.note(nil)
			}
			return true
		}
		// Any other failure is the region's, and will pass. A handover causes a few, so only a
		// failure that outlasts the shorter pauses is logged.
		pause := pauses.NextBackOff()
		if pause == longestPause {
			g.delays.note(err)
		}
		if attempt == 1 {
			g.waiting.Add(1)
			defer g.waiting.Add(-1)
		}
		sleep(ctx, pause)
	}
	return false
}

// timely refuses a top-up that could count twice, or for nothing.
func timely(topUp *varcov1.GrantRequest, stamped, now time.Time) (outcome, error) {
	switch expires := topUp.ExpiresAt; {
	case expires != nil && !expires.AsTime().After(now):
		return expired, fmt.Errorf("it expired at %s", expires.AsTime().Format(time.RFC3339))
	case expires != nil:
	case stamped.Sub(now) > maxEarly:
		return invalid, fmt.Errorf("its timestamp, %s, is in the future: set the producer's clock", stamped.UTC().Format(time.RFC3339))
	case now.Sub(stamped) >= maxAge:
		return expired, fmt.Errorf("its timestamp, %s, is %d days old or more, so it may have been granted and spent: if it was not, send it again",
			stamped.UTC().Format(time.RFC3339), maxAge/bucket.Day)
	}
	return applied, nil
}

func (g *granter) grant(ctx context.Context, m *kgo.Record, topUp *varcov1.GrantRequest) error {
	var attributes []bucket.Attribute
	for _, name := range slices.Sorted(maps.Keys(topUp.Attributes)) {
		attributes = append(attributes, bucket.Attribute{Name: name, Value: topUp.Attributes[name]})
	}
	if g.enrich != nil {
		attributes = g.enrich(attributes)
	}
	grant := node.Grant{ID: topUp.Id, Units: bucket.Units(topUp.Units)}
	if topUp.ExpiresAt != nil {
		grant.Expires = topUp.ExpiresAt.AsTime()
	}
	ctx, cancel := context.WithTimeout(ctx, grantTimeout)
	defer cancel()
	ctx = node.WithActor(ctx, node.Actor{Name: "(Kafka top-up)", From: fmt.Sprintf("%s/%d@%d", m.Topic, m.Partition, m.Offset)})
	b, changed, err := g.node.Grant(ctx, topUp.Limit, attributes, grant)
	if err != nil {
		return err
	}
	o, level := repeated, slog.LevelDebug
	if changed {
		o, level = applied, slog.LevelInfo
	}
	g.log.Log(ctx, level, "top-up "+o.String(), "partition", m.Partition, "offset", m.Offset,
		"id", topUp.Id, "limit", b.Limit, "subject", b.Subject.String(), "units", topUp.Units)
	g.counts[o].Add(1)
	return nil
}

// skip says where the message is, and never what it holds: an attribute may be an API key.
func (g *granter) skip(m *kgo.Record, topUp *varcov1.GrantRequest, o outcome, why error) {
	defer g.counts[o].Add(1)
	if !g.logged.Allow() {
		g.unlogged.Add(1)
		return
	}
	details := []any{"partition", m.Partition, "offset", m.Offset, "id", fmt.Sprintf("%.*s", bucket.MaxNameBytes, topUp.GetId()), "error", why}
	n := g.unlogged.Swap(0)
	if n > 0 {
		details = append(details, "not_logged", n)
	}
	g.log.Warn("top-up skipped", details...)
}
