package httpapi

import (
	"encoding/json"
	"errors"
	"fmt"
	"net"

	"github.com/valyala/fasthttp"
	"google.golang.org/grpc/codes"

	"github.com/varco-limiter/varco/api/internal/call"
)

var (
	typeJSON    = []byte("application/json")
	typeProblem = []byte("application/problem+json")
)

// problem is an RFC 9457 problem that its status describes.
type problem struct {
	Type   string `json:"type"`
	Title  string `json:"title"`
	Status int    `json:"status"`
	Detail string `json:"detail"`
	Field  string `json:"field,omitempty"`
	// Outcome tells a charge that may have been made from any other 500.
	Outcome string `json:"outcome,omitempty"`
}

func (p problem) write(r *fasthttp.Response) {
	p.Type, p.Title = "about:blank", fasthttp.StatusMessage(p.Status)
	body, _ := json.Marshal(p) // strings and an int always marshal
	r.SetStatusCode(p.Status)
	r.Header.SetContentTypeBytes(typeProblem)
	if p.Status == fasthttp.StatusServiceUnavailable {
		r.Header.SetCanonical(retryAfter, []byte("1"))
	}
	r.SetBody(append(body, '\n'))
}

func refuse(ctx *fasthttp.RequestCtx, status int, detail string) {
	problem{Status: status, Detail: detail}.write(&ctx.Response)
}

func fail(ctx *fasthttp.RequestCtx, err error) {
	failure := call.Describe(err)
	p := problem{Status: fasthttp.StatusInternalServerError, Detail: failure.Detail, Field: failure.Field}
	switch failure.Code {
	case codes.InvalidArgument:
		p.Status = fasthttp.StatusBadRequest
	case codes.Unauthenticated:
		p.Status = fasthttp.StatusUnauthorized
		ctx.Response.Header.Set(fasthttp.HeaderWWWAuthenticate, challenge(ctx))
	case codes.PermissionDenied:
		p.Status = fasthttp.StatusForbidden
	case codes.NotFound:
		p.Status = fasthttp.StatusNotFound
	case codes.Unknown:
		// It stays a 500: proxies take 502, 503 and 504 as leave to try another node.
		p.Outcome = "unknown"
	case codes.FailedPrecondition:
		p.Status = fasthttp.StatusConflict
	case codes.Unavailable, codes.DeadlineExceeded, codes.Canceled:
		p.Status = fasthttp.StatusServiceUnavailable
	}
	p.write(&ctx.Response)
}

// unreadable answers a request that fasthttp gave up on.
func unreadable(ctx *fasthttp.RequestCtx, err error) {
	if c, ok := ctx.Conn().(*conn); ok {
		c.Linger()
		if c.dialect() == nginx {
			// An end user's odd header is refused. As a 400 it would pass for an outage.
			defer moveToHeaders(&ctx.Response)
		}
	}
	_, longHeader := errors.AsType[*fasthttp.ErrSmallBuffer](err)
	network, _ := errors.AsType[*net.OpError](err)
	switch {
	case errors.Is(err, fasthttp.ErrBodyTooLarge):
		refuse(ctx, fasthttp.StatusRequestEntityTooLarge, fmt.Sprintf("body: may have at most %d bytes", call.MaxBytes))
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
	problem{Status: fasthttp.StatusServiceUnavailable, Detail: "this node has too many connections open"}.write(&r)
	r.SetConnectionClose()
	return []byte(r.String())
}
