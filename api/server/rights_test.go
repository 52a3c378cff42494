package server_test

import (
	"context"
	"encoding/json"
	"net/http"
	"slices"
	"strings"
	"testing"

	"google.golang.org/grpc"
	"google.golang.org/grpc/codes"
	reflectionpb "google.golang.org/grpc/reflection/grpc_reflection_v1"
	"google.golang.org/grpc/status"
	"google.golang.org/protobuf/proto"
	"google.golang.org/protobuf/reflect/protoreflect"
	"google.golang.org/protobuf/reflect/protoregistry"
	"google.golang.org/protobuf/types/known/emptypb"

	"github.com/varco-limiter/varco/api/server"
	"github.com/varco-limiter/varco/api/varcov1"
	"github.com/varco-limiter/varco/bucket/rights"
)

// A class is who gets past the gate with an empty request.
type class struct {
	// any has the rights of which one is enough. With none, no token is needed.
	any rights.Set
	// whole is set if a token that is confined to limits is refused, even so.
	whole bool
}

// classes has every route, and every gRPC method that has no route of administration. It is written
// apart from the options in the .proto files, so that giving a right more reach takes two edits.
// A key that ends in / stands for all that follow it.
var classes = map[string]class{
	"/healthz": {}, "/readyz": {}, "/metrics": {}, "/openapi.json": {},
	"/grpc.health.v1.Health/": {}, "/grpc.reflection.v1.ServerReflection/": {}, "/grpc.reflection.v1alpha.ServerReflection/": {},

	"/v1/check": {any: rights.Check}, "/v1/check/batch": {any: rights.Check}, "/v1/limits": {any: rights.Check},
	"/v1/reserve": {any: rights.Check}, "/v1/settle": {any: rights.Check}, "/v1/extend": {any: rights.Check},
	"/v1/heartbeat": {any: rights.Check}, "/v1/blocks/take": {any: rights.Check}, "/v1/blocks/return": {any: rights.Check},
	"/v1/charge": {any: rights.Check}, "/v1/auth": {any: rights.Check}, "/v1/auth/": {any: rights.Check},
	"/envoy.service.ratelimit.v3.RateLimitService/ShouldRateLimit": {any: rights.Check},

	"/varco.v1.Limiter/Check": {any: rights.Check}, "/varco.v1.Limiter/CheckBatch": {any: rights.Check},
	"/varco.v1.Limiter/CheckStream": {any: rights.Check}, "/varco.v1.Limiter/Limits": {any: rights.Check},
	"/varco.v1.Limiter/Reserve": {any: rights.Check}, "/varco.v1.Limiter/Settle": {any: rights.Check},
	"/varco.v1.Limiter/Extend": {any: rights.Check}, "/varco.v1.Limiter/Charge": {any: rights.Check},
	"/varco.v1.Limiter/TakeBlocks": {any: rights.Check}, "/varco.v1.Limiter/ReturnBlocks": {any: rights.Check},

	"/v1/admin/status":         {any: rights.Read},
	"/v1/admin/traffic":        {any: rights.Read},
	"/v1/admin/audit/list":     {any: rights.Read},
	"/v1/admin/why":            {any: rights.Read},
	"/v1/admin/usage":          {any: rights.Read},
	"/v1/admin/probe/open":     {any: rights.Read},
	"/v1/admin/probe/close":    {any: rights.Read},
	"/v1/admin/policy/get":     {any: rights.Read, whole: true},
	"/v1/admin/policy/history": {any: rights.Read, whole: true},
	"/v1/admin/bucket/get":     {any: rights.Read},
	"/v1/admin/bucket/replica": {any: rights.Read},
	"/v1/admin/ban/list":       {any: rights.Read},
	"/v1/admin/override/list":  {any: rights.Read},
	"/v1/admin/adaptive/list":  {any: rights.Read},

	"/v1/admin/ban/lift":        {any: rights.Support},
	"/v1/admin/bucket/reset":    {any: rights.Support},
	"/v1/admin/bucket/revoke":   {any: rights.Support},
	"/v1/admin/bucket/grant":    {any: rights.Support},
	"/v1/admin/override/set":    {any: rights.Support},
	"/v1/admin/override/delete": {any: rights.Support},
	"/v1/admin/override/sync":   {any: rights.Support},

	"/v1/admin/policy/apply":    {any: rights.Policy, whole: true},
	"/v1/admin/policy/rollback": {any: rights.Policy, whole: true},
	"/v1/admin/adaptive/freeze": {any: rights.Policy},
	"/v1/admin/adaptive/resume": {any: rights.Policy},

	"/v1/admin/node/drain":       {any: rights.Operate, whole: true},
	"/v1/admin/node/remove":      {any: rights.Operate, whole: true},
	"/v1/admin/snapshot/save":    {any: rights.Operate, whole: true},
	"/v1/admin/snapshot/restore": {any: rights.Operate, whole: true},
	"/debug/pprof/":              {any: rights.Operate, whole: true},

	"/v1/admin/token/create": {any: rights.Tokens},
	"/v1/admin/token/list":   {any: rights.Tokens},
	"/v1/admin/token/revoke": {any: rights.Tokens},
}

func classOf(name string) (class, bool) {
	for key, c := range classes {
		if key == name || strings.HasSuffix(key, "/") && strings.HasPrefix(name, key) {
			return c, true
		}
	}
	return class{}, false
}

// guarded returns a node with both token files.
func guarded(t *testing.T) *api {
	return start(t).behind(server.Options{AdminTokens: []string{adminToken}, APITokens: []string{apiToken}})
}

// token makes a named token with the admin token. Its rights have commas between them.
func (a *api) token(name, can string, limits ...string) string {
	request := &varcov1.CreateTokenRequest{Name: name, Rights: strings.Split(can, ","), Limits: limits}
	return must(varcov1.NewTokensClient(a.conn).CreateToken(a.with(adminToken), request)).Token
}

// A door is one route or one gRPC method.
type door struct {
	name, class string
	// admits sends an empty request, and reports whether it got past the gate.
	admits func(token string) bool
}

// routes has those of the OpenAPI document, which another test holds to the server's own.
func (a *api) routes() (doors []door) {
	var document struct{ Paths map[string]map[string]any }
	if err := json.Unmarshal([]byte(a.do("GET /openapi.json", "", nil, 200)), &document); err != nil {
		a.t.Fatal(err)
	}
	for path, operations := range document.Paths {
		method := map[bool]string{true: http.MethodPost, false: http.MethodGet}[operations["post"] != nil]
		doors = append(doors, door{name: path, class: path, admits: func(token string) bool {
			url := "http://" + a.ports.HTTP() + strings.Replace(path, "{path}", "cmdline", 1)
			request := must(http.NewRequest(method, url, strings.NewReader("{}")))
			request.Header.Set("Varco-Token", token)
			response, err := a.http.Do(request)
			if err != nil {
				panic(err)
			}
			defer response.Body.Close()
			limited := response.Header.Get("Varco-Status") != "" // nginx gets a denial as a 403
			return limited || response.StatusCode != http.StatusUnauthorized && response.StatusCode != http.StatusForbidden
		}})
	}
	return doors
}

// methods has those of every service that the server says it has.
func (a *api) methods() (doors []door) {
	reflection := must(reflectionpb.NewServerReflectionClient(a.conn).ServerReflectionInfo(a.t.Context()))
	_ = reflection.Send(&reflectionpb.ServerReflectionRequest{MessageRequest: &reflectionpb.ServerReflectionRequest_ListServices{}})
	for _, service := range must(reflection.Recv()).GetListServicesResponse().Service {
		methods := must(protoregistry.GlobalFiles.FindDescriptorByName(protoreflect.FullName(service.Name))).(protoreflect.ServiceDescriptor).Methods()
		for i := range methods.Len() {
			m := methods.Get(i)
			d := door{name: "/" + service.Name + "/" + string(m.Name()), class: proto.GetExtension(m.Options(), varcov1.E_HttpPath).(string)}
			if d.class == "" {
				d.class = d.name
			}
			d.admits = func(token string) bool {
				ctx, cancel := context.WithCancel(a.with(token))
				defer cancel()
				stream := must(a.conn.NewStream(ctx, &grpc.StreamDesc{ClientStreams: true, ServerStreams: true}, d.name))
				_ = stream.SendMsg(new(emptypb.Empty))
				_ = stream.CloseSend()
				code := status.Code(stream.RecvMsg(new(emptypb.Empty)))
				return code != codes.Unauthenticated && code != codes.PermissionDenied
			}
			doors = append(doors, d)
		}
	}
	return doors
}

func TestEveryRouteAndMethodAgainstEveryRight(t *testing.T) {
	a := guarded(t)
	type holder struct {
		name     string
		token    string
		can      rights.Set
		confined bool
	}
	holders := []holder{
		{"nobody", "", 0, false}, {"a stranger", rights.NewToken(), 0, false},
		{"the API token", apiToken, rights.Check | rights.Refund, false}, {"the admin token", adminToken, rights.All, false},
	}
	for _, name := range rights.All.Names() {
		right := must(rights.Parse(name))
		others := strings.Join((rights.All &^ right).Names(), ",")
		holders = append(holders,
			holder{name, a.token(name, name), right, false},
			holder{name + ", confined", a.token("confined-"+name, name, "plan*"), right, true})
		if !testing.Short() {
			holders = append(holders, holder{"all but " + name, a.token("not-"+name, others), rights.All &^ right, false})
		}
	}
	doors := slices.Concat(a.routes(), a.methods())
	for _, d := range doors {
		c, classified := classOf(d.class)
		if !classified {
			t.Errorf("%s is not classified: add %s to classes", d.name, d.class)
			continue
		}
		for _, h := range holders {
			want := c.any == 0 || h.can&c.any != 0 && (!h.confined || !c.whole)
			if got := d.admits(h.token); got != want {
				t.Errorf("%s admits %s: %v", d.name, h.name, got)
			}
		}
	}
	for key := range classes {
		if !slices.ContainsFunc(doors, func(d door) bool { return strings.HasPrefix(d.class, key) }) {
			t.Errorf("%s is classified, and not served", key)
		}
	}
}

func TestAChargeNeedsTheRightsOfItsAmounts(t *testing.T) {
	a := guarded(t)
	tokens := map[string]string{"check": a.token("c", "check"), "refund": a.token("r", "refund"), "both": a.token("b", "check,refund")}
	a.do("POST /v1/charge", `{"cost": -10}`, bearer(a.token("desk", "read,support")), 403, "needs the right refund")
	for _, c := range []struct {
		cost, tokens int64
		may          string
	}{{1, 5, "check both"}, {0, 0, "check both"}, {-1, 0, "refund both"}, {0, -5, "refund both"}, {-1, 5, "both"}, {1, -5, "both"}} {
		request := &varcov1.ChargeRequest{Attributes: map[string]string{"key": "k"}, Cost: &c.cost, Units: map[string]int64{"tokens": c.tokens}}
		for can, token := range tokens {
			wantStatus, wantCode := 403, codes.PermissionDenied
			if strings.Contains(c.may, can) {
				wantStatus, wantCode = 200, codes.OK
			}
			a.do("POST /v1/charge", string(must(json.Marshal(request))), bearer(token), wantStatus)
			if _, err := varcov1.NewLimiterClient(a.conn).Charge(a.with(token), request); status.Code(err) != wantCode {
				t.Errorf("%+v with %s: %v", c, can, err)
			}
		}
	}
}
