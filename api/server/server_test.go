package server_test

import (
	"context"
	"io"
	"log/slog"
	"net/http"
	"net/netip"
	"strings"
	"testing"
	"time"

	"google.golang.org/grpc"
	"google.golang.org/grpc/credentials/insecure"

	"github.com/varco-limiter/varco/api/server"
	"github.com/varco-limiter/varco/bucket"
	"github.com/varco-limiter/varco/node"
)

// No limit here refills by a unit while a test runs.
const testPolicy = `version: 1
limits:
  - {name: login, per: ip, rate: 2/day, message: Slow down.}
  - {name: calls, per: key, rate: 10/day}
  - {name: tokens, per: key, rate: 100/30d, unit: tokens}
  - {name: streams, per: key, algorithm: concurrency, max: 1}
  - {name: plan, per: tenant, rate: 1/day, status: 402}
  - {name: north, match: {country: NO}, per: town, rate: 7/day}
`

var loopback = netip.MustParseAddr("127.0.0.1")

// api is a real node behind both ports.
type api struct {
	*server.Server
	t     *testing.T
	node  *node.Node
	ports *server.Ports
	http  *http.Client
	conn  *grpc.ClientConn
}

func must[T any](v T, err error) T {
	if err != nil {
		panic(err)
	}
	return v
}

// launch starts node a. With other founders to wait for, it never becomes ready.
func launch(t *testing.T, founders ...string) *api {
	return launchWith(t, func(cfg *node.Config) { cfg.Bootstrap = founders })
}

func launchWith(t *testing.T, adjust func(*node.Config)) *api {
	return launchServing(t, server.Options{}, adjust)
}

func launchServing(t *testing.T, options server.Options, adjust func(*node.Config)) *api {
	t.Parallel()
	a := &api{t: t, ports: must(server.Listen(loopback, 0, 0)), http: &http.Client{Transport: &http.Transport{}, Timeout: time.Minute}}
	cfg := node.Config{
		Name: "a", Region: "test", Bind: loopback, DataDir: t.TempDir(),
		Policy: []byte(testPolicy), Logger: slog.New(slog.DiscardHandler),
		PeerTimeout: time.Second, // a busy machine must not degrade an answer
	}
	adjust(&cfg)
	a.node = must(node.Start(cfg))
	options.Enrich = func(given []bucket.Attribute) []bucket.Attribute {
		if len(given) == 1 && given[0].Name == "town" {
			return append(given, bucket.Attribute{Name: "country", Value: "NO"})
		}
		return given
	}
	a.Server = server.Start(a.ports, a.node, options)
	a.conn = must(grpc.NewClient(a.ports.GRPC(), grpc.WithTransportCredentials(insecure.NewCredentials())))
	t.Cleanup(func() {
		a.conn.Close()
		a.http.CloseIdleConnections()
		a.Shutdown(context.Background())
		a.node.Kill()
	})
	return a
}

func start(t *testing.T) *api { return startWith(t, func(*node.Config) {}) }

func startWith(t *testing.T, adjust func(*node.Config)) *api {
	a := launchWith(t, adjust)
	a.awaitReady()
	return a
}

func (a *api) awaitReady() {
	for deadline := time.Now().Add(time.Minute); a.node.Ready() != nil; time.Sleep(10 * time.Millisecond) {
		if time.Now().After(deadline) {
			a.t.Fatal(a.node.Ready())
		}
	}
}

// do sends "METHOD /path", and expects a status, and texts in the headers or body.
func (a *api) do(route, body string, header http.Header, status int, texts ...string) string {
	a.t.Helper()
	method, path, _ := strings.Cut(route, " ")
	request := must(http.NewRequest(method, "http://"+a.ports.HTTP()+path, strings.NewReader(body)))
	request.Header = header
	response, err := a.http.Do(request)
	if err != nil {
		a.t.Fatal(err)
	}
	defer response.Body.Close()
	answer := string(must(io.ReadAll(response.Body)))
	var whole strings.Builder
	_ = response.Header.Write(&whole)
	whole.WriteString(answer)
	if status >= 400 {
		texts = append(texts, "Content-Type: application/problem+json", `"type":"`, `"title":"`, `"status":`+response.Status[:3])
	}
	ok := response.StatusCode == status
	for _, text := range texts {
		ok = ok && strings.Contains(whole.String(), text)
	}
	if !ok {
		a.t.Errorf("%s %.200s\n got %s\n%s\nwant %d with %q", route, body, response.Status, &whole, status, texts)
	}
	return answer
}

func (a *api) post(path, body string, status int, texts ...string) string {
	a.t.Helper()
	return a.do("POST "+path, body, nil, status, texts...)
}

func TestAPortInUseIsOneSentence(t *testing.T) {
	taken := must(server.Listen(loopback, 0, 0))
	defer taken.Close()
	_, err := server.Listen(loopback, 0, netip.MustParseAddrPort(taken.GRPC()).Port())
	if want := "the gRPC port, " + taken.GRPC() + ", is in use"; err == nil || !strings.HasPrefix(err.Error(), want) {
		t.Errorf("got %v, want %s", err, want)
	}
}
