// Package grpcapi serves the gRPC API, with health and reflection.
package grpcapi

import (
	"context"
	"errors"
	"log/slog"
	"math"
	"time"

	"google.golang.org/grpc"
	"google.golang.org/grpc/credentials"
	"google.golang.org/grpc/credentials/insecure"
	healthpb "google.golang.org/grpc/health/grpc_health_v1"
	"google.golang.org/grpc/keepalive"
	"google.golang.org/grpc/reflection"

	"github.com/varco-limiter/varco/api/internal/access"
	"github.com/varco-limiter/varco/api/internal/call"
	"github.com/varco-limiter/varco/api/internal/catalog"
	"github.com/varco-limiter/varco/api/internal/listen"
	"github.com/varco-limiter/varco/api/internal/shed"
	"github.com/varco-limiter/varco/api/varcov1"
)

const (
	// Workers keep their grown stacks, where a goroutine for each call would not.
	workers = 64
	// Fixed windows spare the pings with which gRPC would estimate them.
	streamWindow     = 1 << 20
	connectionWindow = 4 << 20
	// Each connection keeps this for good. A longer frame is read past it.
	readBuffer     = 8 << 10
	maxHeaderBytes = 16 << 10
	// maxStreams is for one connection. Its waiters must not keep out the settlements that they wait for.
	maxStreams       = 4096 + shed.MaxWaiting
	handshakeTimeout = 10 * time.Second
	idleTimeout      = 5 * time.Minute // without any call
)

// Server is the gRPC API on one port.
type Server struct {
	grpc     *guarded
	listener *listen.Listener
	limiter  *call.Limiter
	stopping chan struct{}
}

// New returns a server for l. Ready says why the node should get no traffic.
func New(l listen.Port, gate *access.Gate, limiter *call.Limiter, admin varcov1.AdminServer, ready func() error, log *slog.Logger) *Server {
	transport := insecure.NewCredentials()
	if gate.TLS != nil {
		transport = credentials.NewTLS(gate.TLS)
	}
	listener := listen.New(l, listen.Room(), nil, log)
	calls := int32(max(maxCalls, min(limiter.Load.Limit(), math.MaxInt32/2))) + shed.MaxWaiting
	s := &Server{
		listener: listener,
		limiter:  limiter,
		stopping: make(chan struct{}),
		grpc: &guarded{gate: gate, bounds: bounds{calls, receiveTimeout}, Server: grpc.NewServer(
			grpc.Creds(counting{transport, listener}),
			grpc.ForceServerCodecV2(newCodec()),
			grpc.NumStreamWorkers(workers),
			grpc.StaticStreamWindowSize(streamWindow),
			grpc.StaticConnWindowSize(connectionWindow),
			grpc.ReadBufferSize(readBuffer),
			grpc.MaxRecvMsgSize(call.MaxMessageBytes),
			grpc.MaxHeaderListSize(maxHeaderBytes),
			grpc.MaxConcurrentStreams(maxStreams),
			grpc.ConnectionTimeout(handshakeTimeout),
			grpc.KeepaliveParams(keepalive.ServerParameters{Time: time.Minute, Timeout: 20 * time.Second, MaxConnectionIdle: idleTimeout}),
			grpc.KeepaliveEnforcementPolicy(keepalive.EnforcementPolicy{MinTime: time.Second, PermitWithoutStream: true}),
		)},
	}
	s.grpc.RegisterService(s.limiterService(), generated{limiter: limiter})
	for _, service := range catalog.ServedBy(admin) {
		s.grpc.RegisterService(strict(*service), admin)
	}
	healthpb.RegisterHealthServer(s.grpc, health{ready: ready, stopping: s.stopping})
	reflection.Register(s.grpc)
	return s
}

// Overloads counts what was refused or cut for want of room.
func (s *Server) Overloads() uint64 { return s.listener.Overloads.Load() }

// Serve answers calls until Shutdown.
func (s *Server) Serve() error {
	if err := s.grpc.Serve(s.listener); !errors.Is(err, grpc.ErrServerStopped) {
		return err
	}
	return nil
}

// Shutdown stops accepting, and lets the calls in flight finish until ctx ends.
func (s *Server) Shutdown(ctx context.Context) {
	close(s.stopping)
	// Cutting the connections cancels their calls, and ends a handshake that Stop
	// would wait for.
	defer context.AfterFunc(ctx, s.listener.CloseConnections)()
	s.grpc.GracefulStop()
}
