package grpcapi

import (
	"context"
	"slices"

	"google.golang.org/grpc"
	"google.golang.org/protobuf/proto"

	"github.com/varco-limiter/varco/api/internal/call"
	"github.com/varco-limiter/varco/api/internal/render"
	"github.com/varco-limiter/varco/api/internal/shed"
	"github.com/varco-limiter/varco/api/internal/wire"
	"github.com/varco-limiter/varco/api/varcov1"
)

// ops has the Limiter methods that bypass the generated messages.
var ops = map[string]call.Op{
	"Check": call.Check, "CheckBatch": call.Batch, "Limits": call.Limits, "Reserve": call.Reserve, "Charge": call.Charge,
}

// generated serves the Limiter methods that use the generated messages.
type generated struct {
	varcov1.UnimplementedLimiterServer
	limiter *call.Limiter
}

func (g generated) Settle(ctx context.Context, r *varcov1.SettleRequest) (*varcov1.Amendment, error) {
	return g.limiter.Settle(ctx, r)
}

func (g generated) Extend(ctx context.Context, r *varcov1.ExtendRequest) (*varcov1.Amendment, error) {
	return g.limiter.Extend(ctx, r)
}

func (s *Server) limiterService() *grpc.ServiceDesc {
	service := strict(varcov1.Limiter_ServiceDesc)
	for i, m := range service.Methods {
		if op, ok := ops[m.MethodName]; ok {
			service.Methods[i].Handler = s.bypass(op, s.decide)
		} else if m.MethodName == "TakeBlocks" {
			service.Methods[i].Handler = s.bypass(call.Batch, s.takeBlocks)
		}
	}
	service.Streams = []grpc.StreamDesc{{
		StreamName: "CheckStream", ServerStreams: true, ClientStreams: true,
		Handler: func(_ any, stream grpc.ServerStream) error {
			return s.checkStream(stream, connOf(stream.Context()).hold)
		},
	}}
	return service
}

func (s *Server) decide(ctx context.Context, c *call.Call, ticket shed.Ticket) error {
	defer ticket.Leave()
	err := decodeCall(c, false)
	ticket.Decoded(len(c.Checks))
	if err == nil {
		ctx, err = s.grpc.admitAmounts(ctx, c)
	}
	if err == nil {
		c.TraceParent = s.limiter.Tracing.ParentIn(ctx)
		err = s.decideOrWait(ctx, c, &ticket, nil)
	}
	if err == nil {
		encodeAnswer(c)
	}
	return err
}

// decideOrWait calls park, if it is set, before a check waits. gRPC ends ctx when the caller leaves.
func (s *Server) decideOrWait(ctx context.Context, c *call.Call, ticket *shed.Ticket, park func() bool) error {
	if c.MayWait() {
		return s.limiter.DecideOrWait(ctx, c, ticket.Transfer(), park)
	}
	return s.limiter.Decide(ctx, c)
}

// bypass serves a method without its generated messages: answer reads a call's In and fills its
// Out, and ends the ticket. The server has no interceptors, so none is called.
//
// A call that is shed is received all the same, because conn must learn how many bytes it held.
func (s *Server) bypass(op call.Op, answer func(context.Context, *call.Call, shed.Ticket) error) grpc.MethodHandler {
	return func(_ any, ctx context.Context, receive func(any) error, _ grpc.UnaryServerInterceptor) (any, error) {
		c := call.New(op)
		if err := receive(c); err != nil {
			return nil, err
		}
		ticket, err := s.limiter.Enter(op, len(c.In))
		if err != nil && op == call.Batch {
			c.Release()
			return nil, braked{err}
		}
		if err == nil {
			err = answer(ctx, c, ticket)
		}
		if err != nil {
			defer c.Release()
			return nil, render.Status(err)
		}
		return c, nil
	}
}

// strict returns a generated service that refuses unknown fields, and gives the
// node's errors their status.
func strict(service grpc.ServiceDesc) *grpc.ServiceDesc {
	service.Methods = slices.Clone(service.Methods)
	for i, m := range service.Methods {
		service.Methods[i].Handler = func(srv any, ctx context.Context, receive func(any) error, intercept grpc.UnaryServerInterceptor) (any, error) {
			response, err := m.Handler(srv, ctx, func(request any) error {
				if err := receive(request); err != nil {
					return err
				}
				unknown := wire.Read(request.(proto.Message).ProtoReflect().GetUnknown())
				if unknown.Next() {
					return call.Within("request", unknown.Unknown())
				}
				return nil
			}, intercept)
			return response, render.Status(err)
		}
	}
	return &service
}
