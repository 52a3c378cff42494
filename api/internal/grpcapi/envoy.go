package grpcapi

import (
	"context"

	rls "github.com/envoyproxy/go-control-plane/envoy/service/ratelimit/v3"
	"google.golang.org/grpc"

	"github.com/varco-limiter/varco/api/internal/call"
	"github.com/varco-limiter/varco/api/internal/envoyapi"
	"github.com/varco-limiter/varco/api/internal/render"
	"github.com/varco-limiter/varco/bucket/policy"
)

// AddEnvoy adds Envoy's RateLimitService, which needs the policy in force. Call it
// before Serve.
func (s *Server) AddEnvoy(inForce func() *policy.Policy) {
	service := &envoyapi.Service{Limiter: s.limiter, Policy: inForce, AdmitRefund: s.grpc.admitRefund}
	description := rls.RateLimitService_ServiceDesc
	description.Methods = []grpc.MethodDesc{{
		MethodName: "ShouldRateLimit",
		Handler: func(_ any, ctx context.Context, receive func(any) error, _ grpc.UnaryServerInterceptor) (any, error) {
			c := call.New(call.Batch) // for the codec, which gives it the message's bytes
			defer c.Release()
			if err := receive(c); err != nil {
				return nil, err
			}
			response, err := service.ShouldRateLimit(ctx, c.In)
			return response, render.Status(err)
		},
	}}
	s.grpc.RegisterService(&description, nil)
}
