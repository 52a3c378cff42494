package load

import (
	"bufio"
	"context"
	"errors"
	"fmt"
	"net"
	"sync/atomic"
	"time"

	"github.com/valyala/fasthttp"
	"google.golang.org/genproto/googleapis/rpc/errdetails"
	"google.golang.org/grpc"
	"google.golang.org/grpc/status"

	"github.com/varco-limiter/varco/test/bench/internal/rawgrpc"
)

// Shed is the error of a call that an overloaded node refused.
type Shed struct{ RetryAfter time.Duration }

func (s Shed) Error() string { return fmt.Sprint("shed, for ", s.RetryAfter) }

// Flood is what the callers of an overloaded node share. To them a refusal is no failure, provided
// that it says how long to stay away.
type Flood struct {
	// Impatient callers ask again at once. The others wait as they are told, or until Over is closed.
	Impatient bool
	Over      <-chan struct{}
	// Decided counts checks as they are answered, and Refused calls.
	Decided, Refused atomic.Int64
}

// An exchange sends a request, and returns the body of its answer.
type exchange func(request []byte) ([]byte, error)

type floodCaller struct {
	template
	flood    *Flood
	exchange exchange
	read     func(body []byte, t *Tally) error
}

func (c *floodCaller) Call(subjects []Subject, t *Tally) {
	want := t.Checks() + int64(len(subjects))
	body, err := c.exchange(c.fill(subjects))
	if shed, ok := errors.AsType[Shed](err); ok && shed.RetryAfter > 0 {
		c.flood.Refused.Add(1)
		if !c.flood.Impatient {
			select {
			case <-time.After(shed.RetryAfter):
			case <-c.flood.Over:
			}
		}
		return
	}
	if err == nil {
		err = c.read(body, t)
	}
	if err == nil && t.Checks() != want {
		err = errMiscount
	}
	if err != nil {
		t.Fail(max(want-t.Checks(), 0), err)
		return
	}
	c.flood.Decided.Add(int64(len(subjects)))
}

// HTTP returns a Caller that posts JSON on conn.
func (f *Flood) HTTP(conn net.Conn, d Dialect) Caller {
	reader := bufio.NewReader(conn)
	var response fasthttp.Response
	return &floodCaller{template{encode: posting(conn, d)}, f, func(request []byte) ([]byte, error) {
		if _, err := conn.Write(request); err != nil {
			return nil, err
		}
		if err := response.Read(reader); err != nil {
			return nil, err
		}
		switch response.StatusCode() {
		case fasthttp.StatusOK:
			return response.Body(), nil
		case fasthttp.StatusServiceUnavailable:
			seconds, _ := fasthttp.ParseUint(response.Header.Peek(fasthttp.HeaderRetryAfter))
			return nil, Shed{time.Duration(seconds) * time.Second}
		}
		return nil, fmt.Errorf("status %d: %q", response.StatusCode(), response.Body())
	}, d.Read}
}

// Unary returns a Caller of a unary method.
func (f *Flood) Unary(conn *grpc.ClientConn, d Dialect) Caller {
	var answer []byte
	return &floodCaller{template{encode: d.Request}, f, func(request []byte) ([]byte, error) {
		err := conn.Invoke(context.Background(), d.Path, &request, &answer, grpc.ForceCodecV2(rawgrpc.Codec{}))
		for _, detail := range status.Convert(err).Details() {
			if info, ok := detail.(*errdetails.RetryInfo); ok {
				return nil, Shed{info.RetryDelay.AsDuration()}
			}
		}
		return answer, err
	}, d.Read}
}

// Stream returns a Caller that has one message at a time on a stream. The dialect reads refusals.
func (f *Flood) Stream(ctx context.Context, conn *grpc.ClientConn, d Dialect, refusal func(answer []byte) error) (Caller, error) {
	stream, err := conn.NewStream(ctx, &grpc.StreamDesc{ClientStreams: true, ServerStreams: true}, d.Path, grpc.ForceCodecV2(rawgrpc.Codec{}))
	var answer []byte
	return &floodCaller{template{encode: d.Request}, f, func(request []byte) ([]byte, error) {
		_ = stream.SendMsg(&request) // A failure ends the stream, and RecvMsg says why.
		if err := stream.RecvMsg(&answer); err != nil {
			return nil, err
		}
		return answer, refusal(answer)
	}, d.Read}, err
}
