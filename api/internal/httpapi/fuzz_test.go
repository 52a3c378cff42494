package httpapi

import (
	"bytes"
	"encoding/json"
	"errors"
	"net"
	"testing"

	"github.com/valyala/fasthttp"
	"google.golang.org/protobuf/encoding/protojson"
	"google.golang.org/protobuf/proto"

	"github.com/varco-limiter/varco/api/internal/access"
	"github.com/varco-limiter/varco/api/internal/call"
	"github.com/varco-limiter/varco/api/varcov1"
	"github.com/varco-limiter/varco/bucket"
)

func namesAFault(t *testing.T, err error) {
	t.Helper()
	if _, ok := errors.AsType[*bucket.InputError](err); !ok {
		t.Errorf("it would be a 500: %v", err)
	}
}

func isJSON(body []byte) bool { return json.Valid(bytes.TrimPrefix(body, []byte("\uFEFF"))) }

// FuzzDecodeMessage holds the routes off the hot path to protojson, where both read a body.
func FuzzDecodeMessage(f *testing.F) {
	f.Add([]byte(`{"limit": "a", "attributes": {"k": "\u00e9"}, "units": 5e1, "id": 7, "expires_at": "2030-01-31T18:00:00.5+01:00"}`))
	f.Add([]byte(`{"rate": "1/s", "burst": 3, "starts_on": 31, "block": true, "expires_at": null}`))
	f.Add([]byte(`{"reservation": "r", "units": {"tokens": -1}}`))
	f.Fuzz(func(t *testing.T, body []byte) {
		for _, got := range []proto.Message{
			new(varcov1.GrantRequest), new(varcov1.SetOverrideRequest), new(varcov1.DeleteOverrideRequest), new(varcov1.SettleRequest), new(varcov1.ExtendRequest),
		} {
			want := got.ProtoReflect().New().Interface()
			switch err := decodeMessage(body, got); {
			case err != nil:
				namesAFault(t, err)
			case !isJSON(body):
				t.Errorf("read %v from what is not JSON", got)
			case protojson.Unmarshal(body, want) == nil && !proto.Equal(got, want):
				t.Errorf("got %v, want %v", got, want)
			}
		}
	})
}

func FuzzDecodeBatch(f *testing.F) {
	f.Add([]byte(`{"checks": [{"attributes": {"a": "\n"}, "rates": {"l": "1/s"}}, {}]}`))
	f.Fuzz(func(t *testing.T, body []byte) {
		c := &call.Call{Op: call.Batch}
		if err := decodeCall(body, c); err != nil {
			namesAFault(t, err)
			return
		}
		var want struct{ Checks []json.RawMessage }
		if err := json.Unmarshal(bytes.TrimPrefix(body, []byte("\uFEFF")), &want); err != nil || len(want.Checks) != len(c.Checks) {
			t.Errorf("got %d checks, want %d; %v", len(c.Checks), len(want.Checks), err)
		}
	})
}

// FuzzTargets expects no spelling of a path to take the API token to an administrator's route.
func FuzzTargets(f *testing.F) {
	for _, seed := range []string{"/v1/check/../admin/x", "/v1/auth/../admin/x", "//v1/%61dmin/x", "http://a/v1/admin/x", "/healthz/../debug/x", "/v1/check?/v1/admin/x"} {
		f.Add(seed)
	}
	gate, limiter := new(access.Gate), newGatewayRig(f, "limits: []").limiter
	gate.SetAPITokens([]string{"api"})
	f.Fuzz(func(t *testing.T, target string) {
		closed := route{handle: func(*fasthttp.RequestCtx) { t.Error("it got in") }}
		var ctx fasthttp.RequestCtx
		ctx.Init(new(fasthttp.Request), &net.TCPAddr{}, nil)
		ctx.Request.SetRequestURI(target)
		ctx.Request.Header.SetMethod(fasthttp.MethodPost)
		ctx.Request.Header.Set(access.Header, "api")
		guard(gate, newForwardAuth(limiter, noLog).before(routes{"/v1/admin/x": closed, "/debug/x": closed}.serve))(&ctx)
		if status := ctx.Response.StatusCode(); status >= 500 {
			t.Errorf("got %d: %s", status, ctx.Response.Body())
		}
	})
}
