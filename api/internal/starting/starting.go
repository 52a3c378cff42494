// Package starting answers on a node's two ports while the node loads its data, which takes
// seconds for millions of buckets. A port that accepted and said nothing would have a supervisor
// kill the node, and every caller wait out its timeout.
package starting

import (
	"cmp"
	"context"
	"crypto/tls"
	"errors"
	"io"
	"log/slog"
	"net"
	"net/http"
	"sync"
	"time"

	"google.golang.org/grpc"
	"google.golang.org/grpc/credentials"
	"google.golang.org/grpc/credentials/insecure"
	healthpb "google.golang.org/grpc/health/grpc_health_v1"

	"github.com/varco-limiter/varco/api/internal/listen"
	"github.com/varco-limiter/varco/api/internal/render"
	"github.com/varco-limiter/varco/node"
)

const (
	// timeout bounds each step of a connection, and grace the answers that are under way at the end.
	timeout = 10 * time.Second
	grace   = time.Second
	// maxBytes bounds the headers of a request, and the message of a health check.
	maxBytes = 16 << 10
)

var errLoading = &node.Error{Kind: node.ErrNotReady, Cause: errors.New("it is loading its data")}

// Server says that the node is alive, and not ready. It tells nothing else, so it needs no token.
type Server struct {
	http               *http.Server
	grpc               *grpc.Server
	httpPort, grpcPort *listen.Listener
	serving            sync.WaitGroup
}

// Serve answers on both ports until Stop. They stay open after that, for the node's own servers.
func Serve(httpPort, grpcPort *net.TCPListener, secure *tls.Config) (*Server, error) {
	s := &Server{
		http: &http.Server{
			Handler: http.HandlerFunc(answerHTTP), ReadTimeout: timeout, WriteTimeout: timeout, MaxHeaderBytes: maxBytes,
			ErrorLog: slog.NewLogLogger(slog.DiscardHandler, slog.LevelDebug),
		},
	}
	// A caller's next request may find the node ready.
	s.http.SetKeepAlivesEnabled(false)
	var err error
	s.httpPort, err = borrow(httpPort)
	if err != nil {
		return nil, err
	}
	s.grpcPort, err = borrow(grpcPort)
	if err != nil {
		s.httpPort.Close()
		return nil, err
	}
	transport := insecure.NewCredentials()
	if secure != nil {
		s.httpPort.HTTPS(secure)
		transport = credentials.NewTLS(secure)
	}
	s.grpc = grpc.NewServer(
		grpc.Creds(transport), grpc.ConnectionTimeout(timeout), grpc.MaxHeaderListSize(maxBytes), grpc.MaxRecvMsgSize(maxBytes),
		grpc.UnknownServiceHandler(answerGRPC),
	)
	// Both fail only once their port is closed.
	s.serving.Go(func() { _ = s.http.Serve(s.httpPort) })
	s.serving.Go(func() { _ = s.grpc.Serve(s.grpcPort) })
	return s, nil
}

// borrow returns a second listener on a port's socket, which can be closed by itself.
func borrow(port *net.TCPListener) (*listen.Listener, error) {
	socket, err := port.File()
	if err != nil {
		return nil, err
	}
	defer socket.Close()
	second, err := net.FileListener(socket)
	if err != nil {
		return nil, err
	}
	return listen.New(listen.Port{TCPListener: second.(*net.TCPListener)}, listen.Room(), nil, slog.New(slog.DiscardHandler)), nil
}

func answerHTTP(w http.ResponseWriter, r *http.Request) {
	if r.URL.Path == "/healthz" {
		_, _ = io.WriteString(w, "ok\n") // Nobody is left to tell if it fails.
		return
	}
	problem := render.ProblemOf(errLoading)
	w.Header().Set("Content-Type", "application/problem+json")
	w.Header().Set("Retry-After", "1")
	w.WriteHeader(problem.Status)
	_, _ = w.Write(problem.JSON())
}

func answerGRPC(_ any, stream grpc.ServerStream) error {
	switch method, _ := grpc.MethodFromServerStream(stream); method {
	case healthpb.Health_Check_FullMethodName:
		return stream.SendMsg(&healthpb.HealthCheckResponse{Status: healthpb.HealthCheckResponse_NOT_SERVING})
	case healthpb.Health_Watch_FullMethodName:
		// The error makes the watcher ask again, and so reach the node once it is there.
		return cmp.Or(stream.SendMsg(&healthpb.HealthCheckResponse{Status: healthpb.HealthCheckResponse_NOT_SERVING}), render.Status(errLoading))
	}
	return render.Status(errLoading)
}

// Stop stops accepting at once. The function that it returns ends the connections that are left,
// which tells gRPC's clients to connect again.
func (s *Server) Stop() (finish func()) {
	s.httpPort.Close()
	s.grpcPort.Close()
	return func() {
		ctx, cancel := context.WithTimeout(context.Background(), grace)
		defer cancel()
		context.AfterFunc(ctx, s.httpPort.CloseConnections)
		context.AfterFunc(ctx, s.grpcPort.CloseConnections)
		s.grpc.GracefulStop()
		_ = s.http.Shutdown(ctx) // Its port is closed already, and what is late is cut.
		s.serving.Wait()
	}
}
