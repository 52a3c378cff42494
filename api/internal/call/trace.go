package call

import (
	"context"
	"math/rand/v2"
	"strings"

	"go.opentelemetry.io/otel/attribute"
	"go.opentelemetry.io/otel/codes"
	"go.opentelemetry.io/otel/propagation"
	"go.opentelemetry.io/otel/trace"
	"golang.org/x/time/rate"
	"google.golang.org/grpc/metadata"

	"github.com/varco-limiter/varco/bucket"
)

// TraceHeader is the W3C's header, and key of metadata, for a caller's place in a trace.
const TraceHeader = "traceparent"

// maxTraced is how many calls a second are traced, since callers can ask for it.
const maxTraced = 200

// Tracing picks the calls to trace. It does so before OpenTelemetry is involved, so that
// the rest allocate nothing. A nil Tracing picks none.
type Tracing struct {
	tracer trace.Tracer
	ratio  float64
	room   *rate.Limiter
}

// NewTracing traces the calls whose callers trace them, and that share of those that
// come from no trace.
func NewTracing(tracer trace.Tracer, ratio float64) *Tracing {
	if tracer == nil {
		return nil
	}
	return &Tracing{tracer: tracer, ratio: ratio, room: rate.NewLimiter(maxTraced, maxTraced)}
}

func (op Op) String() string { return [...]string{"check", "batch", "limits", "reserve", "charge"}[op] }

// ParentIn returns the TraceHeader of a gRPC call.
func (t *Tracing) ParentIn(ctx context.Context) string {
	if t != nil {
		if values := metadata.ValueFromIncomingContext(ctx, TraceHeader); len(values) > 0 {
			return values[0]
		}
	}
	return ""
}

// Start returns a nil span for a call that is not traced.
func (t *Tracing) Start(ctx context.Context, op Op, parent string) (context.Context, trace.Span) {
	if t == nil || !t.wants(parent) || !t.room.Allow() {
		return ctx, nil
	}
	ctx = propagation.TraceContext{}.Extract(ctx, propagation.MapCarrier{TraceHeader: parent})
	return t.tracer.Start(ctx, "varco."+op.String(), trace.WithSpanKind(trace.SpanKindServer))
}

func (t *Tracing) wants(parent string) bool {
	// In "00-TRACE-SPAN-01" the lowest bit of the flags says that the trace is sampled.
	const flagsEnd = 2 + 1 + 32 + 1 + 16 + 1 + 2
	if len(parent) < flagsEnd {
		return rand.Float64() < t.ratio
	}
	return strings.IndexByte("13579bdf", parent[flagsEnd-1]) >= 0
}

// EndSpan ends the span of a call, if it has one, with what was decided. It names limits,
// and no subject: not even an error's text, which may quote one.
func EndSpan(span trace.Span, decisions []bucket.Decision, err error) {
	if span == nil {
		return
	}
	defer span.End()
	if err != nil {
		span.SetStatus(codes.Error, Describe(err).Code.String())
		return
	}
	var denied int
	var degraded bool
	for i := range decisions {
		d := &decisions[i]
		degraded = degraded || d.Degraded
		if !d.Allowed {
			denied++
			if denied == 1 {
				span.SetAttributes(attribute.String("varco.denied_by", d.Limits[d.Cause].Rule.Limit.Name), attribute.Stringer("varco.reason", d.Reason))
			}
		}
	}
	span.SetAttributes(attribute.Int("varco.checks", len(decisions)), attribute.Int("varco.denied", denied), attribute.Bool("varco.degraded", degraded))
}
