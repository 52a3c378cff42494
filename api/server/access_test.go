package server_test

import (
	"bytes"
	"context"
	"fmt"
	"io"
	"log/slog"
	"net/http"
	"net/netip"
	"strings"
	"sync"
	"testing"

	commonv3 "github.com/envoyproxy/go-control-plane/envoy/extensions/common/ratelimit/v3"
	rls "github.com/envoyproxy/go-control-plane/envoy/service/ratelimit/v3"
	"google.golang.org/grpc"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/credentials/insecure"
	healthpb "google.golang.org/grpc/health/grpc_health_v1"
	"google.golang.org/grpc/metadata"
	"google.golang.org/grpc/status"
	"google.golang.org/protobuf/types/known/emptypb"

	"github.com/varco-limiter/varco/api/server"
	"github.com/varco-limiter/varco/api/varcov1"
)

const adminToken, apiToken = "admin-0123456789abcdef", "api-0123456789abcdef"

// behind puts a's node behind a second pair of ports, with other options.
func (a *api) behind(o server.Options) *api {
	b := &api{t: a.t, node: a.node, ports: must(server.Listen(loopback, 0, 0)), http: a.http}
	b.Server = server.Start(b.ports, b.node, o)
	b.conn = must(grpc.NewClient(b.ports.GRPC(), grpc.WithTransportCredentials(insecure.NewCredentials())))
	a.t.Cleanup(func() {
		b.conn.Close()
		b.http.CloseIdleConnections()
		b.Shutdown(context.Background())
	})
	return b
}

func (a *api) statusOf(request *http.Request) int {
	response, err := a.http.Do(request)
	if err != nil {
		a.t.Fatal(err)
	}
	response.Body.Close()
	return response.StatusCode
}

func bearer(token string) http.Header { return http.Header{"Authorization": {"Bearer " + token}} }

func (a *api) with(token string) context.Context {
	return metadata.AppendToOutgoingContext(a.t.Context(), "authorization", "Bearer "+token)
}

// codes calls each method of a service with an empty message.
func (a *api) codes(service grpc.ServiceDesc, token string) map[string]codes.Code {
	ctx, cancel := context.WithCancel(a.with(token))
	defer cancel()
	got := map[string]codes.Code{}
	for _, m := range service.Methods {
		got[m.MethodName] = status.Code(a.conn.Invoke(ctx, "/"+service.ServiceName+"/"+m.MethodName, new(emptypb.Empty), new(emptypb.Empty)))
	}
	for _, m := range service.Streams {
		stream := must(a.conn.NewStream(ctx, &m, "/"+service.ServiceName+"/"+m.StreamName))
		_ = stream.SendMsg(new(emptypb.Empty))
		_ = stream.CloseSend()
		got[m.StreamName] = status.Code(stream.RecvMsg(new(emptypb.Empty)))
	}
	return got
}

func TestEveryMethodNeedsItsToken(t *testing.T) {
	a := start(t).behind(server.Options{AdminTokens: []string{adminToken}, APITokens: []string{apiToken}})
	for _, c := range []struct {
		service grpc.ServiceDesc
		token   string
		refusal codes.Code
	}{
		{varcov1.Admin_ServiceDesc, "", codes.Unauthenticated},
		{varcov1.Admin_ServiceDesc, adminToken + "x", codes.Unauthenticated},
		{varcov1.Admin_ServiceDesc, apiToken, codes.PermissionDenied},
		{varcov1.Admin_ServiceDesc, adminToken, codes.OK},
		{varcov1.Limiter_ServiceDesc, "", codes.Unauthenticated},
		{varcov1.Limiter_ServiceDesc, apiToken, codes.OK},
		{varcov1.Limiter_ServiceDesc, adminToken, codes.OK},
		{rls.RateLimitService_ServiceDesc, "", codes.Unauthenticated},
		{rls.RateLimitService_ServiceDesc, apiToken, codes.OK},
		{healthpb.Health_ServiceDesc, "", codes.OK},
	} {
		for method, got := range a.codes(c.service, c.token) {
			if got != codes.Unauthenticated && got != codes.PermissionDenied {
				got = codes.OK // it got in, whatever it made of an empty message
			}
			if got != c.refusal {
				t.Errorf("%s.%s with %q: got %v, want %v", c.service.ServiceName, method, c.token, got, c.refusal)
			}
		}
	}
}

func TestEveryRouteNeedsItsToken(t *testing.T) {
	a := start(t).behind(server.Options{AdminTokens: []string{adminToken}, APITokens: []string{apiToken}})
	for _, path := range []string{"check", "check/batch", "limits", "reserve", "settle", "extend", "charge"} {
		a.post("/v1/"+path, "{}", 401, `Www-Authenticate: Bearer realm="varco"`, "needs the API token")
	}
	for _, path := range []string{"/v1/admin/override/list", "/v1/admin/new", "/v1/check/../admin/override/list", "/v1//admin/override/list", "/v1/%61dmin/override/list", "/debug/pprof/heap"} {
		a.post(path, "", 401)
		a.do("POST "+path, "", bearer(apiToken), 403, "cannot administer")
	}
	a.do("POST /v1/admin/override/list", "", bearer(adminToken), 200)
	a.do("POST /v1/check", "{}", http.Header{"authorization": {"bearer  " + apiToken}}, 200)
	a.do("POST /v1/check", "{}", http.Header{"Varco-Token": {apiToken}, "Authorization": {"Bearer a-proxys"}}, 200)
	for _, path := range []string{"/healthz", "/readyz", "/openapi.json"} {
		a.do("GET "+path, "", nil, 200)
	}

	for i, path := range []string{"/v1/auth", "/v1/auth/nginx", "/v1/auth/envoy/../../../healthz"} {
		a.do("GET "+path, "", bearer(apiToken), 401, "Www-Authenticate: Varco-Token")
		a.do("GET "+path, "", http.Header{"Varco-Token": {"an end user's", apiToken}, "Authorization": {"Bearer theirs"}, "Origin": {"https://example.com"}}, []int{200, 200, 429}[i])
	}

	a.SetAPITokens([]string{"next"})
	a.do("POST /v1/check", "{}", bearer(apiToken), 401, "does not know the token")
	a.do("POST /v1/check", "{}", bearer("next"), 200)
}

func TestRefundsNeedAToken(t *testing.T) {
	a := start(t).behind(server.Options{AdminTokens: []string{adminToken}})
	const key = `{"attributes": {"key": "k"}`
	a.post("/v1/charge", key+`, "cost": 5, "units": {"tokens": 50}}`, 200)
	a.post("/v1/charge", key+`, "cost": -1}`, 401, "a refund needs")
	a.post("/v1/charge", key+`, "cost": 1, "units": {"other": 1, "tokens": -1}}`, 401)
	limiter, refund := varcov1.NewLimiterClient(a.conn), &varcov1.ChargeRequest{Attributes: map[string]string{"key": "k"}, Cost: new(int64(-1))}
	if _, err := limiter.Charge(t.Context(), refund); status.Code(err) != codes.Unauthenticated {
		t.Errorf("Charge: got %v", err)
	}
	// Envoy would take an error for leave to pass, so its refund is only ignored.
	envoy, negative := rls.NewRateLimitServiceClient(a.conn), &rls.RateLimitRequest{Domain: "d", Descriptors: []*commonv3.RateLimitDescriptor{
		{Entries: []*commonv3.RateLimitDescriptor_Entry{{Key: "key", Value: "k"}}, IsNegativeHits: true},
	}}
	must(envoy.ShouldRateLimit(t.Context(), negative))
	a.post("/v1/limits", key+"}", 200, `"limit":10,"remaining":5`, `"limit":100,"remaining":50`)

	a.do("POST /v1/charge", key+`, "cost": -1}`, bearer(adminToken), 200)
	must(limiter.Charge(a.with(adminToken), refund))
	must(envoy.ShouldRateLimit(a.with(adminToken), negative))
	a.post("/v1/limits", key+"}", 200, `"limit":10,"remaining":8`)
}

// A proxy beside the node would make every caller look as local as this one.
func TestOffLoopbackAdministrationIsClosedEvenToALocalCaller(t *testing.T) {
	n, ports := start(t), must(server.Listen(netip.IPv4Unspecified(), 0, 0))
	defer server.Start(ports, n.node, server.Options{}).Shutdown(t.Context())
	local := func(addr string) string { return strings.Replace(addr, "0.0.0.0", "127.0.0.1", 1) }
	a := &api{t: t, http: n.http, conn: must(grpc.NewClient(local(ports.GRPC()), grpc.WithTransportCredentials(insecure.NewCredentials())))}
	defer a.conn.Close()
	for method, got := range a.codes(varcov1.Admin_ServiceDesc, "any") {
		if got != codes.PermissionDenied {
			t.Errorf("%s: got %v", method, got)
		}
	}
	for _, c := range []struct {
		path, body string
		want       int
	}{{"admin/override/list", "{}", 403}, {"charge", `{"cost": -1}`, 403}, {"charge", `{"cost": 1}`, 200}} {
		if got := a.statusOf(must(http.NewRequest(http.MethodPost, "http://"+local(ports.HTTP())+"/v1/"+c.path, strings.NewReader(c.body)))); got != c.want {
			t.Errorf("%s %s: got %d", c.path, c.body, got)
		}
	}
}

func TestWebPagesCannotSpendOrRefund(t *testing.T) {
	a := start(t)
	const key = `{"attributes": {"key": "k"}`
	a.post("/v1/check", key+"}", 200)
	for _, origin := range []string{"https://example.com", "null"} {
		page := http.Header{"Origin": {origin}, "Content-Type": {"text/plain"}}
		a.do("POST /v1/charge", key+`, "cost": -1}`, page, 403, "web pages")
		a.do("POST /v1/charge", key+`, "cost": 9}`, page, 403)
		a.do("POST /v1/check", key+"}", page, 403)
	}
	a.post("/v1/limits", key+"}", 200, `"limit":10,"remaining":9`)

	// After DNS rebinding a page's GET differs from curl's only in its Host.
	for host, want := range map[string]int{"rebound.example:8429": 403, "127.0.0.1.example": 403, "LOCALHOST:8429": 405, "[::1]:8429": 405} {
		request := must(http.NewRequest(http.MethodGet, "http://"+a.ports.HTTP()+"/v1/admin/override/list", nil))
		request.Host = host
		if got := a.statusOf(request); got != want {
			t.Errorf("%s: got %d, want %d", host, got, want)
		}
	}
}

type logBuffer struct {
	mu   sync.Mutex
	text bytes.Buffer
}

func (l *logBuffer) Write(p []byte) (int, error) {
	l.mu.Lock()
	defer l.mu.Unlock()
	return l.text.Write(p)
}

// take returns what was logged since the last time.
func (l *logBuffer) take() string {
	l.mu.Lock()
	defer l.mu.Unlock()
	return string(must(io.ReadAll(&l.text)))
}

func TestEveryChangeIsLogged(t *testing.T) {
	var log logBuffer
	a := start(t).behind(server.Options{Logger: slog.New(slog.NewTextHandler(&log, &slog.HandlerOptions{Level: slog.LevelError}))})
	const secret = "sk-live-4242"
	ctx, admin, key := t.Context(), varcov1.NewAdminClient(a.conn), map[string]string{"key": secret}
	logged := func(_ any, texts ...string) {
		t.Helper()
		got := log.take()
		if strings.Count(got, "\n") != min(len(texts), 1) || strings.Contains(got, secret) {
			t.Errorf("want %q in one line without the key: %s", texts, got)
		}
		for _, text := range texts {
			if !strings.Contains(got, text) || !strings.Contains(got, "from=127.0.0.1:") {
				t.Errorf("no %s, or no sender, in %s", text, got)
			}
		}
	}
	bucket := &varcov1.BucketRequest{Limit: "calls", Attributes: key}
	subject := "limit=calls subject=" + must(admin.GetBucket(ctx, bucket)).Subject
	logged(nil)
	logged(must(admin.ResetBucket(ctx, bucket)), `msg="admin change" action="bucket reset" `+subject)
	grant := fmt.Sprintf(`{"limit": "calls", "attributes": {"key": %q}, "id": "a\nb", "units": 5, "expires_at": "2100-01-01T00:00:00Z"}`, secret)
	logged(a.post("/v1/admin/bucket/grant", grant, 200), subject+` id="a\nb" units=5 expires_at=2100-01-01T00:00:00`)
	logged(a.post("/v1/admin/bucket/grant", grant, 200, `"applied":false`))
	logged(a.post("/v1/admin/bucket/grant", `{"limit": "calls"}`, 400))
	logged(must(admin.SetOverride(ctx, &varcov1.SetOverrideRequest{Limit: "calls", Attributes: key, Rate: "3/s", Note: "trial"})), subject+" rate=3/s note=trial")
	logged(must(admin.DeleteOverride(ctx, &varcov1.DeleteOverrideRequest{Limit: "calls", Attributes: key})), `"override delete" `+subject)

	source := strings.NewReplacer("2/day", "4/day", "{country: NO}", "{key: "+secret+"}", "status: 402", "variants: [{name: v, match: {key: "+secret+"}, rate: 2/day}]").Replace(testPolicy) +
		"  - {name: extra, match: {key: " + secret + "}, rate: 1/s}\n"
	logged(must(admin.ApplyPolicy(ctx, &varcov1.ApplyPolicyRequest{Source: []byte(source)})), "revision=2", "~ login: rate: 2/day, burst 2 -> 4/day", "~ north: match", "+ extra: 1/s", "variant v added")
	logged(must(admin.RollbackPolicy(ctx, &varcov1.RollbackPolicyRequest{})), "revision=3", "~ login: rate: 4/day, burst 4 -> 2/day", "- extra")
	logged(must(admin.RollbackPolicy(ctx, &varcov1.RollbackPolicyRequest{Revision: 3})))

	var err error
	for file := must(admin.SaveSnapshot(ctx, &varcov1.SaveSnapshotRequest{})); err == nil; {
		_, err = file.Recv()
	}
	logged(nil, `action="snapshot save" whole=true`)
}
