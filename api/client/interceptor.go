package client

import (
	"context"
	"errors"
	"net/http"
	"time"

	"google.golang.org/genproto/googleapis/rpc/errdetails"
	"google.golang.org/grpc"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/metadata"
	"google.golang.org/grpc/peer"
	"google.golang.org/grpc/status"
	"google.golang.org/protobuf/protoadapt"
	"google.golang.org/protobuf/types/known/durationpb"
)

// InterceptorOptions adjust UnaryInterceptor and StreamInterceptor. The zero value
// is complete.
type InterceptorOptions struct {
	// Describe gives a call's own attributes, cost and units. Its attributes replace
	// those of the same name that the policy's identify finds. A stream has no message.
	Describe func(ctx context.Context, fullMethod string, message any) Request
	// MaxDelay and Hold are as in MiddlewareOptions.
	MaxDelay, Hold time.Duration
	// Failed gives the error for a call that could not be checked, in place of
	// INVALID_ARGUMENT for ErrInvalid and UNAVAILABLE for the rest. It is the place to
	// log err. If it returns nil, the usual error stands.
	Failed func(ctx context.Context, err error) error
}

// UnaryInterceptor checks each call to a gRPC server, as Middleware does a request:
// its method is POST, its path "/package.Service/Method", and its metadata are its
// headers. A denial is RESOURCE_EXHAUSTED, with RetryInfo and QuotaFailure.
func (c *Client) UnaryInterceptor(o InterceptorOptions) grpc.UnaryServerInterceptor {
	return func(ctx context.Context, message any, info *grpc.UnaryServerInfo, handler grpc.UnaryHandler) (answer any, err error) {
		err = c.intercept(ctx, &o, info.FullMethod, message, func(ctx context.Context) (err error) {
			answer, err = handler(ctx, message)
			return err
		})
		return answer, err
	}
}

// StreamInterceptor is UnaryInterceptor for streams. It checks once, as a stream opens.
func (c *Client) StreamInterceptor(o InterceptorOptions) grpc.StreamServerInterceptor {
	return func(server any, stream grpc.ServerStream, info *grpc.StreamServerInfo, handler grpc.StreamHandler) error {
		return c.intercept(stream.Context(), &o, info.FullMethod, nil, func(ctx context.Context) error {
			return handler(server, admittedStream{stream, ctx})
		})
	}
}

type admittedStream struct {
	grpc.ServerStream
	ctx context.Context
}

func (s admittedStream) Context() context.Context { return s.ctx }

func (c *Client) intercept(ctx context.Context, o *InterceptorOptions, fullMethod string, message any, serve func(context.Context) error) (served error) {
	var r Request
	if o.Describe != nil {
		r = o.Describe(ctx, fullMethod, message)
	}
	g := newGuard(c, o.MaxDelay, o.Hold)
	d, err := g.decide(ctx, r, incomingCall(ctx, fullMethod))
	if err != nil {
		return o.failure(ctx, err)
	}
	headers := metadata.MD{}
	for _, h := range d.headers {
		headers.Set(string(h.Name), string(h.Value))
	}
	if !d.Allowed {
		// Sending headers would commit the call, and keep gRPC's own retries from it.
		_ = grpc.SetTrailer(ctx, headers) // fails only once the call has ended
		return denial(&d)
	}
	_ = grpc.SetHeader(ctx, headers) // fails only if an outer interceptor has sent them
	if err := g.admit(ctx, d, func(ctx context.Context) { served = serve(ctx) }); err != nil {
		return o.failure(ctx, err)
	}
	return served
}

func incomingCall(ctx context.Context, fullMethod string) *incoming {
	in := &incoming{method: http.MethodPost, path: fullMethod, header: func(name string) []string {
		return metadata.ValueFromIncomingContext(ctx, name)
	}}
	if p, ok := peer.FromContext(ctx); ok && p.Addr != nil {
		in.peer = peerOf(p.Addr.String())
	}
	if authority := in.header(":authority"); len(authority) > 0 {
		in.host = authority[0]
	}
	return in
}

func denial(d *Decision) error {
	quota := &errdetails.QuotaFailure{}
	for _, l := range d.violated() {
		quota.Violations = append(quota.Violations, &errdetails.QuotaFailure_Violation{QuotaId: l.Name, QuotaValue: l.Capacity})
	}
	details := []protoadapt.MessageV1{quota}
	if d.RetryAfter > 0 {
		details = append(details, &errdetails.RetryInfo{RetryDelay: durationpb.New(d.RetryAfter)})
	}
	s, err := status.New(codes.ResourceExhausted, d.Detail).WithDetails(details...)
	if err != nil {
		return status.Error(codes.ResourceExhausted, d.Detail)
	}
	return s.Err()
}

// failure does not repeat err, which may name a node or a hidden limit.
func (o *InterceptorOptions) failure(ctx context.Context, err error) error {
	if o.Failed != nil {
		if own := o.Failed(ctx, err); own != nil {
			return own
		}
	}
	switch {
	case errors.Is(err, ErrInvalid):
		return status.Error(codes.InvalidArgument, invalidDetail)
	case ctx.Err() != nil:
		return status.FromContextError(ctx.Err()).Err()
	}
	return status.Error(codes.Unavailable, uncheckedDetail)
}
