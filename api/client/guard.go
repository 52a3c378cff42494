package client

import (
	"cmp"
	"context"
	"net"
	"net/netip"
	"slices"
	"time"

	"github.com/varco-limiter/varco/api/client/internal/link"
)

// defaultMaxDelay is forward-auth's too.
const defaultMaxDelay = 2 * time.Second

// incoming is an end user's request, as the policy's identify reads it.
type incoming struct {
	// peer has no port, so that a caller's connections share one block.
	peer, method, path, host string
	// header returns the lines of a header, by its name in lower case.
	header func(name string) []string
}

// peerOf takes a connection without an IP address, such as a Unix socket's, for one
// from this machine. With no ip at all it would meet no limit that counts by ip.
func peerOf(addr string) string {
	host, _, err := net.SplitHostPort(addr)
	if err != nil {
		host = addr
	}
	if _, err := netip.ParseAddr(host); err != nil {
		return "127.0.0.1"
	}
	return host
}

// encode gives an Incoming with only the named headers: a cookie that the policy
// does not read never leaves the process.
func (in *incoming) encode(names []string) []byte {
	b := link.AppendField(make([]byte, 0, 256), 1, in.peer)
	b = link.AppendField(b, 2, in.method)
	b = link.AppendField(b, 3, in.path)
	b = link.AppendField(b, 4, in.host)
	for _, name := range names {
		for _, value := range in.header(name) {
			b = link.AppendPair(b, 5, name, value)
		}
	}
	return b
}

// guard is what the middleware and the interceptors share.
type guard struct {
	client         *Client
	maxDelay, hold time.Duration
}

func newGuard(c *Client, maxDelay, hold time.Duration) guard {
	return guard{client: c, maxDelay: cmp.Or(maxDelay, defaultMaxDelay), hold: hold}
}

func (g guard) decide(ctx context.Context, r Request, in *incoming) (Decision, error) {
	names, err := g.client.pool.IdentifyHeaders(ctx)
	if err != nil {
		return g.client.fallBack(err)
	}
	r.incoming = in.encode(names)
	if g.hold > 0 {
		// A caller that hangs up must not leave a slot held that nobody will settle.
		return g.client.Reserve(context.WithoutCancel(ctx), r, g.hold)
	}
	return g.client.Check(ctx, r)
}

// admit waits out an allowed request's delay and calls serve, unless ctx ends first.
func (g guard) admit(ctx context.Context, d Decision, serve func(context.Context)) error {
	if d.Reservation != "" {
		// If this fails, the hold runs out by itself.
		defer func() { _, _ = g.client.Settle(context.WithoutCancel(ctx), d.Reservation) }()
	}
	if delay := min(d.Delay, g.maxDelay); delay > 0 {
		select {
		case <-time.After(delay):
		case <-ctx.Done():
			return ctx.Err()
		}
	}
	serve(context.WithValue(ctx, decisionKey{}, &d))
	return nil
}

type decisionKey struct{}

// FromContext returns the decision that let a request through the middleware or an
// interceptor. A handler can Settle its Reservation with what was really used.
func FromContext(ctx context.Context) (Decision, bool) {
	if d, ok := ctx.Value(decisionKey{}).(*Decision); ok {
		return *d, true
	}
	return Decision{}, false
}

// violated returns the limits that denied, and that the end user may hear of.
func (d *Decision) violated() []Limit {
	return slices.DeleteFunc(slices.Clone(d.Limits), func(l Limit) bool { return l.Allowed || l.Hidden || l.Shadow })
}
