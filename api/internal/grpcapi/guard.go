package grpcapi

import (
	"context"
	"slices"
	"sync/atomic"
	"time"

	rls "github.com/envoyproxy/go-control-plane/envoy/service/ratelimit/v3"
	"google.golang.org/grpc"
	"google.golang.org/grpc/credentials"
	healthpb "google.golang.org/grpc/health/grpc_health_v1"
	"google.golang.org/grpc/metadata"

	"github.com/varco-limiter/varco/api/internal/access"
	"github.com/varco-limiter/varco/api/internal/call"
	"github.com/varco-limiter/varco/api/internal/catalog"
	"github.com/varco-limiter/varco/api/internal/render"
	"github.com/varco-limiter/varco/api/varcov1"
	"github.com/varco-limiter/varco/bucket/rights"
)

// needs classifies the services that are not administration.
var needs = map[string]access.Need{
	varcov1.Limiter_ServiceDesc.ServiceName:      access.Check,
	rls.RateLimitService_ServiceDesc.ServiceName: access.Check,
	healthpb.Health_ServiceDesc.ServiceName:      access.Nothing,
	"grpc.reflection.v1.ServerReflection":        access.Nothing,
	"grpc.reflection.v1alpha.ServerReflection":   access.Nothing,
}

func needOf(service *grpc.ServiceDesc, method string) access.Need {
	if service.ServiceName == varcov1.Limiter_ServiceDesc.ServiceName && method == "Charge" {
		return access.Charge
	}
	if need, ok := needs[service.ServiceName]; ok {
		return need
	}
	return catalog.Find(service, method).Need()
}

// guarded is a server that puts the gate and the bounds before every method of every
// service.
//
// It wraps the handlers, because gRPC's own hooks do not fit. An interceptor runs only after an
// unauthenticated caller's message has been read, and a tap that refuses a call leaks its timer.
type guarded struct {
	*grpc.Server
	gate   *access.Gate
	bounds bounds
}

func (g *guarded) RegisterService(description *grpc.ServiceDesc, implementation any) {
	service := *description
	service.Methods, service.Streams = slices.Clone(service.Methods), slices.Clone(service.Streams)
	var calls, streams atomic.Int32
	for i, m := range service.Methods {
		service.Methods[i].Handler = g.unary(needOf(description, m.MethodName), g.bounds.unary(&calls, m.Handler))
	}
	for i, m := range service.Streams {
		service.Streams[i].Handler = g.stream(needOf(description, m.StreamName), g.bounds.stream(&streams, m.Handler))
	}
	g.Server.RegisterService(&service, implementation)
}

func (g *guarded) unary(need access.Need, next grpc.MethodHandler) grpc.MethodHandler {
	return func(srv any, ctx context.Context, receive func(any) error, intercept grpc.UnaryServerInterceptor) (any, error) {
		id, err := g.identify(ctx, need)
		if err != nil {
			return nil, render.Status(err)
		}
		if need.Administers() || id.Confined() {
			ctx = withCaller(ctx, id)
		}
		if need.Administers() && id.IsNamed() {
			receive = g.rechecking(id, receive)
		}
		return next(srv, ctx, receive, intercept)
	}
}

// rechecking is for a caller who opens a call, and sends its message only once the token is revoked.
func (g *guarded) rechecking(id *access.Identity, receive func(any) error) func(any) error {
	return func(request any) error {
		if err := receive(request); err != nil {
			return err
		}
		return g.gate.Recheck(id)
	}
}

func (g *guarded) stream(need access.Need, next grpc.StreamHandler) grpc.StreamHandler {
	return func(srv any, stream grpc.ServerStream) error {
		changes := g.gate.Changes()
		id, err := g.identify(stream.Context(), need)
		if err != nil {
			return render.Status(err)
		}
		admitted := &admittedStream{ServerStream: stream, ctx: withCaller(stream.Context(), id), server: g, need: need, id: id, changes: changes}
		if id.IsNamed() {
			return render.Status(admitted.whileGood(srv, next))
		}
		return render.Status(next(srv, admitted))
	}
}

// recheckEvery is how long a silent stream can outlast its named token.
const recheckEvery = 250 * time.Millisecond

// whileGood runs a handler, and ends its stream once its named token has expired or been revoked.
// Only the return to gRPC interrupts a handler that waits for a message, so the handler has a
// goroutine of its own, in which its next use of the stream then fails.
func (s *admittedStream) whileGood(srv any, handler grpc.StreamHandler) error {
	done := make(chan error, 1)
	go func() { done <- handler(srv, s) }()
	tick := time.NewTicker(recheckEvery)
	defer tick.Stop()
	for {
		select {
		case err := <-done:
			return err
		case <-tick.C:
			if err := s.server.gate.Recheck(s.id); err != nil {
				return err
			}
		}
	}
}

// admittedStream ends at its next message once its token has been withdrawn.
type admittedStream struct {
	grpc.ServerStream
	ctx     context.Context
	server  *guarded
	need    access.Need
	id      *access.Identity
	changes uint64
}

func (s *admittedStream) Context() context.Context { return s.ctx }

func (s *admittedStream) RecvMsg(request any) error {
	if err := s.ServerStream.RecvMsg(request); err != nil {
		return err
	}
	if changes := s.server.gate.Changes(); changes != s.changes {
		s.changes = changes
		return render.Status(s.server.admit(s.ctx, s.need))
	}
	return render.Status(s.server.gate.Recheck(s.id))
}

// admitAmounts admits a charge for what it turns out to do. It returns the context to decide any call in.
func (g *guarded) admitAmounts(ctx context.Context, c *call.Call) (context.Context, error) {
	if c.Op == call.Charge && c.Spends() {
		if err := g.admit(ctx, access.Check); err != nil {
			return ctx, err
		}
	}
	if c.Refunds() {
		return g.admitRefund(ctx)
	}
	return ctx, nil
}

// admitRefund returns a context that has the sender, for the audit trail.
func (g *guarded) admitRefund(ctx context.Context) (context.Context, error) {
	id, err := g.identify(ctx, access.Refund)
	if err != nil {
		return ctx, err
	}
	return withCaller(ctx, id), nil
}

func (g *guarded) admit(ctx context.Context, need access.Need) error {
	_, err := g.identify(ctx, need)
	return err
}

func (g *guarded) identify(ctx context.Context, need access.Need) (*access.Identity, error) {
	if need.Any.Has(rights.Check) && g.gate.ChecksAreOpen() && !g.gate.HasNamedTokens() {
		return g.gate.Identify(need, access.Credentials{})
	}
	// No Host: a browser speaks HTTP/2 only over TLS, and checks the name itself.
	c := access.Credentials{From: connOf(ctx).RemoteAddr(), Token: lastValue(ctx, "varco-token")}
	c.Page = !need.Any.Has(rights.Check) && lastValue(ctx, "origin") != ""
	if c.Token == "" {
		c.Token = access.Bearer(lastValue(ctx, "authorization"))
	}
	return g.gate.Identify(need, c)
}

func lastValue(ctx context.Context, key string) string {
	if values := metadata.ValueFromIncomingContext(ctx, key); len(values) > 0 {
		return values[len(values)-1]
	}
	return ""
}

func withCaller(ctx context.Context, id *access.Identity) context.Context {
	c := connOf(ctx)
	caller := access.Caller{Identity: *id, Addr: c.RemoteAddr()}
	if info, ok := c.AuthInfo.(credentials.TLSInfo); ok {
		caller.TLS = &info.State
	}
	return access.WithCaller(ctx, caller)
}
