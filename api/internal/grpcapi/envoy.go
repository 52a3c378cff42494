package grpcapi

import (
	"context"

	rls "github.com/envoyproxy/go-control-plane/envoy/service/ratelimit/v3"
	"google.golang.org/grpc"

	"github.com/varco-limiter/varco/api/internal/access"
	"github.com/varco-limiter/varco/api/internal/call"
	"github.com/varco-limiter/varco/api/internal/envoyapi"
	"github.com/varco-limiter/varco/api/internal/render"
	"github.com/varco-limiter/varco/bucket/policy"
)

// AddEnvoy adds Envoy's RateLimitService, which needs the policy in force. Call it
// before Serve.
func (s *Server) AddEnvoy(inForce func() *policy.Policy) {
	service := &envoyapi.Service{Limiter: s.limiter, Policy: inForce, RefusesRefund: func(ctx context.Context) bool {
		return s.grpc.admit(ctx, access.Refund) != nil
	}}
	handle := func(ctx context.Context, request any) (any, error) {
		response, err := service.ShouldRateLimit(ctx, request.(*call.Call).In)
		return response, render.Status(err)
	}
	description := rls.RateLimitService_ServiceDesc
	description.Methods = []grpc.MethodDesc{{
		MethodName: "ShouldRateLimit",
		Handler: func(srv any, ctx context.Context, receive func(any) error, intercept grpc.UnaryServerInterceptor) (any, error) {
			c := call.New(call.Batch) // for the codec, which gives it the message's bytes
			defer c.Release()
			if err := receive(c); err != nil {
				return nil, err
			}
			if intercept != nil {
				return intercept(ctx, c, &grpc.UnaryServerInfo{Server: srv, FullMethod: rls.RateLimitService_ShouldRateLimit_FullMethodName}, handle)
			}
			return handle(ctx, c)
		},
	}}
	s.grpc.RegisterService(&description, nil)
}
