package httpapi

import (
	"bufio"
	"context"
	"fmt"
	"io"
	"net"
	"net/http"
	"strings"
	"testing"
	"time"

	"github.com/valyala/fasthttp"

	"github.com/varco-limiter/varco/api/internal/access"
	"github.com/varco-limiter/varco/api/internal/call"
	"github.com/varco-limiter/varco/api/internal/listen"
	"github.com/varco-limiter/varco/api/internal/shed"
	"github.com/varco-limiter/varco/api/varcov1"
)

// cramped serves a node with bounds that a test can reach. Each call of the result opens
// a connection and sends it a text.
func cramped(t *testing.T, tighten func(*Server)) (send func(text string) net.Conn) {
	l, err := net.ListenTCP("tcp", &net.TCPAddr{IP: net.IPv4(127, 0, 0, 1)})
	if err != nil {
		t.Fatal(err)
	}
	s := New(listen.Port{TCPListener: l}, new(access.Gate), newGatewayRig(t, "limits: []").limiter, varcov1.UnimplementedAdminServer{}, nil, noLog)
	tighten(s)
	go func() { _ = s.Serve() }()
	t.Cleanup(func() { s.Shutdown(context.Background()) })
	return func(text string) net.Conn {
		c, err := net.Dial("tcp", l.Addr().String())
		if err != nil {
			t.Fatal(err)
		}
		t.Cleanup(func() { c.Close() })
		_ = c.SetDeadline(time.Now().Add(time.Minute))
		_, _ = io.WriteString(c, text) // a refusal need not wait for all of it
		return c
	}
}

func statusOn(t *testing.T, c net.Conn) int {
	t.Helper()
	response, err := http.ReadResponse(bufio.NewReader(c), nil)
	if err != nil {
		t.Fatal(err)
	}
	response.Body.Close()
	return response.StatusCode
}

func checkOf(size int) string {
	return fmt.Sprintf("POST /v1/check HTTP/1.1\r\nHost: a\r\nContent-Length: %d\r\n\r\n%s{}", size, strings.Repeat(" ", size-2))
}

func TestASlowClientIsToldSo(t *testing.T) {
	send := cramped(t, func(s *Server) { s.http.ReadTimeout = 50 * time.Millisecond })
	check := checkOf(100)
	for _, part := range []string{check[:10], check[:len(check)-1]} {
		if got := statusOn(t, send(part)); got != http.StatusRequestTimeout {
			t.Errorf("%.40q got %d", part, got)
		}
	}
}

func TestLargeRequestsShareABudgetThatSmallOnesDoNotNeed(t *testing.T) {
	send := cramped(t, func(s *Server) {
		s.listener.MaxHeld, s.listener.SlowAfter, s.http.ReadTimeout = call.MaxBytes*3/2, time.Minute, time.Minute
	})
	large := checkOf(call.MaxBytes)
	chunked := fmt.Sprintf("POST /v1/check HTTP/1.1\r\nHost: a\r\nTransfer-Encoding: chunked\r\n\r\n%s2\r\n{}\r\n0\r\n\r\n",
		strings.Repeat("400\r\n"+strings.Repeat(" ", 0x400)+"\r\n", 900))

	// Of two that only announce their bodies, the later is refused without sending it.
	statuses, pair := make(chan int), [...]net.Conn{send(large[:100]), send(large[:100])}
	for _, c := range pair {
		go func() {
			status := 0
			if response, err := http.ReadResponse(bufio.NewReader(c), nil); err == nil {
				status = response.StatusCode
				response.Body.Close()
			}
			statuses <- status
		}()
	}
	expect := func(what string, got, want int) {
		t.Helper()
		if got != want {
			t.Errorf("%s got %d, want %d", what, got, want)
		}
	}
	expect("the second large request", <-statuses, 503)
	expect("one in chunks", statusOn(t, send(chunked)), 503)
	expect("a small one", statusOn(t, send(checkOf(2))), 200)
	for _, c := range pair {
		_, _ = io.WriteString(c, large[100:])
	}
	expect("the first large request", <-statuses, 200)

	// Its connection is still open, and holds nothing once it waits for another.
	for deadline := time.Now().Add(time.Minute); statusOn(t, send(chunked)) != 200; time.Sleep(10 * time.Millisecond) {
		if time.Now().After(deadline) {
			t.Fatal("the room was never given back")
		}
	}
}

func TestSlowSendersDoNotKeepALargeRequestOut(t *testing.T) {
	send := cramped(t, func(s *Server) {
		s.listener.MaxHeld, s.listener.SlowAfter, s.http.ReadTimeout = call.MaxBytes*3/2, 50*time.Millisecond, time.Hour
	})
	large := checkOf(call.MaxBytes)
	slow := send(strings.Replace(large[:100], "Host: a", "Host: a\r\nExpect: 100-continue", 1))
	if got := statusOn(t, slow); got != http.StatusContinue {
		t.Fatalf("the slow sender got %d", got)
	}
	cut := make(chan struct{})
	go func() {
		_, _ = io.Copy(io.Discard, slow)
		close(cut)
	}()
	for began := time.Now(); time.Since(began) < 30*time.Second; time.Sleep(10 * time.Millisecond) {
		select {
		case <-cut:
			if statusOn(t, send(large)) == http.StatusOK {
				return
			}
		default:
			statusOn(t, send(large))
		}
	}
	t.Error("the slow sender kept its room")
}

func TestShedRequestsAllocateNothing(t *testing.T) {
	limiter := &call.Limiter{Load: shed.Load{Max: 1}}
	if _, err := limiter.Enter(call.Batch, 0); err != nil {
		t.Fatal(err)
	}
	var ctx fasthttp.RequestCtx
	handle := decide(new(access.Gate), limiter, call.Batch).handle
	if allocations := testing.AllocsPerRun(100, func() { handle(&ctx) }); allocations > 0 || ctx.Response.StatusCode() != http.StatusServiceUnavailable {
		t.Errorf("%v allocations, for a %d", allocations, ctx.Response.StatusCode())
	}
}
