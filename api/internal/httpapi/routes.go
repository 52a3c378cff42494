package httpapi

import (
	"bytes"
	"context"
	"errors"
	"maps"

	"github.com/valyala/fasthttp"
	"google.golang.org/protobuf/proto"

	"github.com/varco-limiter/varco/api/apijson"
	"github.com/varco-limiter/varco/api/internal/access"
	"github.com/varco-limiter/varco/api/internal/call"
	"github.com/varco-limiter/varco/api/internal/fromjson"
	"github.com/varco-limiter/varco/api/internal/render"
	"github.com/varco-limiter/varco/api/internal/shed"
)

// No handler uses its RequestCtx as a context: fasthttp cancels that one on
// shutdown, just when the checks in flight must finish. The node bounds its waits.

type route struct {
	// probe marks a route for GET and HEAD. The others take POST.
	probe  bool
	handle fasthttp.RequestHandler
	// maxBody, if set, replaces call.MaxBytes.
	maxBody int
	// upload marks a route that reads its body from the connection by itself.
	upload bool
	// pages marks the console, which judges methods and tokens by itself.
	pages bool
	// need is what a route of administration asks of its caller.
	need access.Need
}

type routes map[string]route

func newRoutes(gate *access.Gate, limiter *call.Limiter, admin *administration, ready func() error) routes {
	rs := routes{
		"/v1/check":       decide(gate, limiter, call.Check),
		"/v1/check/batch": decide(gate, limiter, call.Batch),
		"/v1/limits":      decide(gate, limiter, call.Limits),
		"/v1/reserve":     decide(gate, limiter, call.Reserve),
		"/v1/charge":      decide(gate, limiter, call.Charge),
		"/v1/settle":      method(limiter.Settle),
		"/v1/extend":      method(limiter.Extend),

		"/v1/heartbeat":     heartbeat(limiter),
		"/v1/blocks/take":   takeBlocks(limiter),
		"/v1/blocks/return": returnBlocks(limiter),

		"/healthz": probe(func() error { return nil }),
		"/readyz":  probe(ready),

		"/openapi.json": openAPI(),
	}
	maps.Copy(rs, admin.routes())
	return rs
}

func (rs routes) serve(ctx *fasthttp.RequestCtx) {
	r, found := rs[string(ctx.Path())]
	if !found && isConsole(ctx.Path()) {
		r, found = rs[consolePath]
	}
	switch {
	case !found:
		refuse(ctx, fasthttp.StatusNotFound, "there is no such route; a check is POST /v1/check")
	case r.pages:
		r.handle(ctx)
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

// beforeBody tells fasthttp how to read the body of a request whose headers have come.
func (rs routes) beforeBody(h *fasthttp.RequestHeader) fasthttp.RequestConfig {
	if d, _ := dialectOf(h.RequestURI()); d != notAuth {
		skipBody(h)
		return fasthttp.RequestConfig{}
	}
	r := rs.sentTo(h.RequestURI())
	if r.upload {
		postponeBody(h)
	}
	return fasthttp.RequestConfig{MaxRequestBodySize: r.maxBody}
}

// sentTo returns the route whose path is spelt exactly as in target, or else the zero route.
func (rs routes) sentTo(target []byte) route {
	path, _, _ := bytes.Cut(target, []byte("?"))
	return rs[string(path)]
}

// decide serves a route whose request is checks. It allocates nothing.
func decide(gate *access.Gate, limiter *call.Limiter, op call.Op) route {
	return route{handle: func(ctx *fasthttp.RequestCtx) {
		body := ctx.PostBody()
		ticket, err := limiter.Enter(op, len(body))
		if refusal, ok := errors.AsType[shed.Refusal](err); ok {
			refuseOverloaded(ctx, op, refusal)
			return
		}
		defer ticket.Leave()
		c := call.New(op)
		defer c.Release()
		c.Fit(len(body))
		err = fromjson.Call(body, c)
		ticket.Decoded(len(c.Checks))
		var sender context.Context
		if err == nil {
			sender, err = admitAmounts(gate, ctx, c)
		}
		switch {
		case err != nil:
		case c.MayWait():
			err = decideOrWait(sender, limiter, ctx, traced(limiter, ctx, c), ticket.Transfer())
		default:
			err = limiter.Decide(sender, traced(limiter, ctx, c))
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
			b = appendDecision(b, c, i)
		}
		b = append(b, "]}"...)
	case call.Limits:
		d := &c.Decisions[0]
		b = apijson.AppendLimits(render.Headers(&r.Header, d, b)[:0], d)
		r.Header.Del(fasthttp.HeaderRetryAfter) // this request was not refused
	default:
		d := &c.Decisions[0]
		b = appendDecision(render.Headers(&r.Header, d, b)[:0], c, 0)
		if !d.Allowed {
			r.SetStatusCode(int(d.Status))
			contentType = typeProblem
		}
	}
	c.Out = append(b, '\n')
	r.Header.SetContentTypeBytes(contentType)
	r.SetBody(c.Out)
}

// method serves a method of the Limiter service as JSON, so that the two APIs cannot drift apart.
func method[In any, Request interface {
	*In
	proto.Message
}, Response proto.Message](do func(context.Context, Request) (Response, error)) route {
	return route{handle: func(ctx *fasthttp.RequestCtx) {
		request := Request(new(In))
		if err := readMessage(ctx.PostBody(), request); err != nil {
			fail(ctx, err)
			return
		}
		response, err := do(fromCaller(ctx), request)
		reply(ctx, response, err)
	}}
}

// readMessage takes an empty body for an empty message.
func readMessage(body []byte, request proto.Message) error {
	if len(body) == 0 {
		return nil
	}
	return fromjson.Message(body, request)
}

// reply answers with err, or else with response, which is a message.
func reply(ctx *fasthttp.RequestCtx, response any, err error) {
	if err != nil {
		fail(ctx, err)
		return
	}
	writeMessage(&ctx.Response, response.(proto.Message))
}

func writeMessage(r *fasthttp.Response, m proto.Message) {
	r.Header.SetContentTypeBytes(typeJSON)
	r.SetBody(append(apijson.AppendMessage(nil, m), '\n'))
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
