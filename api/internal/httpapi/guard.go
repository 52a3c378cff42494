package httpapi

import (
	"bytes"
	"context"

	"github.com/valyala/fasthttp"

	"github.com/varco-limiter/varco/api/internal/access"
	"github.com/varco-limiter/varco/api/internal/call"
)

// needOf classifies a resolved path. What nobody has classified is for the admin token files.
func (rs routes) needOf(path []byte) access.Need {
	switch string(path) {
	case "/healthz", "/readyz", "/metrics", "/openapi.json":
		return access.Nothing
	case "/v1/charge":
		return access.Charge
	}
	if bytes.HasPrefix(path, []byte(pprofPath)) {
		return access.Profile
	}
	if bytes.HasPrefix(path, []byte("/v1/")) && !bytes.HasPrefix(path, []byte("/v1/admin")) {
		return access.Check
	}
	if isConsole(path) {
		return access.Nothing // It takes each of its own calls through the gate.
	}
	return rs[string(path)].need
}

// guard lets through to next only what gate admits.
func guard(gate *access.Gate, rs routes, next fasthttp.RequestHandler) fasthttp.RequestHandler {
	return func(ctx *fasthttp.RequestCtx) {
		var err error
		if d, _ := dialectOf(ctx.Request.Header.RequestURI()); d == notAuth {
			err = admit(gate, rs.needOf(ctx.Path()), ctx)
		} else if !gate.ChecksAreOpen() {
			// Authorization and Origin are the end user's here. Where checks are open the token may be
			// too, so it is not read: refusing it would make a gateway that fails open let the user pass.
			err = admitWith(gate, access.Check, ctx, access.Credentials{From: ctx.RemoteAddr(), Token: lastLine(&ctx.Request.Header, access.Header, "")})
		}
		if err != nil {
			lingerForBody(ctx)
			fail(ctx, err)
			return
		}
		next(ctx)
	}
}

type identityKey struct{}

func admit(gate *access.Gate, need access.Need, ctx *fasthttp.RequestCtx) error {
	return admitWith(gate, need, ctx, credentialsOf(ctx))
}

// admitWith notes in ctx whom it has admitted.
func admitWith(gate *access.Gate, need access.Need, ctx *fasthttp.RequestCtx, c access.Credentials) error {
	id, err := gate.Identify(need, c)
	if err == nil {
		ctx.SetUserValue(identityKey{}, id)
	}
	return err
}

// admitAmounts admits a charge for what it turns out to do. It returns the context to decide any call in.
func admitAmounts(gate *access.Gate, ctx *fasthttp.RequestCtx, c *call.Call) (context.Context, error) {
	if c.Op == call.Charge && c.Spends() {
		if err := admit(gate, access.Check, ctx); err != nil {
			return nil, err
		}
	}
	if !c.Refunds() {
		return forChecks(ctx), nil
	}
	if err := admit(gate, access.Refund, ctx); err != nil {
		return nil, err
	}
	return fromCaller(ctx), nil
}

// forChecks is a context that has only the confinement of a request's token. It allocates nothing.
func forChecks(ctx *fasthttp.RequestCtx) context.Context {
	if id, ok := ctx.UserValue(identityKey{}).(*access.Identity); ok {
		return id.Context()
	}
	return context.Background()
}

// credentialsOf returns strings that point into ctx.
func credentialsOf(ctx *fasthttp.RequestCtx) access.Credentials {
	h := &ctx.Request.Header
	c := access.Credentials{
		From:  ctx.RemoteAddr(),
		Token: view(h.Peek(access.Header)),
		Page:  h.Peek(fasthttp.HeaderOrigin) != nil || h.Peek("Sec-Fetch-Site") != nil,
		Host:  view(h.Host()),
	}
	if c.Token == "" {
		c.Token = access.Bearer(view(h.Peek(fasthttp.HeaderAuthorization)))
	}
	return c
}

const bearerChallenge = `Bearer realm="varco"`

// challenge names the way to send a token. A gateway may pass it on to an end user,
// whose own bearer token is not at fault.
func challenge(ctx *fasthttp.RequestCtx) string {
	if d, _ := dialectOf(ctx.Request.Header.RequestURI()); d != notAuth {
		return access.Header
	}
	return bearerChallenge
}

// fromCaller is the context of a request that has been admitted, with its sender.
func fromCaller(ctx *fasthttp.RequestCtx) context.Context {
	return access.WithCaller(context.Background(), callerOf(ctx, *ctx.UserValue(identityKey{}).(*access.Identity)))
}

func callerOf(ctx *fasthttp.RequestCtx, id access.Identity) access.Caller {
	caller := access.Caller{Identity: id, Addr: ctx.RemoteAddr()}
	if c, ok := ctx.Conn().(*conn); ok {
		caller.TLS = c.TLS()
	}
	return caller
}
