package httpapi

import (
	"context"

	"github.com/valyala/fasthttp"
	"google.golang.org/protobuf/proto"

	"github.com/varco-limiter/varco/api/apijson"
	"github.com/varco-limiter/varco/api/internal/access"
	"github.com/varco-limiter/varco/api/internal/call"
	"github.com/varco-limiter/varco/api/internal/fromjson"
	"github.com/varco-limiter/varco/api/internal/render"
	"github.com/varco-limiter/varco/api/varcov1"
)

// No handler uses its RequestCtx as a context: fasthttp cancels that one on
// shutdown, just when the checks in flight must finish. The node bounds its waits.

type route struct {
	// probe marks a route for GET and HEAD. The others take POST.
	probe  bool
	handle fasthttp.RequestHandler
}

type routes map[string]route

func newRoutes(gate *access.Gate, limiter *call.Limiter, admin varcov1.AdminServer, ready func() error) routes {
	return routes{
		"/v1/check":       decide(gate, limiter, call.Check),
		"/v1/check/batch": decide(gate, limiter, call.Batch),
		"/v1/limits":      decide(gate, limiter, call.Limits),
		"/v1/reserve":     decide(gate, limiter, call.Reserve),
		"/v1/charge":      decide(gate, limiter, call.Charge),
		"/v1/settle":      method(limiter.Settle),
		"/v1/extend":      method(limiter.Extend),

		"/v1/admin/bucket/get":      method(admin.GetBucket),
		"/v1/admin/bucket/reset":    method(admin.ResetBucket),
		"/v1/admin/bucket/grant":    method(admin.Grant),
		"/v1/admin/override/set":    method(admin.SetOverride),
		"/v1/admin/override/list":   method(admin.ListOverrides),
		"/v1/admin/override/delete": method(admin.DeleteOverride),

		"/healthz": probe(func() error { return nil }),
		"/readyz":  probe(ready),

		"/openapi.json": openAPI(),
	}
}

func (rs routes) serve(ctx *fasthttp.RequestCtx) {
	switch r, found := rs[string(ctx.Path())]; {
	case !found:
		refuse(ctx, fasthttp.StatusNotFound, "there is no such route; a check is POST /v1/check")
	case r.probe && !ctx.IsGet() && !ctx.IsHead():
		ctx.Response.Header.Set(fasthttp.HeaderAllow, "GET, HEAD")
		refuse(ctx, fasthttp.StatusMethodNotAllowed, "this route takes GET")
	case !r.probe && !ctx.IsPost():
		ctx.Response.Header.Set(fasthttp.HeaderAllow, "POST")
		refuse(ctx, fasthttp.StatusMethodNotAllowed, "this route takes POST, with a JSON body")
	default:
		r.handle(ctx)
	}
}

// decide serves a route whose request is checks. It allocates nothing.
func decide(gate *access.Gate, limiter *call.Limiter, op call.Op) route {
	return route{handle: func(ctx *fasthttp.RequestCtx) {
		c := call.New(op)
		defer c.Release()
		err := fromjson.Call(ctx.PostBody(), c)
		if err == nil && c.Refunds() {
			err = admit(gate, access.Refund, ctx)
		}
		if err == nil {
			err = limiter.Decide(context.Background(), traced(limiter, ctx, c))
		}
		if err != nil {
			fail(ctx, err)
			return
		}
		answer(&ctx.Response, c)
	}}
}

func answer(r *fasthttp.Response, c *call.Call) {
	contentType, b := typeJSON, c.Out
	switch c.Op {
	case call.Batch:
		b = append(b, `{"decisions":[`...)
		for i := range c.Decisions {
			if i > 0 {
				b = append(b, ',')
			}
			b = apijson.AppendDecision(b, &c.Decisions[i])
		}
		b = append(b, "]}"...)
	case call.Limits:
		d := &c.Decisions[0]
		b = apijson.AppendLimits(render.Headers(&r.Header, d, b)[:0], d)
		r.Header.Del(fasthttp.HeaderRetryAfter) // this request was not refused
	default:
		d := &c.Decisions[0]
		b = apijson.AppendDecision(render.Headers(&r.Header, d, b)[:0], d)
		if !d.Allowed {
			r.SetStatusCode(int(d.Status))
			contentType = typeProblem
		}
	}
	c.Out = append(b, '\n')
	r.Header.SetContentTypeBytes(contentType)
	r.SetBody(c.Out)
}

// method serves a gRPC method as JSON, so that the two APIs cannot drift apart.
func method[In any, Request interface {
	*In
	proto.Message
}, Response proto.Message](do func(context.Context, Request) (Response, error)) route {
	return route{handle: func(ctx *fasthttp.RequestCtx) {
		request, body := Request(new(In)), ctx.PostBody()
		if len(body) == 0 {
			body = []byte("{}")
		}
		if err := fromjson.Message(body, request); err != nil {
			fail(ctx, err)
			return
		}
		response, err := do(fromCaller(ctx), request)
		if err != nil {
			fail(ctx, err)
			return
		}
		ctx.SetContentTypeBytes(typeJSON)
		ctx.SetBody(append(apijson.AppendMessage(nil, response), '\n'))
	}}
}

func probe(healthy func() error) route {
	return route{probe: true, handle: func(ctx *fasthttp.RequestCtx) {
		if err := healthy(); err != nil {
			refuse(ctx, fasthttp.StatusServiceUnavailable, err.Error())
			return
		}
		ctx.SetBodyString("ok\n")
	}}
}
