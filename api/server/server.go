// Package server puts a node's public API, HTTP and gRPC, on the network.
package server

import (
	"context"
	"crypto/tls"
	"errors"
	"fmt"
	"log/slog"
	"net"
	"net/netip"
	"sync"
	"sync/atomic"
	"syscall"

	"github.com/prometheus/client_golang/prometheus"
	"go.opentelemetry.io/otel/trace"

	"github.com/varco-limiter/varco/api/internal/access"
	"github.com/varco-limiter/varco/api/internal/admin"
	"github.com/varco-limiter/varco/api/internal/call"
	"github.com/varco-limiter/varco/api/internal/console"
	"github.com/varco-limiter/varco/api/internal/grpcapi"
	"github.com/varco-limiter/varco/api/internal/httpapi"
	"github.com/varco-limiter/varco/api/internal/identify"
	"github.com/varco-limiter/varco/api/internal/listen"
	"github.com/varco-limiter/varco/api/internal/metrics"
	"github.com/varco-limiter/varco/api/internal/starting"
	"github.com/varco-limiter/varco/bucket"
	"github.com/varco-limiter/varco/node"
	"github.com/varco-limiter/varco/ring"
)

// Ports are the two listening sockets. They are bound before the node starts, so
// that a port in use leaves the region and the data directory untouched.
type Ports struct {
	http, grpc *net.TCPListener
	starting   *starting.Server // nil without AnswerWhileStarting
}

// Listen binds both ports. Port 0 picks a free one.
func Listen(bind netip.Addr, httpPort, grpcPort uint16) (*Ports, error) {
	http, err := bindPort("HTTP", netip.AddrPortFrom(bind, httpPort))
	if err != nil {
		return nil, err
	}
	grpc, err := bindPort("gRPC", netip.AddrPortFrom(bind, grpcPort))
	if err != nil {
		http.Close()
		return nil, err
	}
	return &Ports{http: http, grpc: grpc}, nil
}

func bindPort(name string, addr netip.AddrPort) (*net.TCPListener, error) {
	network := "tcp"
	if addr.Addr().Is4() {
		network = "tcp4" // or 0.0.0.0 would mean every IPv6 address too
	}
	l, err := net.ListenTCP(network, net.TCPAddrFromAddrPort(addr))
	switch errno, _ := errors.AsType[syscall.Errno](err); {
	case errno == syscall.EADDRINUSE:
		return nil, fmt.Errorf("the %s port, %s, is in use: stop what listens there, or choose another port", name, addr)
	case err != nil:
		return nil, fmt.Errorf("cannot open the %s port: %w", name, err)
	}
	return l, nil
}

// HTTP returns the HTTP API's address.
func (p *Ports) HTTP() string { return p.http.Addr().String() }

// GRPC returns the gRPC API's address.
func (p *Ports) GRPC() string { return p.grpc.Addr().String() }

// AnswerWhileStarting has the ports say that the node is alive and not ready, until Start or Close:
// /healthz is 200, and every other request 503 or UNAVAILABLE. Secure is as Options.TLS.
func (p *Ports) AnswerWhileStarting(secure *tls.Config) (err error) {
	p.starting, err = starting.Serve(p.http, p.grpc, secure)
	return err
}

// Close frees ports that were never given to Start.
func (p *Ports) Close() {
	if p.starting != nil {
		finish := p.starting.Stop()
		defer finish()
	}
	p.http.Close()
	p.grpc.Close()
}

// Options are what a server may do without.
type Options struct {
	// Enrich appends the attributes that follow from a request's own, such as the
	// country of its address. It is called for every check, concurrently.
	Enrich func([]bucket.Attribute) []bucket.Attribute
	Logger *slog.Logger
	// Tracer, if set, traces the calls whose callers trace them, and TraceRatio of those
	// that come from no trace. The node needs it too.
	Tracer     trace.Tracer
	TraceRatio float64

	// AdminTokens may do everything. With no token of either kind, a node on loopback
	// can be administered by the programs of its machine, and any other by nobody.
	AdminTokens []string
	// APITokens may check and refund. With none, anyone may check.
	APITokens []string
	// TLS, if set, is required on both ports.
	TLS *tls.Config

	// MaxInFlight is how many checks may be in flight before batches are refused. Single checks
	// have room up to twice that. Zero is DefaultMaxInFlight.
	MaxInFlight int
}

// Server is a node's API, running.
type Server struct {
	node       *node.Node
	identifier *identify.Identifier
	gate       *access.Gate
	http       *httpapi.Server
	grpc       *grpcapi.Server
	metrics    *prometheus.Registry
	refusals   atomic.Uint64 // by the gate
	withdrawn  atomic.Bool
	serving    sync.WaitGroup
}

// Start serves n on ports, which it takes over.
func Start(ports *Ports, n *node.Node, o Options) *Server {
	if o.Logger == nil {
		o.Logger = slog.New(slog.DiscardHandler)
	}
	s := &Server{node: n, identifier: identify.Start(n.Policy, o.Logger)}
	s.gate = s.newGate(ports, o)
	limiter := &call.Limiter{Node: n, Identifier: s.identifier, Enrich: o.Enrich, LimitsHeldBy: n.LimitsHeldBy, Tracing: call.NewTracing(o.Tracer, o.TraceRatio)}
	limiter.Load.Max = int64(o.MaxInFlight)
	overload := watchOverload(&limiter.Load, o.Logger)
	administration := &admin.Service{Node: n, Enrich: o.Enrich, Ready: s.ready, Problems: overload.problems, Log: o.Logger}
	s.http = httpapi.New(listen.Port{TCPListener: ports.http, Wrap: ring.Direct}, s.gate, limiter, administration, s.ready, o.Logger)
	s.metrics = metrics.New(n, s.ready)
	s.http.AddMonitoring(metrics.Handler(s.metrics))
	s.http.AddConsole(console.New(s.gate, administration))
	s.grpc = grpcapi.New(listen.Port{TCPListener: ports.grpc, Wrap: ring.Direct}, s.gate, limiter, administration, s.ready, o.Logger)
	s.grpc.AddEnvoy(n.Policy)
	s.countRefusals()
	overload.register(s.metrics)
	if ports.starting != nil {
		finish := ports.starting.Stop()
		s.serving.Go(finish)
	}
	for _, serve := range []func() error{s.http.Serve, s.grpc.Serve} {
		s.serving.Go(func() {
			if err := serve(); err != nil {
				o.Logger.Error("an API port has stopped", "error", err)
			}
		})
	}
	return s
}

// Metrics takes more metrics for /metrics to serve.
func (s *Server) Metrics() prometheus.Registerer { return s.metrics }

var errStopping = errors.New("this node is stopping")

func (s *Server) ready() error {
	if s.withdrawn.Load() {
		return errStopping
	}
	if err := s.node.Ready(); err != nil {
		return err
	}
	return s.identifier.Ready()
}

// Withdraw makes /readyz and gRPC health tell callers to go elsewhere. Checks are
// still answered.
func (s *Server) Withdraw() { s.withdrawn.Store(true) }

// Shutdown closes both ports, and lets the calls in flight finish until ctx ends.
// Checks that wait for their turns are told to go to another node. Call it once.
func (s *Server) Shutdown(ctx context.Context) {
	s.Withdraw()
	s.node.EndWaits()
	s.serving.Go(func() { s.http.Shutdown(ctx) })
	s.serving.Go(func() { s.grpc.Shutdown(ctx) })
	s.serving.Wait()
	s.identifier.Close()
}
