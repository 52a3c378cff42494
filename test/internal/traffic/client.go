// Package traffic calls a cluster as its clients do, and keeps their answers as a history.
package traffic

import (
	"bytes"
	"context"
	"encoding/json"
	"fmt"
	"io"
	"net/http"
	"sync/atomic"
	"time"

	"google.golang.org/grpc"

	"github.com/varco-limiter/varco/api/varcov1"
)

// Limiter is the part of the gRPC client that HTTP has too.
type Limiter interface {
	Check(context.Context, *varcov1.CheckRequest, ...grpc.CallOption) (*varcov1.Decision, error)
	CheckBatch(context.Context, *varcov1.CheckBatchRequest, ...grpc.CallOption) (*varcov1.CheckBatchResponse, error)
	Reserve(context.Context, *varcov1.ReserveRequest, ...grpc.CallOption) (*varcov1.Decision, error)
	Settle(context.Context, *varcov1.SettleRequest, ...grpc.CallOption) (*varcov1.Amendment, error)
}

// Target is one process, over both protocols.
type Target struct {
	// Name is this process's alone: a node that restarts takes another.
	Name       string
	HTTP, GRPC Limiter

	stopping atomic.Bool
}

// NewTarget returns the process with this HTTP address and gRPC client.
func NewTarget(name, httpAddr string, client varcov1.LimiterClient) *Target {
	return &Target{Name: name, HTTP: overHTTP(httpAddr), GRPC: client}
}

// Over returns each protocol in turn, as n counts up.
func (t *Target) Over(n int) Limiter {
	if n%2 == 0 {
		return t.HTTP
	}
	return t.GRPC
}

// Stopping says that the process is about to close its ports as planned. A call that it
// turns away from now on is left out of the history, and so must have taken nothing.
func (t *Target) Stopping() { t.stopping.Store(true) }

// The transport dials spare connections, and a node gives one that has never had a request ten
// seconds before it answers 408. Closing them long before keeps that from racing a real call.
var client = &http.Client{Transport: &http.Transport{MaxIdleConnsPerHost: 64, IdleConnTimeout: time.Second}}

type overHTTP string

func (addr overHTTP) Check(ctx context.Context, in *varcov1.CheckRequest, _ ...grpc.CallOption) (*varcov1.Decision, error) {
	return post[varcov1.Decision](ctx, addr, "check", in)
}

func (addr overHTTP) CheckBatch(ctx context.Context, in *varcov1.CheckBatchRequest, _ ...grpc.CallOption) (*varcov1.CheckBatchResponse, error) {
	return post[varcov1.CheckBatchResponse](ctx, addr, "check/batch", in)
}

func (addr overHTTP) Reserve(ctx context.Context, in *varcov1.ReserveRequest, _ ...grpc.CallOption) (*varcov1.Decision, error) {
	return post[varcov1.Decision](ctx, addr, "reserve", in)
}

func (addr overHTTP) Settle(ctx context.Context, in *varcov1.SettleRequest, _ ...grpc.CallOption) (*varcov1.Amendment, error) {
	return post[varcov1.Amendment](ctx, addr, "settle", in)
}

// post relies on the JSON API having the field names of the protobuf messages.
func post[Answer any](ctx context.Context, addr overHTTP, route string, in any) (*Answer, error) {
	body, err := json.Marshal(in)
	if err != nil {
		return nil, err
	}
	request, err := http.NewRequestWithContext(ctx, http.MethodPost, fmt.Sprintf("http://%s/v1/%s", addr, route), bytes.NewReader(body))
	if err != nil {
		return nil, err
	}
	response, err := client.Do(request)
	if err != nil {
		return nil, err
	}
	defer response.Body.Close()
	if body, err = io.ReadAll(response.Body); err != nil {
		return nil, err
	}
	answer, want := new(Answer), http.StatusOK
	if err := json.Unmarshal(body, answer); err != nil {
		return nil, fmt.Errorf("%s: %s: %w", response.Status, body, err)
	}
	if d, ok := any(answer).(*varcov1.Decision); ok && !d.Allowed {
		want = http.StatusTooManyRequests
	}
	if response.StatusCode != want {
		return nil, fmt.Errorf("%s: %s", response.Status, body)
	}
	return answer, nil
}
