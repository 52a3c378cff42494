package grpcapi

import (
	"context"
	"slices"
	"time"

	rls "github.com/envoyproxy/go-control-plane/envoy/service/ratelimit/v3"
	"google.golang.org/grpc/codes"
	healthpb "google.golang.org/grpc/health/grpc_health_v1"
	"google.golang.org/grpc/status"

	"github.com/varco-limiter/varco/api/internal/catalog"
	"github.com/varco-limiter/varco/api/varcov1"
)

const watchInterval = 100 * time.Millisecond

var services = func() []string {
	// Health checks that were written for envoyproxy/ratelimit ask for its name.
	names := []string{"", varcov1.Limiter_ServiceDesc.ServiceName, rls.RateLimitService_ServiceDesc.ServiceName, "ratelimit"}
	for _, service := range catalog.Services {
		names = append(names, service.ServiceName)
	}
	return names
}()

// health is gRPC's health service. It asks for readiness on each call, and so always agrees with
// /readyz. The server in grpc/health must be told of each change, which a node does not announce,
// and its watches would hold up a graceful stop.
type health struct {
	healthpb.UnimplementedHealthServer
	ready    func() error
	stopping <-chan struct{}
}

func (h health) of(service string) *healthpb.HealthCheckResponse {
	state := healthpb.HealthCheckResponse_SERVING
	switch {
	case !slices.Contains(services, service):
		state = healthpb.HealthCheckResponse_SERVICE_UNKNOWN
	case h.ready() != nil:
		state = healthpb.HealthCheckResponse_NOT_SERVING
	}
	return &healthpb.HealthCheckResponse{Status: state}
}

func (h health) Check(_ context.Context, r *healthpb.HealthCheckRequest) (*healthpb.HealthCheckResponse, error) {
	if !slices.Contains(services, r.Service) {
		return nil, status.Error(codes.NotFound, "unknown service")
	}
	return h.of(r.Service), nil
}

func (h health) List(context.Context, *healthpb.HealthListRequest) (*healthpb.HealthListResponse, error) {
	all := map[string]*healthpb.HealthCheckResponse{}
	for _, service := range services {
		all[service] = h.of(service)
	}
	return &healthpb.HealthListResponse{Statuses: all}, nil
}

func (h health) Watch(r *healthpb.HealthCheckRequest, stream healthpb.Health_WatchServer) error {
	tick := time.NewTicker(watchInterval)
	defer tick.Stop()
	told, last := healthpb.HealthCheckResponse_UNKNOWN, false
	for {
		if now := h.of(r.Service); now.Status != told {
			if err := stream.Send(now); err != nil {
				return err
			}
			told = now.Status
		}
		if last {
			return errStopping
		}
		select {
		case <-tick.C:
		case <-h.stopping:
			last = true
		case <-stream.Context().Done():
			return status.FromContextError(stream.Context().Err()).Err()
		}
	}
}
