package access

import (
	"context"
	"crypto/tls"
	"log/slog"
	"net"
)

// Caller is who sent a request, as far as a node can tell.
type Caller struct {
	Addr net.Addr
	// TLS is nil for plain text.
	TLS *tls.ConnectionState
}

type callerKey struct{}

// WithCaller returns a context that CallerOf finds c in.
func WithCaller(ctx context.Context, c Caller) context.Context {
	return context.WithValue(ctx, callerKey{}, c)
}

// CallerOf describes the sender of an admin request, for the log.
func CallerOf(ctx context.Context) (attrs []slog.Attr) {
	c, ok := ctx.Value(callerKey{}).(Caller)
	if ok {
		attrs = append(attrs, slog.String("from", c.Addr.String()))
	}
	if c.TLS != nil && len(c.TLS.PeerCertificates) > 0 {
		attrs = append(attrs, slog.String("certificate", c.TLS.PeerCertificates[0].Subject.String()))
	}
	return attrs
}
