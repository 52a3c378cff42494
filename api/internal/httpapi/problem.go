package httpapi

import (
	"cmp"
	"errors"
	"fmt"
	"net"
	"strconv"

	"github.com/valyala/fasthttp"

	"github.com/varco-limiter/varco/api/internal/call"
	"github.com/varco-limiter/varco/api/internal/listen"
	"github.com/varco-limiter/varco/api/internal/render"
	"github.com/varco-limiter/varco/api/internal/shed"
)

var (
	typeJSON    = []byte("application/json")
	typeProblem = []byte("application/problem+json")
)

var (
	retryAfter     = shed.Each(func(r shed.Refusal) string { return strconv.FormatInt(call.Seconds(r.Delay()), 10) })
	overloadedBody = render.ProblemOf(shed.ShortestDelay).JSON()
)

func writeProblem(r *fasthttp.Response, p render.Problem) { writeEncodedProblem(r, p.Status, p.JSON()) }

func writeEncodedProblem(r *fasthttp.Response, status int, body []byte) {
	r.SetStatusCode(status)
	r.Header.SetContentTypeBytes(typeProblem)
	if status == fasthttp.StatusServiceUnavailable {
		r.Header.Set(fasthttp.HeaderRetryAfter, retryAfter[shed.ShortestDelay])
	}
	r.SetBody(body)
}

// refuseOverloaded allocates nothing. The connection stays open, since a new one would cost more.
func refuseOverloaded(ctx *fasthttp.RequestCtx, op call.Op, refusal shed.Refusal) {
	if c, ok := ctx.Conn().(*conn); ok && op == call.Batch {
		ctx.Request.ReleaseBody(listen.OwnBytes)
		c.received = 0
		_ = c.hold(0) // Less always fits.
		c.brake.Wait()
	}
	writeEncodedProblem(&ctx.Response, fasthttp.StatusServiceUnavailable, overloadedBody)
	ctx.Response.Header.Set(fasthttp.HeaderRetryAfter, retryAfter[refusal])
}

func refuse(ctx *fasthttp.RequestCtx, status int, detail string) {
	writeProblem(&ctx.Response, render.Problem{Status: status, Detail: detail})
}

func fail(ctx *fasthttp.RequestCtx, err error) { writeError(&ctx.Response, err, challenge(ctx)) }

func writeError(r *fasthttp.Response, err error, challenge string) {
	p := render.ProblemOf(err)
	if p.Status == fasthttp.StatusUnauthorized {
		r.Header.Set(fasthttp.HeaderWWWAuthenticate, challenge)
	}
	writeProblem(r, p)
}

// unreadable answers a request that fasthttp gave up on.
func (rs routes) unreadable(ctx *fasthttp.RequestCtx, err error) {
	maxBody := call.MaxBytes
	if c, ok := ctx.Conn().(*conn); ok {
		c.Linger()
		maxBody = cmp.Or(rs.sentTo(c.target()).maxBody, maxBody)
		if d, _ := dialectOf(c.target()); d == nginx {
			// An end user's odd header is refused. As a 400 it would pass for an outage.
			defer moveToHeaders(&ctx.Response)
		}
	}
	_, longHeader := errors.AsType[*fasthttp.ErrSmallBuffer](err)
	network, _ := errors.AsType[*net.OpError](err)
	switch {
	case errors.Is(err, fasthttp.ErrBodyTooLarge):
		refuse(ctx, fasthttp.StatusRequestEntityTooLarge, fmt.Sprintf("body: may have at most %d bytes", maxBody))
	case errors.Is(err, errNoRoom):
		refuse(ctx, fasthttp.StatusServiceUnavailable, errNoRoom.Error())
	case longHeader:
		refuse(ctx, fasthttp.StatusRequestHeaderFieldsTooLarge, fmt.Sprintf("the headers may have at most %d bytes", maxHeaderBytes))
	case network != nil && network.Timeout(), errors.Is(err, fasthttp.ErrTimeout):
		refuse(ctx, fasthttp.StatusRequestTimeout, fmt.Sprintf("the request did not arrive within %v", readTimeout))
	default:
		refuse(ctx, fasthttp.StatusBadRequest, "the request is not valid HTTP/1.1; gRPC has a port of its own")
	}
}

// overloaded is the whole answer to a connection past the cap.
func overloaded() []byte {
	var r fasthttp.Response
	writeProblem(&r, render.Problem{Status: fasthttp.StatusServiceUnavailable, Detail: "this node has too many connections open"})
	r.SetConnectionClose()
	return []byte(r.String())
}
