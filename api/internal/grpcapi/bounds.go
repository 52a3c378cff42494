package grpcapi

import (
	"context"
	"errors"
	"sync/atomic"
	"time"

	"google.golang.org/grpc"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"
	"google.golang.org/protobuf/proto"

	"github.com/varco-limiter/varco/api/internal/call"
	"github.com/varco-limiter/varco/api/internal/render"
)

const (
	// maxCalls is how many unary calls of one service may be open, and how many streams.
	// So watchers of health cannot crowd out checks, nor checks an operator. It rises with
	// the limit of the load, so that shedding comes first: that can answer a gateway.
	maxCalls = 16_384
	// receiveTimeout is how long a unary call's message may follow its headers. It is cut
	// within twice that.
	receiveTimeout = 10 * time.Second
	// messagePrefix is what gRPC puts before each message.
	messagePrefix = 5
)

var errBusy = status.Error(codes.Unavailable, "this node has too many calls open: try another")

// braked is a handler's way to have the refusal of a batch held, once the request's bytes are given back.
type braked struct{ error }

// bounds are the same for every service.
type bounds struct {
	calls   int32
	receive time.Duration
}

func (b *bounds) enter(open *atomic.Int32, c *conn) bool {
	others, connected := open.Add(1)-1, c.socket.Begin()
	if others < b.calls && connected {
		return true
	}
	leave(open, c)
	c.listener.Overloaded("refusing calls", "open", b.calls)
	return false
}

func leave(open *atomic.Int32, c *conn) {
	open.Add(-1)
	c.socket.End()
}

func (b *bounds) unary(open *atomic.Int32, next grpc.MethodHandler) grpc.MethodHandler {
	return func(srv any, ctx context.Context, receive func(any) error, intercept grpc.UnaryServerInterceptor) (any, error) {
		c, received := connOf(ctx), 0
		if !b.enter(open, c) {
			return nil, errBusy
		}
		defer leave(open, c)
		answer, err := next(srv, ctx, func(request any) (err error) {
			waiting := c.late.begin(b.receive, c.cut)
			received, err = receiveScreened(receive, request)
			waiting.Add(-1)
			return err
		}, intercept)
		if err != nil {
			c.hold(-received)
			if refusal, ok := errors.AsType[braked](err); ok {
				c.brake.Wait()
				err = render.Status(refusal.error)
			}
			return nil, err
		}
		c.hold(answerBytes(answer) - received)
		return answer, nil
	}
}

func (b *bounds) stream(open *atomic.Int32, next grpc.StreamHandler) grpc.StreamHandler {
	return func(srv any, stream grpc.ServerStream) error {
		c := connOf(stream.Context())
		if !b.enter(open, c) {
			return errBusy
		}
		defer leave(open, c)
		return next(srv, &countedStream{ServerStream: stream, conn: c})
	}
}

type countedStream struct {
	grpc.ServerStream
	conn *conn
}

func (s *countedStream) RecvMsg(request any) error {
	received, err := receiveScreened(s.ServerStream.RecvMsg, request)
	s.conn.hold(-received)
	return err
}

func (s *countedStream) SendMsg(answer any) error {
	n := answerBytes(answer)
	s.conn.hold(n)
	err := s.ServerStream.SendMsg(answer)
	if err != nil {
		s.conn.hold(-n)
	}
	return err
}

func answerBytes(answer any) int {
	if c, ok := answer.(*call.Call); ok {
		return messagePrefix + len(c.Out)
	}
	return messagePrefix + proto.Size(answer.(proto.Message))
}
