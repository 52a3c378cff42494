package grpcapi

import (
	"context"
	"slices"
	"sync/atomic"

	rls "github.com/envoyproxy/go-control-plane/envoy/service/ratelimit/v3"
	"google.golang.org/grpc"
	"google.golang.org/grpc/credentials"
	healthpb "google.golang.org/grpc/health/grpc_health_v1"
	"google.golang.org/grpc/metadata"

	"github.com/varco-limiter/varco/api/internal/access"
	"github.com/varco-limiter/varco/api/internal/render"
	"github.com/varco-limiter/varco/api/varcov1"
)

// needs classifies services. One that it does not name is for administrators.
var needs = map[string]access.Need{
	varcov1.Limiter_ServiceDesc.ServiceName:      access.Check,
	rls.RateLimitService_ServiceDesc.ServiceName: access.Check,
	healthpb.Health_ServiceDesc.ServiceName:      access.Nothing,
	"grpc.reflection.v1.ServerReflection":        access.Nothing,
	"grpc.reflection.v1alpha.ServerReflection":   access.Nothing,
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
	service, need := *description, needs[description.ServiceName]
	service.Methods, service.Streams = slices.Clone(service.Methods), slices.Clone(service.Streams)
	var calls, streams atomic.Int32
	for i, m := range service.Methods {
		service.Methods[i].Handler = g.unary(need, g.bounds.unary(&calls, m.Handler))
	}
	for i, m := range service.Streams {
		service.Streams[i].Handler = g.stream(need, g.bounds.stream(&streams, m.Handler))
	}
	g.Server.RegisterService(&service, implementation)
}

func (g *guarded) unary(need access.Need, next grpc.MethodHandler) grpc.MethodHandler {
	return func(srv any, ctx context.Context, receive func(any) error, intercept grpc.UnaryServerInterceptor) (any, error) {
		if err := g.admit(ctx, need); err != nil {
			return nil, render.Status(err)
		}
		if need == access.Administer {
			ctx = withCaller(ctx)
		}
		return next(srv, ctx, receive, intercept)
	}
}

func (g *guarded) stream(need access.Need, next grpc.StreamHandler) grpc.StreamHandler {
	return func(srv any, stream grpc.ServerStream) error {
		admitted := &admittedStream{ServerStream: stream, ctx: withCaller(stream.Context()), server: g, need: need, changes: g.gate.Changes()}
		if err := g.admit(admitted.ctx, need); err != nil {
			return render.Status(err)
		}
		return render.Status(next(srv, admitted))
	}
}

// admittedStream ends at its next message once its token has been withdrawn.
type admittedStream struct {
	grpc.ServerStream
	ctx     context.Context
	server  *guarded
	need    access.Need
	changes uint64
}

func (s *admittedStream) Context() context.Context { return s.ctx }

func (s *admittedStream) RecvMsg(request any) error {
	err := s.ServerStream.RecvMsg(request)
	if changes := s.server.gate.Changes(); err == nil && changes != s.changes {
		s.changes = changes
		return render.Status(s.server.admit(s.ctx, s.need))
	}
	return err
}

func (g *guarded) admit(ctx context.Context, need access.Need) error {
	if need == access.Check && g.gate.ChecksAreOpen() {
		return nil
	}
	// No Host: a browser speaks HTTP/2 only over TLS, and checks the name itself.
	c := access.Credentials{From: connOf(ctx).RemoteAddr(), Token: lastValue(ctx, "varco-token"), Page: lastValue(ctx, "origin") != ""}
	if c.Token == "" {
		c.Token = access.Bearer(lastValue(ctx, "authorization"))
	}
	return g.gate.Admit(need, c)
}

func lastValue(ctx context.Context, key string) string {
	if values := metadata.ValueFromIncomingContext(ctx, key); len(values) > 0 {
		return values[len(values)-1]
	}
	return ""
}

func withCaller(ctx context.Context) context.Context {
	c := connOf(ctx)
	caller := access.Caller{Addr: c.RemoteAddr()}
	if info, ok := c.AuthInfo.(credentials.TLSInfo); ok {
		caller.TLS = &info.State
	}
	return access.WithCaller(ctx, caller)
}
