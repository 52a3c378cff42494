package route

import (
	"context"

	"go.opentelemetry.io/otel/attribute"
	"go.opentelemetry.io/otel/codes"
	"go.opentelemetry.io/otel/trace"

	"github.com/varco-limiter/varco/consensus/state"
	"github.com/varco-limiter/varco/node/internal/clock"
	"github.com/varco-limiter/varco/node/internal/op"
	"github.com/varco-limiter/varco/node/internal/peer"
)

// spanIn returns the span of a call that is being traced, or zero.
func (r *Router) spanIn(ctx context.Context) op.Span {
	if r.Tracer == nil {
		return op.Span{}
	}
	if span := trace.SpanFromContext(ctx); span.IsRecording() {
		return placeOf(span)
	}
	return op.Span{}
}

func placeOf(span trace.Span) op.Span {
	return op.Span{Trace: span.SpanContext().TraceID(), ID: span.SpanContext().SpanID()}
}

// forwardTraced is forward within a span, which the receiver's own will be a child of.
func (r *Router) forwardTraced(to state.MemberID, x *op.Op, now clock.Reading) (awaited bool, link *peer.Link) {
	s := r.startSpan("varco.forward", trace.SpanKindClient, x)
	if m := r.Owner.View().Member(to); m != nil {
		s.SetAttributes(attribute.String("varco.owner", m.Name))
	}
	x.Span = placeOf(s)
	awaited, link = r.forward(to, x, now)
	if !awaited {
		s.end(x)
	}
	return awaited, link
}

// decideTraced is the owner's work within a span, the wait for a commit included.
func (r *Router) decideTraced(x *op.Op, now clock.Reading) (ready bool) {
	kind := trace.SpanKindServer
	if _, own := x.Sink.(*call); own {
		kind = trace.SpanKindInternal
	}
	s := r.startSpan("varco.decide", kind, x)
	ready = r.Owner.Do(x, now)
	if ready {
		s.end(x)
	}
	return ready
}

// An opSpan stands in for its op's sink until the op has its outcome.
type opSpan struct {
	trace.Span
	kind trace.SpanKind
	sink op.Sink
}

func (r *Router) startSpan(name string, kind trace.SpanKind, x *op.Op) *opSpan {
	if x.Kind == op.Conclude {
		name += ".conclusion"
	}
	parent := trace.NewSpanContext(trace.SpanContextConfig{
		TraceID: x.Span.Trace, SpanID: x.Span.ID, TraceFlags: trace.FlagsSampled, Remote: kind == trace.SpanKindServer,
	})
	_, span := r.Tracer.Start(trace.ContextWithSpanContext(context.Background(), parent), name,
		trace.WithSpanKind(kind), trace.WithAttributes(attribute.Int("varco.draws", len(x.Draws))))
	s := &opSpan{Span: span, kind: kind, sink: x.Sink}
	x.Sink = s
	return s
}

func (s *opSpan) end(x *op.Op) {
	x.Sink = s.sink
	s.SetAttributes(attribute.Stringer("varco.outcome", x.Outcome))
	if x.Outcome != op.Done && x.Outcome != op.Moving { // Being sent on to another owner is no fault.
		s.SetStatus(codes.Error, x.Outcome.String())
	}
	s.End()
}

// Finish implements op.Sink. An owner answers later only after a commit.
func (s *opSpan) Finish(x *op.Op) {
	if s.kind != trace.SpanKindClient {
		s.SetAttributes(attribute.Bool("varco.waited_for_commit", true))
	}
	s.end(x)
	x.Sink.Finish(x)
}
