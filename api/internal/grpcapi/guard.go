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
	"github.com/varco-limiter/varco/api/internal/catalog"
	"github.com/varco-limiter/varco/api/internal/render"
	"github.com/varco-limiter/varco/api/varcov1"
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
		if need.Administers() {
			ctx = withCaller(ctx, id)
		}
		return next(srv, ctx, receive, intercept)
	}
}

func (g *guarded) stream(need access.Need, next grpc.StreamHandler) grpc.StreamHandler {
	return func(srv any, stream grpc.ServerStream) error {
		changes := g.gate.Changes()
		id, err := g.identify(stream.Context(), need)
		if err != nil {
			return render.Status(err)
		}
		admitted := &admittedStream{ServerStream: stream, ctx: withCaller(stream.Context(), id), server: g, need: need, changes: changes}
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
	_, err := g.identify(ctx, need)
	return err
}

func (g *guarded) identify(ctx context.Context, need access.Need) (*access.Identity, error) {
	if need == access.Check && g.gate.ChecksAreOpen() {
		return g.gate.Identify(need, access.Credentials{})
	}
	// No Host: a browser speaks HTTP/2 only over TLS, and checks the name itself.
	c := access.Credentials{From: connOf(ctx).RemoteAddr(), Token: lastValue(ctx, "varco-token"), Page: lastValue(ctx, "origin") != ""}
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
