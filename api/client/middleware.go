package client

import (
	"context"
	"encoding/json"
	"errors"
	"net/http"
	"time"
)

// MiddlewareOptions adjust Middleware. The zero value is complete.
type MiddlewareOptions struct {
	// Describe gives a request's own attributes, cost and units. Its attributes
	// replace those of the same name that the policy's identify finds.
	Describe func(*http.Request) Request
	// MaxDelay is the longest that a request waits for a leaky bucket before it goes
	// ahead: 2 s by default, and not at all if negative.
	MaxDelay time.Duration
	// Hold, if set, reserves for at most this long in place of a check, and settles
	// when the handler returns. Concurrency limits need it.
	Hold time.Duration
	// Denied answers a request that was denied, in place of an RFC 9457 problem. The
	// rate limit headers are set already.
	Denied func(http.ResponseWriter, *http.Request, Decision)
	// Failed answers a request that could not be checked, in place of a 400 for
	// ErrInvalid and a 503 for the rest. It is the place to log the error.
	Failed func(http.ResponseWriter, *http.Request, error)
}

// Middleware checks each request before the handler sees it. The nodes find its
// attributes as the policy's identify says: ip, method, path, host, headers and the
// claims of a verified token.
func (c *Client) Middleware(o MiddlewareOptions) func(http.Handler) http.Handler {
	if o.Describe == nil {
		o.Describe = func(*http.Request) Request { return Request{} }
	}
	if o.Denied == nil {
		o.Denied = answerDenial
	}
	if o.Failed == nil {
		o.Failed = answerFailure
	}
	g := newGuard(c, o.MaxDelay, o.Hold)
	return func(next http.Handler) http.Handler {
		return http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
			d, err := g.decide(r.Context(), o.Describe(r), &incoming{
				peer: peerOf(r.RemoteAddr), method: r.Method, path: r.URL.EscapedPath(), host: r.Host, header: r.Header.Values,
			})
			for _, h := range d.headers {
				w.Header().Set(string(h.Name), string(h.Value))
			}
			switch {
			case err != nil:
			case !d.Allowed:
				o.Denied(w, r, d)
			default:
				err = g.admit(r.Context(), d, func(ctx context.Context) { next.ServeHTTP(w, r.WithContext(ctx)) })
			}
			if err != nil {
				o.Failed(w, r, err)
			}
		})
	}
}

// problem is RFC 9457's. A denial's is the one that forward-auth gives.
type problem struct {
	Type       string    `json:"type"`
	Title      string    `json:"title"`
	Status     int       `json:"status"`
	Detail     string    `json:"detail"`
	Reason     Reason    `json:"reason,omitzero"`
	Subreason  Subreason `json:"subreason,omitzero"`
	RetryAfter *int64    `json:"retry_after_ms,omitzero"`
	Violated   []string  `json:"violated-policies,omitzero"`
}

func (p problem) write(w http.ResponseWriter) {
	w.Header().Set("Content-Type", "application/problem+json")
	w.WriteHeader(p.Status)
	_ = json.NewEncoder(w).Encode(p) // only a caller that has gone makes this fail
}

func answerDenial(w http.ResponseWriter, _ *http.Request, d Decision) {
	const types = "https://iana.org/assignments/http-problem-types#"
	p := problem{
		Type: types + "quota-exceeded", Title: "Quota Exceeded", Status: d.Status, Detail: d.Detail,
		Reason: d.Reason, Subreason: d.Subreason, RetryAfter: new(d.RetryAfter.Milliseconds()), Violated: []string{},
	}
	if d.Reason == Partitioned {
		p.Type, p.Title = types+"temporary-reduced-capacity", "Temporary Reduced Capacity"
	}
	for _, l := range d.violated() {
		p.Violated = append(p.Violated, l.Name)
	}
	p.write(w)
}

const invalidDetail = "The request cannot be checked against the rate limit."

// answerFailure does not repeat err, which may name a node or a hidden limit.
func answerFailure(w http.ResponseWriter, _ *http.Request, err error) {
	p := problem{Type: "about:blank", Status: http.StatusBadRequest, Detail: invalidDetail}
	if !errors.Is(err, ErrInvalid) {
		p.Status, p.Detail = http.StatusServiceUnavailable, uncheckedDetail
		w.Header().Set("Retry-After", "1")
	}
	p.Title = http.StatusText(p.Status)
	p.write(w)
}
