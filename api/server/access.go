package server

import (
	"net"
	"time"

	"github.com/prometheus/client_golang/prometheus"
	"golang.org/x/time/rate"

	"github.com/varco-limiter/varco/api/internal/access"
)

func (s *Server) newGate(ports *Ports, o Options) *access.Gate {
	gate := &access.Gate{Loopback: ports.http.Addr().(*net.TCPAddr).IP.IsLoopback(), TLS: o.TLS, Directory: s.node}
	warnings := rate.Sometimes{Interval: time.Minute}
	gate.Refused = func(from net.Addr, cause error) {
		s.refusals.Add(1)
		warnings.Do(func() { o.Logger.Warn("refusing requests", "from", from.String(), "cause", cause) })
	}
	gate.SetAdminTokens(o.AdminTokens)
	gate.SetAPITokens(o.APITokens)
	return gate
}

func (s *Server) countRefusals() {
	for cause, count := range map[string]func() uint64{
		"access":   s.refusals.Load,
		"overload": func() uint64 { return s.http.Overloads() + s.grpc.Overloads() },
	} {
		s.Metrics().MustRegister(prometheus.NewCounterFunc(prometheus.CounterOpts{
			Name: "varco_refusals_total", ConstLabels: prometheus.Labels{"cause": cause},
			Help: "Requests and connections that the HTTP and gRPC ports turned away undecided.",
		}, func() float64 { return float64(count()) }))
	}
}

// SetAdminTokens replaces Options.AdminTokens.
func (s *Server) SetAdminTokens(tokens []string) { s.gate.SetAdminTokens(tokens) }

// SetAPITokens replaces Options.APITokens.
func (s *Server) SetAPITokens(tokens []string) { s.gate.SetAPITokens(tokens) }
