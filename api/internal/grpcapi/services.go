package grpcapi

import (
	"context"
	"slices"

	"google.golang.org/grpc"
	"google.golang.org/protobuf/encoding/protowire"
	"google.golang.org/protobuf/proto"

	"github.com/varco-limiter/varco/api/internal/access"
	"github.com/varco-limiter/varco/api/internal/call"
	"github.com/varco-limiter/varco/api/internal/render"
	"github.com/varco-limiter/varco/api/varcov1"
)

// ops has the Limiter methods that bypass the generated messages.
var ops = map[string]call.Op{
	"Check": call.Check, "CheckBatch": call.Batch, "Limits": call.Limits, "Reserve": call.Reserve, "Charge": call.Charge,
}

// amender serves the Limiter methods that do not.
type amender struct {
	varcov1.UnimplementedLimiterServer
	limiter *call.Limiter
}

func (a amender) Settle(ctx context.Context, r *varcov1.SettleRequest) (*varcov1.Amendment, error) {
	return a.limiter.Settle(ctx, r)
}

func (a amender) Extend(ctx context.Context, r *varcov1.ExtendRequest) (*varcov1.Amendment, error) {
	return a.limiter.Extend(ctx, r)
}

func (s *Server) limiterService() *grpc.ServiceDesc {
	service := strict(varcov1.Limiter_ServiceDesc)
	for i, m := range service.Methods {
		fullMethod := "/" + service.ServiceName + "/" + m.MethodName
		if op, ok := ops[m.MethodName]; ok {
			service.Methods[i].Handler = bypass(op, fullMethod, s.decide)
		} else if fullMethod == varcov1.Limiter_TakeBlocks_FullMethodName {
			service.Methods[i].Handler = bypass(call.Batch, fullMethod, s.takeBlocks)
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

func (s *Server) decide(ctx context.Context, c *call.Call) error {
	err := decodeCall(c, false)
	if err == nil && c.Refunds() {
		err = s.grpc.admit(ctx, access.Refund)
	}
	if err == nil {
		c.TraceParent = s.limiter.Tracing.ParentIn(ctx)
		err = s.limiter.Decide(ctx, c)
	}
	if err == nil {
		encodeAnswer(c)
	}
	return err
}

// bypass serves a method with answer, which reads a call's In and fills its Out.
func bypass(op call.Op, fullMethod string, answer func(context.Context, *call.Call) error) grpc.MethodHandler {
	handle := func(ctx context.Context, request any) (any, error) {
		c := request.(*call.Call)
		if err := answer(ctx, c); err != nil {
			defer c.Release()
			return nil, render.Status(err)
		}
		return c, nil
	}
	return func(srv any, ctx context.Context, receive func(any) error, intercept grpc.UnaryServerInterceptor) (any, error) {
		c := call.New(op)
		if err := receive(c); err != nil {
			return nil, err
		}
		if intercept != nil {
			return intercept(ctx, c, &grpc.UnaryServerInfo{Server: srv, FullMethod: fullMethod}, handle)
		}
		return handle(ctx, c)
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
				if unknown := request.(proto.Message).ProtoReflect().GetUnknown(); len(unknown) > 0 {
					number, _, _ := protowire.ConsumeTag(unknown)
					return call.Within("request", unknownField(number))
				}
				return nil
			}, intercept)
			return response, render.Status(err)
		}
	}
	return &service
}
