package probe

import (
	"context"
	"fmt"
	"net/http"
	"net/url"
	"strconv"
	"time"
)

// requestTimeout bounds the wait for the head of each answer.
const requestTimeout = 10 * time.Second

// Target is what the user asked to probe.
type Target struct {
	URL    *url.URL
	Method string
	Header http.Header
}

// Sent is a request, and what the client got for it.
type Sent struct {
	Request
	// Label follows the probe's mark in this request alone.
	Label string
	// Status is zero if the gateway gave no answer.
	Status int
}

// Send sends a target's plan, one request at a time. It fails only if the first gets no answer,
// since a gateway may well drop one of the others.
func Send(ctx context.Context, t Target, mark string) (all []Sent, _ error) {
	// The requests go to the URL given and nowhere else: through no proxy, and after no redirect.
	// Each has a connection of its own, since Go sends a request again if a reused one breaks.
	transport := &http.Transport{DisableKeepAlives: true}
	for i, r := range Plan(t.URL.EscapedPath()) {
		sent := Sent{Request: r, Label: strconv.Itoa(i)}
		var err error
		sent.Status, err = send(ctx, transport, t, r, mark+sent.Label)
		if err != nil && (i == 0 || ctx.Err() != nil) {
			return nil, fmt.Errorf("no answer from %s: %w", t.URL.Host, err)
		}
		all = append(all, sent)
	}
	return all, nil
}

func send(ctx context.Context, transport http.RoundTripper, t Target, r Request, mark string) (status int, _ error) {
	ctx, cancel := context.WithTimeout(ctx, requestTimeout)
	defer cancel()
	query := "varco_probe=" + mark
	if t.URL.RawQuery != "" {
		query += "&" + t.URL.RawQuery
	}
	request, err := http.NewRequestWithContext(ctx, t.Method, t.URL.Scheme+"://"+t.URL.Host+r.Path+"?"+query, nil)
	if err != nil {
		return 0, err
	}
	for _, header := range []http.Header{t.Header, r.Header} {
		for name, values := range header {
			request.Header[name] = values
		}
	}
	if host := t.Header.Get("Host"); host != "" {
		request.Host = host
	}
	request.Header.Set("User-Agent", "varco-probe/"+mark)
	response, err := transport.RoundTrip(request)
	if err != nil {
		return 0, err
	}
	return response.StatusCode, response.Body.Close()
}
