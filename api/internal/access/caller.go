package access

import (
	"context"
	"crypto/tls"
	"fmt"
	"log/slog"
	"net"
	"time"

	"github.com/varco-limiter/varco/bucket/rights"
	"github.com/varco-limiter/varco/node"
)

// Identity is what a request's token makes of its sender. It never changes.
type Identity struct {
	// Name is a named token's. Any other is in brackets, which no token's name has: it says which
	// file had the token, or that there was none.
	Name   string
	Rights rights.Set
	Limits rights.Scope
	// Expires is zero for never.
	Expires time.Time

	// hash is a named token's.
	hash rights.Hash
	// confining is what Context returns for a confined token.
	confining context.Context
}

var (
	adminFile = &Identity{Name: "(admin token)", Rights: rights.All}
	apiFile   = &Identity{Name: "(API token)", Rights: rights.Check | rights.Refund}
	// local is a program on the machine of a node that has no token, and anyone is whoever
	// checks on a node that has no API token.
	local  = &Identity{Name: "(no token)", Rights: rights.All}
	anyone = &Identity{Name: "(no token)", Rights: rights.Check}
)

// Caller is who sent a request, as far as a node can tell.
type Caller struct {
	Identity
	Addr net.Addr
	// TLS is nil for plain text.
	TLS *tls.ConnectionState
}

type callerKey struct{}

// WithCaller returns a context that CallerOf finds c in, and whose changes the audit trail puts down to c.
func WithCaller(ctx context.Context, c Caller) context.Context {
	ctx = node.WithActor(ctx, node.Actor{Name: c.Name, From: c.From(), Certificate: c.Certificate()})
	return context.WithValue(ctx, callerKey{}, &c)
}

// CallerOf returns the sender of a request. Every call of administration has one.
func CallerOf(ctx context.Context) Caller {
	if c, ok := ctx.Value(callerKey{}).(*Caller); ok {
		return *c
	}
	return Caller{}
}

// Confinement returns the sender of a request if its token is confined, and else nil.
func Confinement(ctx context.Context) *Identity {
	if c, ok := ctx.Value(callerKey{}).(*Caller); ok && c.Confined() {
		return &c.Identity
	}
	return nil
}

// Context returns a background context in which Confinement finds id. It is for checks, which need
// to know no more of their sender, and so allocate nothing.
func (id *Identity) Context() context.Context {
	if id.confining == nil {
		return context.Background()
	}
	return id.confining
}

// IsNamed reports whether the token is a named one.
func (id Identity) IsNamed() bool { return id.hash != rights.Hash{} }

// Tokenless reports whether the sender needed no token.
func (id Identity) Tokenless() bool { return id.Name == local.Name }

// Confined reports whether the token was made for certain limits.
func (id Identity) Confined() bool { return id.Limits.Confined() }

// Covers reports whether the sender may know of a limit, and do to it what its rights allow.
// Given a pattern, such as payments.*, it reports whether that holds for every such name.
func (id Identity) Covers(limit string) bool { return id.Limits.Covers(limit) }

// Reach returns nil if the sender covers a limit, and else a *Refusal. Call it before looking
// the limit up: the refusal is then the same whether or not the limit exists.
func (id Identity) Reach(limit string) error {
	if id.Covers(limit) {
		return nil
	}
	return Forbid("the token %s is confined to the limits %s, and %.128q is outside them", id.Name, id.Limits, limit)
}

// Forbid returns a *Refusal of something that the sender's token does not allow.
func Forbid(format string, args ...any) error { return &Refusal{reason: fmt.Sprintf(format, args...)} }

// From is the sender's address, or "" if it has none.
func (c Caller) From() string {
	if c.Addr == nil {
		return ""
	}
	return c.Addr.String()
}

// Certificate is the subject of the sender's TLS certificate, or "" if it showed none.
func (c Caller) Certificate() string {
	if c.TLS == nil || len(c.TLS.PeerCertificates) == 0 {
		return ""
	}
	return c.TLS.PeerCertificates[0].Subject.String()
}

// LogAttrs describes the sender for the log.
func (c Caller) LogAttrs() []slog.Attr {
	attrs := []slog.Attr{slog.String("from", c.From())}
	if subject := c.Certificate(); subject != "" {
		attrs = append(attrs, slog.String("certificate", subject))
	}
	return append(attrs, slog.String("by", c.Name))
}
