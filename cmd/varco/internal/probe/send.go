package probe

import (
	"context"
	"fmt"
	"net"
	"net/http"
	"net/http/httptrace"
	"net/netip"
	"net/url"
	"strconv"
	"time"

	"golang.org/x/net/http/httpguts"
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
	// Host is its Host header.
	Host string
	// From is this machine's end of its connection.
	From netip.Addr
}

// Send sends a target's plan, one request at a time. It fails only if the first gets no answer,
// since a gateway may well drop one of the others.
func Send(ctx context.Context, t Target, mark string) (all []Sent, _ error) {
	// The requests go to the URL given and nowhere else: through no proxy, and after no redirect.
	// Each has a connection of its own, since Go sends a request again if a reused one breaks.
	transport := &http.Transport{DisableKeepAlives: true}
	for i, r := range Plan(t.URL.EscapedPath()) {
		sent := Sent{Request: r, Label: strconv.Itoa(i)}
		err := sent.send(ctx, transport, t, mark+sent.Label)
		if err != nil && (i == 0 || ctx.Err() != nil) {
			return nil, fmt.Errorf("no answer from %s: %w", t.URL.Host, err)
		}
		all = append(all, sent)
	}
	return all, nil
}

func (s *Sent) send(ctx context.Context, transport http.RoundTripper, t Target, mark string) error {
	ctx, cancel := context.WithTimeout(ctx, requestTimeout)
	defer cancel()
	ctx = httptrace.WithClientTrace(ctx, &httptrace.ClientTrace{GotConn: func(got httptrace.GotConnInfo) {
		if local, isTCP := got.Conn.LocalAddr().(*net.TCPAddr); isTCP {
			s.From = local.AddrPort().Addr().Unmap().WithZone("")
		}
	}})
	query := "varco_probe=" + mark
	if t.URL.RawQuery != "" {
		query += "&" + t.URL.RawQuery
	}
	request, err := http.NewRequestWithContext(ctx, t.Method, t.URL.Scheme+"://"+t.URL.Host+s.Path+"?"+query, nil)
	if err != nil {
		return err
	}
	for _, header := range []http.Header{t.Header, s.Header} {
		for name, values := range header {
			request.Header[name] = values
		}
	}
	if host := t.Header.Get("Host"); host != "" {
		request.Host = host
	}
	s.Host, err = httpguts.PunycodeHostPort(request.Host)
	if err != nil {
		return err
	}
	request.Header.Set("User-Agent", "varco-probe/"+mark)
	response, err := transport.RoundTrip(request)
	if err != nil {
		return err
	}
	s.Status = response.StatusCode
	return response.Body.Close()
}
