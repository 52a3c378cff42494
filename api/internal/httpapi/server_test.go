package httpapi

import (
	"context"
	"log/slog"
	"net"
	"net/http"
	"strings"
	"testing"
	"time"

	"github.com/valyala/fasthttp"

	"github.com/varco-limiter/varco/api/internal/access"
	"github.com/varco-limiter/varco/api/internal/call"
	"github.com/varco-limiter/varco/api/internal/listen"
	"github.com/varco-limiter/varco/api/varcov1"
	"github.com/varco-limiter/varco/bucket"
)

// slowNode holds a check for as long as a test wants, which no real node does.
type slowNode struct {
	call.Node
	entered, release chan struct{}
}

func (n slowNode) Check(ctx context.Context, _ *bucket.Check, d *bucket.Decision) error {
	close(n.entered)
	<-n.release
	d.Combine(nil, nil)
	return ctx.Err()
}

func TestShutdownFinishesTheCheckInFlight(t *testing.T) {
	l, err := net.ListenTCP("tcp", &net.TCPAddr{IP: net.IPv4(127, 0, 0, 1)})
	if err != nil {
		t.Fatal(err)
	}
	n := slowNode{entered: make(chan struct{}), release: make(chan struct{})}
	s := New(listen.Port{TCPListener: l}, new(access.Gate), &call.Limiter{Node: n}, varcov1.UnimplementedAdminServer{}, nil, slog.New(slog.DiscardHandler))
	served, stopped := make(chan error), make(chan struct{})
	go func() { served <- s.Serve() }()
	go func() {
		<-n.entered
		go func() {
			s.Shutdown(t.Context())
			close(stopped)
		}()
		if err := <-served; err != nil {
			t.Error(err)
		}
		close(n.release)
	}()

	client := http.Client{Timeout: time.Minute}
	response, err := client.Post("http://"+l.Addr().String()+"/v1/check", "", strings.NewReader("{}"))
	if err != nil {
		t.Fatal(err)
	}
	response.Body.Close()
	if response.StatusCode != http.StatusOK {
		t.Errorf("got %s", response.Status)
	}
	<-stopped
}

func TestFasthttpForgetsTheTargetOfABadRequest(t *testing.T) {
	type targets struct{ told, remembered string }
	seen := make(chan targets, 1)
	send := cramped(t, func(s *Server) {
		s.http.ErrorHandler = func(ctx *fasthttp.RequestCtx, _ error) {
			seen <- targets{string(ctx.Request.Header.RequestURI()), string(ctx.Conn().(*conn).target())}
		}
	})
	const target = "/v1/auth/nginx"
	statusOn(t, send("GET "+target+" HTTP/1.1\r\nHost: a\r\nX-Odd: a\x01b\r\n\r\n"))
	if got := <-seen; got.told == target || got.remembered != target {
		t.Errorf("fasthttp tells of %q, and conn remembers %q", got.told, got.remembered)
	}
}
