package httpapi

import (
	"bytes"
	"log/slog"
	"net"
	"strconv"
	"strings"
	"sync"
	"time"
	"unsafe"

	"github.com/valyala/fasthttp"
	"golang.org/x/time/rate"

	"github.com/varco-limiter/varco/api/apijson"
	"github.com/varco-limiter/varco/api/internal/access"
	"github.com/varco-limiter/varco/api/internal/call"
	"github.com/varco-limiter/varco/api/internal/identify"
	"github.com/varco-limiter/varco/api/internal/listen"
	"github.com/varco-limiter/varco/api/internal/render"
	"github.com/varco-limiter/varco/bucket"
)

// A dialect is how one kind of gateway asks, and must be answered.
type dialect uint8

const (
	notAuth dialect = iota
	// The gateway describes the request in X-Forwarded-* headers, and passes a
	// denial on as it is.
	forwarded
	// nginx asks likewise, but turns any denial other than 401 or 403 into a 500,
	// drops its body, and closes the connection of an answer that has one.
	nginx
	// Envoy's ext_authz repeats the request's method and appends its target. An
	// X-Forwarded-Uri there would be the client's own.
	envoy
)

// dialectOf reads the target as it was sent. What follows the prefix may be an end
// user's, so it must never be resolved: /v1/auth/../admin is forward-auth too.
func dialectOf(target []byte) (d dialect, suffix []byte) {
	suffix, ok := cutSegments(target, "/v1/auth")
	if !ok {
		return notAuth, nil
	}
	if rest, ok := cutSegments(suffix, "/nginx"); ok {
		return nginx, rest
	}
	if rest, ok := cutSegments(suffix, "/envoy"); ok {
		return envoy, rest
	}
	return forwarded, suffix
}

func cutSegments(target []byte, prefix string) ([]byte, bool) {
	rest, ok := bytes.CutPrefix(target, []byte(prefix))
	return rest, ok && (len(rest) == 0 || rest[0] == '/' || rest[0] == '?')
}

// skipBody keeps fasthttp from reading the body that a gateway's question announces. That is the
// end user's, and may be too large or never come. The connection then cannot be used again.
func skipBody(h *fasthttp.RequestHeader) {
	if length := h.ContentLength(); length > 0 || length == chunked {
		h.SetContentLength(0)
		h.SetConnectionClose()
	}
	h.Del(fasthttp.HeaderExpect)
}

// lingerForBody lets the answer reach a caller that may still be sending a body that was skipped.
func lingerForBody(ctx *fasthttp.RequestCtx) {
	if c, ok := ctx.Conn().(*conn); ok && ctx.Request.Header.ConnectionClose() {
		c.Linger()
	}
}

// maxWaiting leaves most connections to others while a leaky bucket holds requests
// back. Past it a request passes at once: it has been admitted, only not spaced.
const maxWaiting = listen.MaxConnections / 4

// forwardAuth answers gateways that ask about each request before passing it on.
type forwardAuth struct {
	limiter   *call.Limiter
	log       *slog.Logger
	waiting   chan struct{}
	untrusted rate.Sometimes
}

func newForwardAuth(limiter *call.Limiter, log *slog.Logger) *forwardAuth {
	return &forwardAuth{limiter: limiter, log: log, waiting: make(chan struct{}, maxWaiting), untrusted: rate.Sometimes{Interval: time.Minute}}
}

// before serves /v1/auth, and leaves every other request to next.
func (a *forwardAuth) before(next fasthttp.RequestHandler) fasthttp.RequestHandler {
	return func(ctx *fasthttp.RequestCtx) {
		d, suffix := dialectOf(ctx.Request.Header.RequestURI())
		if d == notAuth {
			next(ctx)
			return
		}
		lingerForBody(ctx)
		if delay := a.decide(ctx, d, suffix); delay > 0 {
			a.wait(delay, ctx.Done())
		}
	}
}

// varco probe marks its requests in their User-Agent as well as in their query. That becomes an
// attribute, so that the node finds the mark even where the gateway has lost the path.
var probeAgent = []byte("varco-probe/")

const probeAttribute = "varco.probe"

var incoming = sync.Pool{New: func() any { return new(identify.Request) }}

// decide writes the answer, and returns how long to hold it back. It allocates nothing.
func (a *forwardAuth) decide(ctx *fasthttp.RequestCtx, d dialect, suffix []byte) time.Duration {
	rules, c, r := a.limiter.Identifier.Rules(), call.New(call.Check), incoming.Get().(*identify.Request)
	defer incoming.Put(r)
	defer c.Release()
	a.read(r, ctx, rules, d, suffix)
	draft, _ := c.Add() // the first always fits
	draft.Finish()
	c.Checks[0].Attributes = rules.Attributes(r, c.Checks[0].Attributes)
	if agent := ctx.Request.Header.UserAgent(); bytes.HasPrefix(agent, probeAgent) && len(agent) <= bucket.MaxNameBytes {
		c.Checks[0].Attributes = append(c.Checks[0].Attributes, bucket.Attribute{Name: probeAttribute, Value: view(agent)})
	}
	if err := a.limiter.DecideForGateway(forChecks(ctx), traced(a.limiter, ctx, c)); err != nil {
		fail(ctx, err)
		return 0
	}

	decision, response := &c.Decisions[0], &ctx.Response
	c.Out = render.Headers(&response.Header, decision, c.Out)
	if rules.ForwardAuth.OpenAIHeaders {
		c.Out = render.OpenAIHeaders(&response.Header, decision, c.Out)
	}
	if decision.Allowed {
		return min(decision.Delay, rules.ForwardAuth.MaxDelay)
	}
	c.Out = append(apijson.AppendRefusal(c.Out[:0], decision), '\n')
	response.SetStatusCode(int(decision.Status))
	response.Header.SetContentTypeBytes(typeProblem)
	response.SetBody(c.Out)
	if d == nginx {
		moveToHeaders(response)
	}
	return 0
}

// read makes r the end user's request. Its strings point into ctx.
func (a *forwardAuth) read(r *identify.Request, ctx *fasthttp.RequestCtx, rules *identify.Rules, d dialect, suffix []byte) {
	h := &ctx.Request.Header
	peer, _ := ctx.RemoteAddr().(*net.TCPAddr)
	r.Peer, r.Headers = peer.AddrPort().Addr(), r.Headers[:0]
	r.Method, r.Path, r.Host = view(h.Method()), view(suffix), view(h.Host())
	for _, name := range rules.Headers() {
		if strings.EqualFold(name, access.Header) {
			continue // As an attribute, the gateway's token could be read by whoever writes the policy.
		}
		if name == "user-agent" || name == "content-type" {
			r.Headers = appendRawLines(r.Headers, h, name)
			continue
		}
		for _, value := range h.PeekAll(name) {
			r.Headers = append(r.Headers, identify.Header{Name: name, Value: view(value)})
		}
	}
	if !rules.Trusts(r.Peer) {
		if len(h.Peek(fasthttp.HeaderXForwardedFor)) > 0 {
			a.untrusted.Do(func() {
				a.log.Warn("a gateway is not in identify.trusted_proxies, so all its clients count as one", "gateway", r.Peer.String())
			})
		}
		return
	}
	if d != envoy {
		r.Method = lastLine(h, "X-Forwarded-Method", r.Method)
		r.Path = lastLine(h, "X-Forwarded-Uri", r.Path)
		r.Host = lastLine(h, fasthttp.HeaderXForwardedHost, r.Host)
	}
}

// appendRawLines is for the headers of which fasthttp keeps only the last line. The first is the
// one that counts here, as it does for most applications.
func appendRawLines(to []identify.Header, h *fasthttp.RequestHeader, name string) []identify.Header {
	for line := range strings.Lines(view(h.RawHeaders())) {
		if key, value, _ := strings.Cut(line, ":"); strings.EqualFold(key, name) {
			to = append(to, identify.Header{Name: name, Value: strings.TrimSpace(value)})
		}
	}
	return to
}

// lastLine returns a header's last value. If the end user sent that header too, the gateway's comes last.
func lastLine(h *fasthttp.RequestHeader, name, otherwise string) string {
	if lines := h.PeekAll(name); len(lines) > 0 {
		return view(lines[len(lines)-1])
	}
	return otherwise
}

func view(b []byte) string { return unsafe.String(unsafe.SliceData(b), len(b)) }

func (a *forwardAuth) wait(delay time.Duration, stopping <-chan struct{}) {
	select {
	case a.waiting <- struct{}{}:
	default:
		return
	}
	select {
	case <-time.After(delay):
	case <-stopping:
	}
	<-a.waiting
}

var (
	varcoStatus  = []byte("Varco-Status")
	varcoProblem = []byte("Varco-Problem")
)

// moveToHeaders turns a refusal into an empty 403, from whose headers the gateway
// builds it again.
func moveToHeaders(r *fasthttp.Response) {
	r.Header.SetCanonical(varcoStatus, strconv.AppendInt(make([]byte, 0, 3), int64(r.StatusCode()), 10))
	r.Header.SetCanonical(varcoProblem, bytes.TrimSpace(r.Body()))
	r.SetStatusCode(fasthttp.StatusForbidden)
	r.Header.SetContentTypeBytes(nil)
	r.ResetBody()
}
