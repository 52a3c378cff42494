package server

import (
	"net"

	"github.com/varco-limiter/varco/api/internal/access"
)

func newGate(ports *Ports, o Options) *access.Gate {
	gate := &access.Gate{Loopback: ports.http.Addr().(*net.TCPAddr).IP.IsLoopback(), TLS: o.TLS}
	gate.SetAdminTokens(o.AdminTokens)
	gate.SetAPITokens(o.APITokens)
	return gate
}

// SetAdminTokens replaces Options.AdminTokens.
func (s *Server) SetAdminTokens(tokens []string) { s.gate.SetAdminTokens(tokens) }

// SetAPITokens replaces Options.APITokens.
func (s *Server) SetAPITokens(tokens []string) { s.gate.SetAPITokens(tokens) }
