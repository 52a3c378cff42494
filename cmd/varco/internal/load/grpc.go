package load

import (
	"context"
	"errors"
	"fmt"
	"time"

	"google.golang.org/genproto/googleapis/rpc/errdetails"
	"google.golang.org/grpc"
	"google.golang.org/grpc/backoff"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"
	"google.golang.org/protobuf/types/known/durationpb"

	"github.com/varco-limiter/varco/api/varcov1"
)

// flowWindow is fixed, which spares the pings with which gRPC would estimate it.
const flowWindow = 4 << 20

func connectGRPC(p *Plan) (func(worker int) caller, func(), error) {
	checks, err := newEncoder(&p.Traffic)
	if err != nil {
		return nil, nil, err
	}
	// A node that comes back gets its load again within a second.
	retry := backoff.DefaultConfig
	retry.BaseDelay, retry.MaxDelay = 50*time.Millisecond, time.Second
	var conns []*grpc.ClientConn
	disconnect := func() {
		for _, conn := range conns {
			conn.Close()
		}
	}
	for _, addr := range p.Addrs {
		conn, err := grpc.NewClient("passthrough:///"+addr, append(p.Access.DialOptions(),
			grpc.WithNoProxy(), grpc.WithDisableRetry(),
			grpc.WithConnectParams(grpc.ConnectParams{Backoff: retry, MinConnectTimeout: p.Timeout}),
			grpc.WithStaticStreamWindowSize(flowWindow), grpc.WithStaticConnWindowSize(flowWindow),
			grpc.WithDefaultCallOptions(grpc.ForceCodecV2(codec{}), grpc.MaxCallRecvMsgSize(256<<20)))...)
		if err != nil {
			disconnect()
			return nil, nil, err
		}
		conns = append(conns, conn)
	}
	return func(worker int) caller {
		return &grpcCaller{Plan: p, addr: p.Addrs[worker%len(conns)], conn: conns[worker%len(conns)], checks: checks}
	}, disconnect, nil
}

type grpcCaller struct {
	*Plan
	addr   string
	conn   *grpc.ClientConn
	checks encoder
	stream grpc.ClientStream

	// One context serves until a call fails. A deadline on each call would cost both
	// ends a timer and a header.
	ctx      context.Context
	cancel   context.CancelFunc
	watchdog *time.Timer

	request, answer message
}

func (c *grpcCaller) call(subjects []uint64) (Counts, error) {
	if c.ctx == nil {
		c.ctx, c.cancel = context.WithCancel(context.Background())
		c.watchdog = time.AfterFunc(c.Timeout, c.cancel)
	} else {
		c.watchdog.Reset(c.Timeout)
	}
	counts, err := c.exchange(subjects)
	late := !c.watchdog.Stop()
	if err != nil || late {
		c.close()
	}
	switch s := status.Convert(err); {
	case err == nil && counts.Decided() == int64(len(subjects)):
		return counts, nil
	case err == nil:
		return Counts{}, fmt.Errorf("%s gave %d decisions for %d checks", c.addr, counts.Decided(), len(subjects))
	case late:
		return Counts{}, fmt.Errorf("%s did not answer within %v", c.addr, c.Timeout)
	case s.Code() == codes.InvalidArgument, s.Code() == codes.Unauthenticated:
		return Counts{}, invalid{s.Message()}
	case retryDelay(s) > 0:
		return Counts{}, overloaded{c.addr, retryDelay(s)}
	default:
		return Counts{}, errors.New(c.addr + ", which must be a node's gRPC port: " + s.Message())
	}
}

// retryDelay is zero for any failure but that of a call that was shed.
func retryDelay(s *status.Status) time.Duration {
	for _, detail := range s.Details() {
		if info, ok := detail.(*errdetails.RetryInfo); ok {
			return info.RetryDelay.AsDuration()
		}
	}
	return 0
}

// statusOf returns a stream's error as a unary call would have had it.
func statusOf(failure *varcov1.StreamError) error {
	delay := durationpb.New(time.Duration(failure.RetryAfterMs) * time.Millisecond)
	s, err := status.New(codes.Code(failure.Code), failure.Detail).WithDetails(&errdetails.RetryInfo{RetryDelay: delay})
	if err != nil {
		return err
	}
	return s.Err()
}

func (c *grpcCaller) exchange(subjects []uint64) (counts Counts, err error) {
	if c.Mode == Unary {
		c.request = c.checks.appendCheck(c.request[:0], subjects[0])
		err = c.conn.Invoke(c.ctx, varcov1.Limiter_Check_FullMethodName, &c.request, &c.answer)
		if err == nil {
			err = countDecision(c.answer, &counts)
		}
		return counts, err
	}
	c.request = c.checks.appendBatch(c.request[:0], subjects)
	if c.Mode == Batch {
		err = c.conn.Invoke(c.ctx, varcov1.Limiter_CheckBatch_FullMethodName, &c.request, &c.answer)
	} else {
		err = c.roundTrip()
	}
	if err != nil {
		return counts, err
	}
	return countBatch(c.answer)
}

func (c *grpcCaller) roundTrip() (err error) {
	if c.stream == nil {
		c.stream, err = c.conn.NewStream(c.ctx, &varcov1.Limiter_ServiceDesc.Streams[0], varcov1.Limiter_CheckStream_FullMethodName)
		if err != nil {
			return err
		}
	}
	_ = c.stream.SendMsg(&c.request) // a failure ends the stream, and RecvMsg says why
	return c.stream.RecvMsg(&c.answer)
}

func (c *grpcCaller) close() {
	if c.ctx != nil {
		c.cancel()
		c.ctx, c.stream = nil, nil
	}
}
