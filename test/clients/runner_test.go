package clients

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"net/http"
	"net/http/httptest"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/varco-limiter/varco/api/client"
)

// request has the fields of every call.
type request struct {
	options
	Attributes, Rates map[string]string
	Units             map[string]int64
	Cost              int64
	TTL               int64 `json:"ttl_ms"`
	Wait              int64 `json:"wait_ms"`
	ID                *string
	Reservation       client.Reservation
	Checks            []request
	Incoming          struct {
		Peer, Method, Path, Host string
		Headers                  []struct{ Name, Value string }
	}
}

type result = map[string]any

type goClient struct{ *client.Client }

func goRunner(t *testing.T) runner {
	var c goClient
	t.Cleanup(c.close)
	return func(call string, requests []json.RawMessage) (parsed []any, _ error) {
		results := make([]result, len(requests))
		var calls sync.WaitGroup
		for i, raw := range requests {
			var r request
			if err := json.Unmarshal(raw, &r); err != nil {
				return nil, err
			}
			calls.Go(func() { results[i] = orError(c.do(t.Context(), call, r)) })
		}
		calls.Wait()
		line, err := json.Marshal(results)
		err = errors.Join(err, json.Unmarshal(line, &parsed))
		return parsed, err
	}
}

func (c *goClient) close() {
	if c.Client != nil {
		c.Close()
	}
}

func (c *goClient) do(ctx context.Context, call string, r request) (_ result, err error) {
	ttl := time.Duration(r.TTL) * time.Millisecond
	switch call {
	case "open":
		c.close()
		fallbacks := map[string]client.Fallback{"fail": client.Fail, "allow": client.Allow, "deny": client.Deny}
		c.Client, err = client.New(client.Config{
			Addrs: r.Addrs, Token: r.Token, WhenUnanswered: fallbacks[r.WhenUnanswered], Timeout: time.Duration(r.TimeoutMs) * time.Millisecond,
		})
		return result{}, err
	case "check":
		return decided(c.Check(ctx, r.check()))
	case "reserve":
		return decided(c.Reserve(ctx, r.check(), ttl))
	case "charge":
		if r.ID != nil {
			return decided(c.ChargeOnce(ctx, *r.ID, r.check()))
		}
		return decided(c.Charge(ctx, r.check()))
	case "check_batch":
		return c.checkBatch(ctx, r.Checks)
	case "limits":
		left, err := c.Limits(ctx, r.check())
		return result{"allowed": left.Allowed, "remaining": remaining(left.Limits), "degraded": left.Degraded}, err
	case "settle":
		return amended(c.Settle(ctx, r.Reservation, r.check().Units...))
	case "extend":
		return amended(c.Extend(ctx, r.Reservation, ttl))
	case "middleware":
		return c.serve(ctx, r)
	}
	return nil, fmt.Errorf("there is no call %q", call)
}

func (r request) check() client.Request {
	check := client.Request{Cost: r.Cost, Wait: time.Duration(r.Wait) * time.Millisecond}
	for name, value := range r.Attributes {
		check.Attributes = append(check.Attributes, client.Attribute{Name: name, Value: value})
	}
	for unit, count := range r.Units {
		check.Units = append(check.Units, client.Amount{Unit: unit, Count: count})
	}
	for limit, rate := range r.Rates {
		check.Rates = append(check.Rates, client.Rate{Limit: limit, Rate: rate})
	}
	return check
}

func (c *goClient) checkBatch(ctx context.Context, requests []request) (result, error) {
	var checks []client.Request
	for _, r := range requests {
		checks = append(checks, r.check())
	}
	decisions, err := c.CheckBatch(ctx, checks)
	var results []result
	for _, d := range decisions {
		results = append(results, orError(decided(d, nil)))
	}
	return result{"decisions": results}, err
}

func (c *goClient) serve(ctx context.Context, r request) (_ result, err error) {
	in := httptest.NewRequestWithContext(ctx, r.Incoming.Method, r.Incoming.Path, nil)
	in.RemoteAddr, in.Host = r.Incoming.Peer, r.Incoming.Host
	for _, line := range r.Incoming.Headers {
		in.Header.Add(line.Name, line.Value)
	}
	out := httptest.NewRecorder()
	handler := http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) { _, _ = io.WriteString(w, "served") })
	c.Middleware(client.MiddlewareOptions{})(handler).ServeHTTP(out, in)

	headers := map[string]string{}
	for name := range out.Header() {
		headers[strings.ToLower(name)] = out.Header().Get(name)
	}
	var body any = out.Body.String()
	if out.Code != http.StatusOK {
		err = json.Unmarshal(out.Body.Bytes(), &body)
	}
	return result{"status": out.Code, "headers": headers, "body": body}, err
}

func decided(d client.Decision, err error) (result, error) {
	return result{
		"allowed": d.Allowed, "status": d.Status, "reason": d.Reason, "detail": d.Detail, "retries": d.RetryAfter > 0,
		"remaining": remaining(d.Limits), "unknown_units": d.UnknownUnits, "reservation": d.Reservation,
		"degraded": d.Degraded, "unanswered": d.Unanswered,
	}, err
}

func amended(a client.Amendment, err error) (result, error) { return result{"changed": a.Changed}, err }

func remaining(limits []client.Limit) (left []int64) {
	for _, l := range limits {
		left = append(left, l.Remaining)
	}
	return left
}

func orError(r result, err error) result {
	switch {
	case err == nil:
		return r
	case errors.Is(err, client.ErrInvalid):
		return result{"error": "invalid"}
	case errors.Is(err, client.ErrForbidden):
		return result{"error": "forbidden"}
	case errors.Is(err, client.ErrUnanswered):
		return result{"error": "unanswered"}
	}
	return result{"error": err.Error()}
}
