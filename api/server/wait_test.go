package server_test

import (
	"bufio"
	"context"
	"fmt"
	"io"
	"net"
	"net/http"
	"slices"
	"strings"
	"testing"
	"time"

	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"

	"github.com/varco-limiter/varco/api/internal/shed"
	"github.com/varco-limiter/varco/api/server"
	"github.com/varco-limiter/varco/api/varcov1"
	"github.com/varco-limiter/varco/node"
)

// busy is a node whose one slot for key=k is taken.
type busy struct {
	*api
	limiter varcov1.LimiterClient
	holder  string
}

var forTheSlot = map[string]string{"key": "k"}

func startBusy(t *testing.T, options server.Options) *busy {
	a := launchServing(t, options, func(cfg *node.Config) {
		cfg.Policy = []byte("limits: [{name: slot, per: key, algorithm: concurrency, max: 1}]")
	})
	a.awaitReady()
	b := &busy{api: a, limiter: varcov1.NewLimiterClient(a.conn)}
	b.holder = must(b.limiter.Reserve(t.Context(), &varcov1.ReserveRequest{Attributes: forTheSlot, TtlMs: new(int64(600_000))})).Reservation
	return b
}

func (b *busy) free() {
	must(b.limiter.Settle(b.t.Context(), &varcov1.SettleRequest{Reservation: b.holder}))
}

func (b *busy) awaitWaiters(n int) {
	b.t.Helper()
	for deadline := time.Now().Add(time.Minute); b.node.Traffic().Waiting["slot"] != n; time.Sleep(5 * time.Millisecond) {
		if time.Now().After(deadline) {
			b.t.Fatalf("%d wait, want %d", b.node.Traffic().Waiting["slot"], n)
		}
	}
}

const waitingBody = `{"attributes": {"key": "k"}, "wait_ms": 300000}`

func (b *busy) dial() net.Conn {
	c := must(net.Dial("tcp", b.ports.HTTP()))
	b.t.Cleanup(func() { c.Close() })
	return c
}

func send(c net.Conn, path, body string) {
	must(fmt.Fprintf(c, "POST %s HTTP/1.1\r\nHost: localhost\r\nContent-Length: %d\r\n\r\n%s", path, len(body), body))
}

func (b *busy) wantAnswer(from *bufio.Reader, code int, text string) {
	b.t.Helper()
	response, err := http.ReadResponse(from, nil)
	if err != nil {
		b.t.Fatal(err)
	}
	defer response.Body.Close()
	if body := string(must(io.ReadAll(response.Body))); response.StatusCode != code || !strings.Contains(body, text) {
		b.t.Errorf("got %s %s, want %d with %s", response.Status, body, code, text)
	}
}

func TestAnHTTPWaiterThatHangsUpTakesNothing(t *testing.T) {
	b := startBusy(t, server.Options{})
	gone, staying := b.dial(), b.dial()
	send(gone, "/v1/reserve", waitingBody)
	b.awaitWaiters(1)
	send(staying, "/v1/reserve", waitingBody)
	b.awaitWaiters(2)
	b.post("/v1/admin/traffic", `{"subjects": 5}`, 200, `"waiting":2`, `"whose":"key=****","owner":"a","waiters":2,"tenants":1,"units":2`)
	b.do("GET /metrics", "", nil, 200, `varco_waiters{limit="slot"} 2`)

	// A request that arrives during the wait is answered after it, and so is a later one.
	send(staying, "/v1/check", `{"attributes": {"key": "other"}}`)
	gone.Close()
	b.awaitWaiters(1)
	b.free()
	answers := bufio.NewReader(staying)
	b.wantAnswer(answers, 200, `"waited_ms":`)
	b.wantAnswer(answers, 200, `"allowed":true`)
	send(staying, "/v1/check", `{"attributes": {"key": "k"}}`)
	b.wantAnswer(answers, 429, `"exhausted"`)
	b.do("GET /metrics", "", nil, 200, `varco_waits_total{end="abandoned"} 1`, `varco_waits_total{end="served"} 1`, `varco_decisions_total{result="failed"} 0`)
}

func TestWaitersHoldUpNothingOnAStream(t *testing.T) {
	if testing.Short() {
		t.Skip("-short starts a node only for the main test of each feature")
	}
	// They are far more than a stream decides at a time, and than the node has room for in flight.
	const waiters = 100
	b := startBusy(t, server.Options{MaxInFlight: 8})
	stream := must(b.limiter.CheckStream(t.Context()))
	ask := func(id uint64, check *varcov1.CheckRequest) {
		if err := stream.Send(&varcov1.CheckStreamRequest{Id: id, Checks: []*varcov1.CheckRequest{check}}); err != nil {
			t.Fatal(err)
		}
	}
	for i := range waiters {
		ask(1, &varcov1.CheckRequest{Attributes: forTheSlot, WaitMs: 300_000})
		b.awaitWaiters(i + 1)
	}
	ask(2, &varcov1.CheckRequest{})
	if answer := must(stream.Recv()); answer.Id != 2 || answer.Error != nil {
		t.Fatalf("got %v before the check that need not wait", answer)
	}
	b.free()
	for range waiters {
		if answer := must(stream.Recv()); answer.Error != nil || !answer.Decisions[0].Allowed || answer.Decisions[0].WaitedMs == 0 {
			t.Fatalf("a waiter got %v", answer)
		}
	}
}

func TestPastItsBoundAWaiterIsDenied(t *testing.T) {
	if testing.Short() {
		t.Skip("it fills a node with waiters")
	}
	b := startBusy(t, server.Options{})
	ctx, leave := context.WithCancel(t.Context())
	defer leave()
	for i := range shed.MaxWaiting / 1000 {
		// Each batch counts as all of its checks, though only one of them waits.
		checks := append(slices.Repeat([]*varcov1.CheckRequest{{}}, 999), &varcov1.CheckRequest{Attributes: forTheSlot, WaitMs: 300_000})
		go b.limiter.CheckBatch(ctx, &varcov1.CheckBatchRequest{Checks: checks}) //nolint:errcheck // leave ends it.
		b.awaitWaiters(i + 1)
	}
	b.post("/v1/check", waitingBody, 429, `"subreason":"queue_full"`)
	b.do("GET /metrics", "", nil, 200, "varco_in_flight_ratio 0\n")
	leave()
	b.awaitWaiters(0)
}

func TestAShutdownSendsItsWaitersElsewhere(t *testing.T) {
	b := startBusy(t, server.Options{})
	ports := must(server.Listen(loopback, 0, 0))
	stopping := server.Start(ports, b.node, server.Options{})
	overHTTP := must(net.Dial("tcp", ports.HTTP()))
	defer overHTTP.Close()
	send(overHTTP, "/v1/check", waitingBody)
	overGRPC := make(chan error)
	go func() {
		_, err := b.limiter.Check(t.Context(), &varcov1.CheckRequest{Attributes: forTheSlot, WaitMs: 300_000})
		overGRPC <- err
	}()
	b.awaitWaiters(2)
	stopping.Shutdown(context.Background())
	b.wantAnswer(bufio.NewReader(overHTTP), 503, "stopping")
	if err := <-overGRPC; status.Code(err) != codes.Unavailable {
		t.Errorf("got %v, want UNAVAILABLE", err)
	}
}
