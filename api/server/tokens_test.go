package server_test

import (
	"encoding/json"
	"fmt"
	"net/http"
	"strings"
	"testing"
	"time"

	"google.golang.org/grpc"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"
	"google.golang.org/protobuf/types/known/timestamppb"

	"github.com/varco-limiter/varco/api/varcov1"
)

// as posts to a route of administration with a token.
func (a *api) as(token, route, body string, status int, texts ...string) string {
	a.t.Helper()
	return a.do("POST /v1/admin/"+route, body, bearer(token), status, texts...)
}

func (a *api) field(answer, name string) string {
	var fields map[string]any
	if err := json.Unmarshal([]byte(answer), &fields); err != nil {
		a.t.Fatal(err)
	}
	return fmt.Sprint(fields[name])
}

func TestNoTokenMakesOrRevokesAStrongerOne(t *testing.T) {
	a := guarded(t)
	a.token("root", "read,policy,tokens")
	a.token("editor", "policy", "plan")
	lead := a.field(a.as(adminToken, "token/create", `{"name": "Lead", "rights": ["read", "tokens"], "limits": ["plan*"], "expires_at": "2090-01-01T00:00:00Z"}`, 200,
		`"name":"lead"`, `"created_by":"(admin token)"`, `"warnings":[]`), "token")
	const until = `, "expires_at": "2090-01-01T00:00:00Z"}`
	for body, why := range map[string]string{
		`["read", "support"], "limits": ["plan"]` + until: "rights that it lacks: support",
		`["read"]` + until:                                                    "confined to the limits plan*",
		`["read"], "limits": ["pla*"]` + until:                                "confined to the limits plan*",
		`["read"], "limits": ["plan", "*plan"]` + until:                       "confined to the limits plan*",
		`["read"], "limits": ["plan"]}`:                                       "expires at 2090-01-01T00:00:00Z",
		`["read"], "limits": ["plan"], "expires_at": "2090-01-01T00:00:01Z"}`: "expires at 2090-01-01T00:00:00Z",
	} {
		a.as(lead, "token/create", `{"name": "more", "rights": `+body, 403, why)
	}
	for body, field := range map[string]string{
		`{"name": "a"}`: "rights", `{"name": "a", "rights": ["all"]}`: "rights", `{"name": "root", "rights": ["read"]}`: "name",
		`{"name": "a", "rights": ["read"], "limits": [""]}`: "limits", `{"name": "a", "rights": ["read"], "expires_at": "2001-01-01T00:00:00Z"}`: "expires_at",
	} {
		a.as(adminToken, "token/create", body, 400, `"field":"`+field+`"`)
	}
	desk := a.field(a.as(lead, "token/create", `{"name": "desk", "rights": ["read"], "limits": ["plan-*-eu"]`+until, 200, `"created_by":"lead"`, "matches no limit"), "token")

	if list := a.as(lead, "token/list", "", 200, `"name":"desk"`, `"name":"editor"`); strings.Contains(list, "root") || strings.Contains(list, desk) {
		t.Errorf("a confined token sees %s", list)
	}
	a.as(lead, "token/revoke", `{"name": "root"}`, 404, "no token is named")
	a.as(lead, "token/revoke", `{"name": "editor"}`, 403, "rights that it lacks: policy")
	a.as(adminToken, "token/revoke", `{"name": "LEAD"}`, 200, `"created_tokens":["desk"]`, `"unconfirmed":[]`)
	a.as(desk, "status", "", 200)

	// The name is free again, and its old token stays revoked.
	a.as(a.token("lead", "read"), "status", "", 200)
	a.as(lead, "status", "", 401, "it has been revoked")
}

func TestARestoreBringsNoTokenBackOrIn(t *testing.T) {
	a := guarded(t)
	ops, old := a.token("ops", "operate"), a.token("old", "read,tokens")
	file := a.as(ops, "snapshot/save", "", 200)
	a.as(adminToken, "token/revoke", `{"name": "old"}`, 200)
	later := a.token("later", "read")
	a.as(ops, "snapshot/restore?force=true", file, 200)
	a.as(old, "status", "", 401)
	a.as(later, "status", "", 200)

	t.Run("a new region takes the file's", func(t *testing.T) {
		b := guarded(t)
		b.as(adminToken, "snapshot/restore", file, 200)
		b.as(old, "status", "", 200)
		b.as(later, "status", "", 401)
	})
}

func TestANodeWithoutATokenFileStaysOpenAndSaysSo(t *testing.T) {
	a := start(t)
	desk := a.field(a.post("/v1/admin/token/create", `{"name": "desk", "rights": ["read"]}`, 200, "start it with --admin-token-file", `"created_by":"(no token)"`), "token")
	a.as(desk, "status", "", 200)
	a.as(desk, "policy/rollback", "", 403, "this needs the right policy, and the token desk has only: read")
	a.do("POST /v1/check", "{}", bearer(desk), 403)
	if _, err := varcov1.NewLimiterClient(a.conn).Check(a.with(desk), &varcov1.CheckRequest{}); status.Code(err) != codes.PermissionDenied {
		t.Errorf("Check: %v", err)
	}
	a.post("/v1/admin/token/revoke", `{"name": "desk"}`, 200)
	a.as(desk, "status", "", 401)
	// An end user must not be able to turn a gateway's question into an error.
	a.do("GET /v1/auth", "", http.Header{"Varco-Token": {desk}}, 200)
}

// None of the streams sends anything to prompt its end.
func TestATokensEndReachesItsOpenCalls(t *testing.T) {
	a := guarded(t)
	limiter, app, ops := varcov1.NewLimiterClient(a.conn), a.token("app", "check"), a.token("ops", "operate,read")
	open := func(token string) func() error {
		stream := must(limiter.CheckStream(a.with(token)))
		_ = stream.Send(&varcov1.CheckStreamRequest{})
		must(stream.Recv())
		return func() error { _, err := stream.Recv(); return err }
	}
	checks := open(app)
	restore := must(varcov1.NewAdminClient(a.conn).RestoreSnapshot(a.with(ops)))
	held := must(a.conn.NewStream(a.with(ops), &grpc.StreamDesc{ClientStreams: true}, varcov1.Admin_Status_FullMethodName))
	a.do("POST /v1/check", "{}", bearer(app), 200)

	a.as(adminToken, "token/revoke", `{"name": "app"}`, 200)
	a.as(adminToken, "token/revoke", `{"name": "ops"}`, 200)
	a.do("POST /v1/check", "{}", bearer(app), 401) // on the connection that was kept alive
	_ = held.SendMsg(&varcov1.StatusRequest{})
	_ = held.CloseSend()
	ends := map[string]error{
		"a stream of checks": checks(), "a restore": restore.RecvMsg(new(varcov1.RestoreSnapshotResponse)),
		"a call whose message came late": held.RecvMsg(new(varcov1.StatusResponse)),
	}
	if !testing.Short() {
		brief := &varcov1.CreateTokenRequest{Name: "brief", Rights: []string{"check"}, ExpiresAt: timestamppb.New(time.Now().Add(5 * time.Second))}
		ends["a stream whose token expires"] = open(must(varcov1.NewTokensClient(a.conn).CreateToken(a.with(adminToken), brief)).Token)()
	}
	for what, err := range ends {
		if status.Code(err) != codes.Unauthenticated {
			t.Errorf("%s ended with %v", what, err)
		}
	}
}

func TestAPolicyCannotMakeAnAttributeOfAGatewaysToken(t *testing.T) {
	a := guarded(t)
	ci := a.token("ci", "policy,read")
	source := "identify: {headers: {tenant: Varco-Token, user: X-User}}\nlimits: [{name: l, per: user, rate: 5/s}]"
	a.as(ci, "policy/apply", fmt.Sprintf(`{"source": %q}`, source), 200)
	mark := a.field(a.as(ci, "probe/open", "", 200), "mark")
	a.do("GET /v1/auth", "", http.Header{"Varco-Token": {apiToken}, "X-User": {mark}}, 200)
	if seen := a.as(ci, "probe/close", `{"mark": "`+mark+`"}`, 200, `"name":"user"`); strings.Contains(seen, apiToken) {
		t.Errorf("the probe saw %s", seen)
	}
}
