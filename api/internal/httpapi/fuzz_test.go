package httpapi

import (
	"net"
	"testing"

	"github.com/valyala/fasthttp"

	"github.com/varco-limiter/varco/api/internal/access"
)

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
		guard(gate, nil, newForwardAuth(limiter, noLog).before(routes{"/v1/admin/x": closed, "/debug/x": closed}.serve))(&ctx)
		if status := ctx.Response.StatusCode(); status >= 500 {
			t.Errorf("got %d: %s", status, ctx.Response.Body())
		}
	})
}
