package daemon

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"net/url"
	"sync/atomic"
	"time"

	"go.opentelemetry.io/otel/attribute"
	"go.opentelemetry.io/otel/exporters/otlp/otlptrace/otlptracehttp"
	"go.opentelemetry.io/otel/sdk/resource"
	sdk "go.opentelemetry.io/otel/sdk/trace"
)

const (
	exportEvery, exportTimeout = time.Second, 5 * time.Second
	// lastExport is how long a stopping node waits for the collector to take its last spans.
	lastExport = time.Second
)

// Traces says where OpenTelemetry traces go, if anywhere.
type Traces struct {
	// Endpoint is the URL of a collector's OTLP port for HTTP.
	Endpoint string
	// Ratio is the share to trace of the calls that come from no trace.
	Ratio float64
}

// tracing returns nil if there is to be none. Nothing is sent before a span has ended.
func (c *Config) tracing() (*sdk.TracerProvider, error) {
	switch t := c.Traces; {
	case !(t.Ratio >= 0 && t.Ratio <= 1):
		return nil, fmt.Errorf("--trace-ratio is a share from 0 to 1, not %v", t.Ratio)
	case t.Endpoint == "" && t.Ratio > 0:
		return nil, errors.New("--trace-ratio needs a collector to send to: add --trace-endpoint")
	case t.Endpoint == "":
		return nil, nil
	}
	u, err := url.Parse(c.Traces.Endpoint)
	if err != nil || u.Scheme != "http" && u.Scheme != "https" || u.Hostname() == "" || u.User != nil {
		return nil, errors.New("--trace-endpoint must be the URL of a collector's OTLP port for HTTP, such as http://localhost:4318; credentials go in OTEL_EXPORTER_OTLP_HEADERS")
	}
	if u.Path == "" || u.Path == "/" {
		u.Path = "/v1/traces"
	}
	exporter, err := otlptracehttp.New(context.Background(), otlptracehttp.WithEndpointURL(u.String()),
		otlptracehttp.WithTimeout(exportTimeout), otlptracehttp.WithRetry(otlptracehttp.RetryConfig{}))
	if err != nil {
		return nil, fmt.Errorf("--trace-endpoint: %w", err)
	}
	return sdk.NewTracerProvider(
		sdk.WithBatcher(&quietExporter{SpanExporter: exporter, log: c.Node.Logger}, sdk.WithBatchTimeout(exportEvery)),
		sdk.WithSampler(sdk.AlwaysSample()), // The API has picked already.
		sdk.WithResource(resource.NewSchemaless(attribute.String("service.name", "varco"),
			attribute.String("service.instance.id", c.Node.Name), attribute.String("varco.region", c.Node.Region))),
	), nil
}

func stopTracing(traces *sdk.TracerProvider) {
	if traces != nil {
		ctx, cancel := context.WithTimeout(context.Background(), lastExport)
		defer cancel()
		_ = traces.Shutdown(ctx) // The last spans are lost.
	}
}

// A quietExporter logs when a collector fails and when it is back, not at every batch.
type quietExporter struct {
	sdk.SpanExporter
	log     *slog.Logger
	failing atomic.Bool
}

func (e *quietExporter) ExportSpans(ctx context.Context, spans []sdk.ReadOnlySpan) error {
	err := e.SpanExporter.ExportSpans(ctx, spans)
	failed := e.failing.Swap(err != nil)
	switch {
	case err != nil && !failed:
		e.log.Warn("dropping traces until the collector takes them", "error", err)
	case err == nil && failed:
		e.log.Info("the collector takes traces again")
	}
	return nil
}
