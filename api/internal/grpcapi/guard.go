package grpcapi

import (
	"context"
	"slices"

	rls "github.com/envoyproxy/go-control-plane/envoy/service/ratelimit/v3"
	"google.golang.org/grpc"
	"google.golang.org/grpc/credentials"
	healthpb "google.golang.org/grpc/health/grpc_health_v1"
	"google.golang.org/grpc/metadata"
	"google.golang.org/grpc/peer"

	"github.com/varco-limiter/varco/api/internal/access"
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

// guarded is a server that puts the gate before every method of every service.
//
// An interceptor would run only once a stranger's message had been read, and a tap
// that refuses a call leaves its deadline's timer behind.
type guarded struct {
	*grpc.Server
	gate *access.Gate
}

func (g *guarded) RegisterService(description *grpc.ServiceDesc, implementation any) {
	service, need := *description, needs[description.ServiceName]
	service.Methods, service.Streams = slices.Clone(service.Methods), slices.Clone(service.Streams)
	for i, m := range service.Methods {
		service.Methods[i].Handler = func(srv any, ctx context.Context, receive func(any) error, intercept grpc.UnaryServerInterceptor) (any, error) {
			if err := g.admit(ctx, need); err != nil {
				return nil, statusOf(err)
			}
			if need == access.Administer {
				ctx = withCaller(ctx)
			}
			return m.Handler(srv, ctx, receive, intercept)
		}
	}
	for i, m := range service.Streams {
		service.Streams[i].Handler = func(srv any, stream grpc.ServerStream) error {
			if err := g.admit(stream.Context(), need); err != nil {
				return statusOf(err)
			}
			if need == access.Administer {
				stream = callersStream{stream, withCaller(stream.Context())}
			}
			return statusOf(m.Handler(srv, stream))
		}
	}
	g.Server.RegisterService(&service, implementation)
}

func (g *guarded) admit(ctx context.Context, need access.Need) error {
	if need == access.Check && g.gate.ChecksAreOpen() {
		return nil
	}
	// No Host: a browser speaks HTTP/2 only over TLS, and checks the name itself.
	c := access.Credentials{Token: lastValue(ctx, "varco-token"), Page: lastValue(ctx, "origin") != ""}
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
	p, _ := peer.FromContext(ctx)
	caller := access.Caller{Addr: p.Addr}
	if info, ok := p.AuthInfo.(credentials.TLSInfo); ok {
		caller.TLS = &info.State
	}
	return access.WithCaller(ctx, caller)
}

type callersStream struct {
	grpc.ServerStream
	ctx context.Context
}

func (s callersStream) Context() context.Context { return s.ctx }
