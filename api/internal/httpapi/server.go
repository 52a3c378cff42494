// Package httpapi serves the HTTP API.
package httpapi

import (
	"context"
	"fmt"
	"log/slog"
	"time"

	"github.com/valyala/fasthttp"

	"github.com/varco-limiter/varco/api/internal/access"
	"github.com/varco-limiter/varco/api/internal/call"
	"github.com/varco-limiter/varco/api/internal/listen"
	"github.com/varco-limiter/varco/api/varcov1"
)

const (
	// chunked is fasthttp's Content-Length for a body that comes in chunks.
	chunked = -1

	maxHeaderBytes = 16 << 10
	readTimeout    = 10 * time.Second
	writeTimeout   = 10 * time.Second
	// idleTimeout is longer than the usual clients' and proxies', so that they
	// close first and never send a check into a connection that is closing.
	idleTimeout = 5 * time.Minute
)

// Server is the HTTP API on one port.
type Server struct {
	http     *fasthttp.Server
	listener *listen.Listener
	routes   routes
	admin    *administration
}

// New returns a server for l. Ready says why the node should get no traffic.
func New(l listen.Port, gate *access.Gate, limiter *call.Limiter, admin varcov1.AdminServer, ready func() error, log *slog.Logger) *Server {
	listener := listen.New(l, listen.Room(), overloaded(), log)
	// Or an idle connection would keep the room of its largest request and answer.
	fasthttp.SetBodySizePoolLimit(listen.OwnBytes, listen.OwnBytes)
	if gate.TLS != nil {
		listener.HTTPS(gate.TLS)
	}
	administration := &administration{service: admin, gate: gate}
	routes := newRoutes(gate, limiter, administration, ready)
	return &Server{
		listener: listener,
		routes:   routes,
		admin:    administration,
		http: &fasthttp.Server{
			Handler:        guard(gate, routes, newForwardAuth(limiter, log).before(routes.serve)),
			HeaderReceived: routes.beforeBody,
			ErrorHandler:   routes.unreadable,
			Logger:         debugLog{log},

			MaxRequestBodySize: call.MaxBytes,
			ReadBufferSize:     maxHeaderBytes,
			ReadTimeout:        readTimeout,
			WriteTimeout:       writeTimeout,
			IdleTimeout:        idleTimeout,

			CloseOnShutdown:              true,
			DisablePreParseMultipartForm: true, // the body is JSON whatever its Content-Type
			LazyRequestTime:              true,
			NoDefaultServerHeader:        true,
			SecureErrorLogMessage:        true,
		},
	}
}

// Overloads counts what was refused for want of room.
func (s *Server) Overloads() uint64 { return s.listener.Overloads.Load() }

// Serve answers requests until Shutdown.
func (s *Server) Serve() error { return s.http.Serve(accepting{s.listener}) }

// Shutdown stops accepting, and lets the requests in flight finish until ctx ends.
func (s *Server) Shutdown(ctx context.Context) {
	s.listener.Close() // fasthttp knows of it only once Serve has begun
	_ = s.http.ShutdownWithContext(ctx)
	defer context.AfterFunc(ctx, s.listener.CloseConnections)()
	s.admin.awaitUploads()
	s.listener.CloseConnections()
}

// debugLog keeps clients' broken connections out of the operator's log.
type debugLog struct{ log *slog.Logger }

func (l debugLog) Printf(format string, args ...any) {
	l.log.Debug("http", "event", fmt.Sprintf(format, args...))
}
