package server_test

import (
	"context"
	"crypto/tls"
	"fmt"
	"log/slog"
	"net/http"
	"net/http/httptest"
	"slices"
	"strings"
	"sync"
	"testing"
	"time"

	common "github.com/envoyproxy/go-control-plane/envoy/extensions/common/ratelimit/v3"
	rls "github.com/envoyproxy/go-control-plane/envoy/service/ratelimit/v3"
	"google.golang.org/genproto/googleapis/rpc/errdetails"
	"google.golang.org/grpc"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/credentials"
	"google.golang.org/grpc/credentials/insecure"
	healthpb "google.golang.org/grpc/health/grpc_health_v1"
	"google.golang.org/grpc/status"

	"github.com/varco-limiter/varco/api/server"
	"github.com/varco-limiter/varco/api/varcov1"
	"github.com/varco-limiter/varco/bucket"
	"github.com/varco-limiter/varco/node"
)

const overloadPolicy = `version: 1
limits:
  - {name: calls, per: key, rate: 10/day}
  - {name: streams, per: seat, algorithm: concurrency, max: 1}
  - {name: leased, match: {path: /lease}, per: ip, rate: 3/day}
  - {name: denied, match: {path: /deny}, per: ip, rate: 3/day, on_partition: deny}
  - {name: allowed, match: {path: /allow}, per: ip, rate: 3/day, on_partition: allow}
`

// With a limit of 100, a load of 100 sheds large batches, 125 small ones, 200 single checks and 300 all.
const maxInFlight = 100

// overloaded is a node whose load a test sets.
type overloaded struct {
	*api
	limiter          varcov1.LimiterClient
	entered, release chan struct{}
	held             sync.WaitGroup
}

func startOverloaded(t *testing.T) *overloaded {
	o := &overloaded{entered: make(chan struct{}), release: make(chan struct{})}
	o.api = launchServing(t, server.Options{MaxInFlight: maxInFlight}, func(cfg *node.Config) {
		cfg.Policy = []byte(overloadPolicy)
		cfg.Observe = func(c *bucket.Check, _ *bucket.Decision) {
			if len(c.Attributes) > 0 && c.Attributes[0].Name == "stall" {
				o.entered <- struct{}{}
				<-o.release
			}
		}
	})
	o.awaitReady()
	o.limiter = varcov1.NewLimiterClient(o.conn)
	return o
}

// load leaves a batch in flight, until the function that it returns is called.
func (o *overloaded) load(checks int) (relieve func()) {
	batch := slices.Repeat([]*varcov1.CheckRequest{{}}, checks)
	batch[0] = &varcov1.CheckRequest{Attributes: map[string]string{"stall": "yes"}}
	o.held.Go(func() {
		if _, err := o.limiter.CheckBatch(context.Background(), &varcov1.CheckBatchRequest{Checks: batch}); err != nil {
			o.t.Error(err)
		}
	})
	<-o.entered
	relieve = sync.OnceFunc(func() {
		o.release <- struct{}{}
		o.held.Wait()
	})
	o.t.Cleanup(relieve)
	return relieve
}

func (o *overloaded) wantShed(what string, err error) {
	o.t.Helper()
	var reason string
	var delay time.Duration
	for _, detail := range status.Convert(err).Details() {
		switch d := detail.(type) {
		case *errdetails.ErrorInfo:
			reason = d.Reason
		case *errdetails.RetryInfo:
			delay = d.RetryDelay.AsDuration()
		}
	}
	if status.Code(err) != codes.Unavailable || reason != "OVERLOADED" || delay != time.Second {
		o.t.Errorf("%s: got %v, for the reason %q and with a delay of %v", what, err, reason, delay)
	}
}

func jsonBatch(checks int) string {
	return `{"checks":[` + strings.Repeat(`{"attributes":{"key":"k"}},`, checks-1) + `{"attributes":{"key":"k"}}]}`
}

func TestLargeBatchesAreShedFirstAndCountNothing(t *testing.T) {
	o, ctx := startOverloaded(t), t.Context()
	relieve := o.load(maxInFlight)
	one := &varcov1.CheckRequest{Attributes: map[string]string{"key": "k"}}
	large := slices.Repeat([]*varcov1.CheckRequest{one}, 1000)

	o.post("/v1/check/batch", jsonBatch(1000), 503, "Retry-After: 1", `"outcome":"shed"`)
	o.post("/v1/check/batch", strings.Repeat("not even JSON", 1000), 503, `"outcome":"shed"`)
	_, err := o.limiter.CheckBatch(ctx, &varcov1.CheckBatchRequest{Checks: large})
	o.wantShed("a batch", err)
	stream := must(o.limiter.CheckStream(ctx))
	exchange := func(checks []*varcov1.CheckRequest) *varcov1.CheckStreamResponse {
		_ = stream.Send(&varcov1.CheckStreamRequest{Id: 7, Checks: checks}) // Recv reports a failure.
		return must(stream.Recv())
	}
	if got := exchange(large); got.Id != 7 || codes.Code(got.Error.GetCode()) != codes.Unavailable || got.Error.RetryAfterMs != 1000 {
		t.Errorf("a stream's large message: got %v", got)
	}

	if got := exchange(large[:1]); got.Error != nil || got.Decisions[0].Limits[0].Remaining != 9 {
		t.Errorf("its next, small message: got %v", got)
	}
	o.post("/v1/check/batch", jsonBatch(2), 200, `"remaining":7`)
	o.post("/v1/check", `{"attributes":{"key":"k"}}`, 200, `"remaining":6`, `"degraded":false`)
	o.do("GET /v1/auth/deny", "", nil, 200)
	o.do("GET /metrics", "", nil, 200, `varco_shed_calls_total{class="large_batch"} 4`, `varco_shed_calls_total{class="single"} 0`, "varco_in_flight_ratio 1.03")
	o.post("/v1/admin/status", "", 200, "this node is overloaded", "--max-in-flight")

	relieve()
	o.post("/v1/check/batch", jsonBatch(1000), 200, `"remaining":5`)
	o.do("GET /metrics", "", nil, 200, "varco_in_flight_ratio 0\n")
}

func TestACallerThatIgnoresRetryAfterIsBraked(t *testing.T) {
	o, ctx := startOverloaded(t), t.Context()
	o.load(2 * maxInFlight)
	checks, stream := []*varcov1.CheckRequest{{}}, must(o.limiter.CheckStream(ctx))
	for name, send := range map[string]func(){
		"HTTP": func() { o.post("/v1/check/batch", jsonBatch(1), 503) },
		"unary": func() {
			_, err := o.limiter.CheckBatch(ctx, &varcov1.CheckBatchRequest{Checks: checks})
			o.wantShed("a batch", err)
		},
		"stream": func() {
			_ = stream.Send(&varcov1.CheckStreamRequest{Checks: checks}) // Recv reports a failure.
			must(stream.Recv())
		},
	} {
		began := time.Now()
		for range 3 {
			send()
		}
		if took := time.Since(began); took < (16+64)*time.Millisecond {
			t.Errorf("%s: three refusals in a row took only %v", name, took)
		}
	}
}

func TestSettlementsHealthAndAdministrationOutlastChecks(t *testing.T) {
	o, ctx := startOverloaded(t), t.Context()
	held := must(o.limiter.Reserve(ctx, &varcov1.ReserveRequest{Attributes: map[string]string{"seat": "s"}})).Reservation
	relieve := o.load(2 * maxInFlight)
	for _, path := range []string{"/v1/check", "/v1/reserve", "/v1/limits"} {
		o.post(path, `{}`, 503, `"outcome":"shed"`)
	}
	_, err := o.limiter.Check(ctx, &varcov1.CheckRequest{})
	o.wantShed("a check", err)
	_, err = o.limiter.TakeBlocks(ctx, &varcov1.TakeBlocksRequest{})
	o.wantShed("blocks", err)
	o.post("/v1/charge", `{"attributes":{"key":"k"}}`, 200)
	o.post("/v1/extend", fmt.Sprintf(`{"reservation":%q}`, held), 200, `"changed":true`)
	o.post("/v1/settle", fmt.Sprintf(`{"reservation":%q}`, held), 200, `"changed":true`)
	relieve()

	o.load(3 * maxInFlight)
	o.post("/v1/settle", fmt.Sprintf(`{"reservation":%q}`, held), 503, `"outcome":"shed"`)
	_, err = o.limiter.ReturnBlocks(ctx, &varcov1.ReturnBlocksRequest{})
	o.wantShed("returning blocks", err)
	o.do("GET /healthz", "", nil, 200)
	o.do("GET /readyz", "", nil, 200)
	o.post("/v1/admin/status", "", 200)
	stream := must(o.limiter.CheckStream(ctx))
	_ = stream.Send(&varcov1.CheckStreamRequest{}) // Recv reports a failure.
	if got := must(stream.Recv()); got.Error != nil {
		t.Errorf("a heartbeat: got %v", got)
	}
}

func TestAnOverloadedGatewayCheckFollowsOnPartition(t *testing.T) {
	envoy := func(o *overloaded, path string, descriptors int) (bool, error) {
		descriptor := &common.RateLimitDescriptor{Entries: []*common.RateLimitDescriptor_Entry{{Key: "path", Value: path}, {Key: "ip", Value: "192.0.2.1"}}}
		request := &rls.RateLimitRequest{Domain: "d", Descriptors: slices.Repeat([]*common.RateLimitDescriptor{descriptor}, descriptors)}
		response, err := rls.NewRateLimitServiceClient(o.conn).ShouldRateLimit(o.t.Context(), request)
		return response.GetOverallCode() == rls.RateLimitResponse_OK, err
	}
	for name, passes := range map[string]func(*overloaded, string) bool{
		"forward-auth": func(o *overloaded, path string) bool {
			response, err := o.http.Get("http://" + o.ports.HTTP() + "/v1/auth" + path)
			if err != nil {
				panic(err)
			}
			response.Body.Close()
			return response.StatusCode != http.StatusTooManyRequests
		},
		"Envoy": func(o *overloaded, path string) bool { return must(envoy(o, path, 1)) },
	} {
		t.Run(name, func(t *testing.T) {
			o := startOverloaded(t)
			o.load(2 * maxInFlight)
			// A lease admits nothing until its note is on disk, which may take a busy machine a moment.
			asked := 1
			for deadline := time.Now().Add(time.Minute); !passes(o, "/lease"); asked++ {
				if time.Now().After(deadline) {
					t.Fatal("the lease never admitted a request")
				}
			}
			for path, want := range map[string]int{"/lease": 2, "/deny": 0, "/allow": 6} {
				passed := 0
				for range 6 {
					if passes(o, path) {
						passed++
					}
				}
				// The lease's own reports may reach the replica meanwhile, and can only leave it less.
				if passed > want || path != "/lease" && passed != want {
					t.Errorf("%s: %d of 6 passed, want %d", path, passed, want)
				}
			}
			o.do("GET /metrics", "", nil, 200, fmt.Sprintf("varco_degraded_checks_total %d\n", asked+18))
			_, err := envoy(o, "/lease", 101)
			o.wantShed("a batch in the shape of Envoy's", err)
		})
	}
}

func TestThePortsAnswerWhileTheNodeLoads(t *testing.T) {
	certified := httptest.NewTLSServer(nil)
	certified.Close()
	trusting := certified.Client().Transport.(*http.Transport).TLSClientConfig
	for scheme, secure := range map[string]*tls.Config{"http": nil, "https": {Certificates: certified.TLS.Certificates}} {
		t.Run(scheme, func(t *testing.T) {
			ctx, cancel := context.WithTimeout(t.Context(), time.Minute)
			defer cancel()
			ports, transport := must(server.Listen(loopback, 0, 0)), insecure.NewCredentials()
			if err := ports.AnswerWhileStarting(secure); err != nil {
				t.Fatal(err)
			}
			if secure != nil {
				transport = credentials.NewTLS(trusting)
			}
			conn := must(grpc.NewClient(ports.GRPC(), grpc.WithTransportCredentials(transport)))
			defer conn.Close()
			web := &http.Client{Transport: &http.Transport{TLSClientConfig: trusting, DisableKeepAlives: true}, Timeout: time.Minute}
			ask := func(method, path string) string {
				response, err := web.Do(must(http.NewRequest(method, scheme+"://"+ports.HTTP()+path, strings.NewReader("{}"))))
				if err != nil {
					panic(err)
				}
				response.Body.Close()
				return strings.TrimSpace(fmt.Sprint(response.StatusCode, " ", response.Header.Get("Retry-After")))
			}
			if got := []string{ask("GET", "/healthz"), ask("GET", "/readyz"), ask("POST", "/v1/check")}; !slices.Equal(got, []string{"200", "503 1", "503 1"}) {
				t.Errorf("health, readiness and a check got %q", got)
			}
			if got, err := healthpb.NewHealthClient(conn).Check(ctx, &healthpb.HealthCheckRequest{}); got.GetStatus() != healthpb.HealthCheckResponse_NOT_SERVING {
				t.Errorf("gRPC's health: got %v, %v", got, err)
			}
			limiter := varcov1.NewLimiterClient(conn)
			if _, err := limiter.Check(ctx, &varcov1.CheckRequest{}); status.Code(err) != codes.Unavailable || !strings.Contains(err.Error(), "loading its data") {
				t.Errorf("a check over gRPC: got %v", err)
			}

			n := must(node.Start(node.Config{Name: "a", Region: "test", Bind: loopback, DataDir: t.TempDir(), Logger: slog.New(slog.DiscardHandler)}))
			defer n.Kill()
			defer server.Start(ports, n, server.Options{TLS: secure}).Shutdown(ctx)
			// The client that connected meanwhile finds the node by itself.
			for err := node.ErrNotReady; err != nil; time.Sleep(10 * time.Millisecond) {
				_, err = limiter.Check(ctx, &varcov1.CheckRequest{})
				if ctx.Err() != nil {
					t.Fatal(err)
				}
			}
			if got := ask("POST", "/v1/check"); got != "200" {
				t.Errorf("once the node is there, a check got %s", got)
			}
		})
	}
}

func TestAnObjectWithTooManyEntriesIsRefusedAsItIsRead(t *testing.T) {
	a := start(t)
	var entries []string
	for i := range 1001 {
		entries = append(entries, fmt.Sprintf(`"a%d":1`, i))
	}
	// The JSON is broken after those, so any other error shows that the decoder went on.
	flood := "{" + strings.Join(entries, ",") + ",!"
	a.post("/v1/settle", `{"units":`+flood, 400, "at most 1000 entries")
	a.post("/v1/admin/bucket/get", `{"attributes":`+flood, 400, "at most 1000 entries")
}
