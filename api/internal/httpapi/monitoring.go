package httpapi

import (
	"fmt"
	"maps"
	"net/http"
	"net/http/pprof"
	profiles "runtime/pprof"

	"github.com/valyala/fasthttp"
	"github.com/valyala/fasthttp/fasthttpadaptor"

	"github.com/varco-limiter/varco/api/internal/call"
)

const (
	pprofPath = "/debug/pprof/"
	// maxProfileSeconds bounds a profile or a trace, which is kept in memory until it ends.
	maxProfileSeconds = 120
)

// AddMonitoring serves metrics, and Go's profiles, which the guard keeps for administrators.
// Call it before Serve.
func (s *Server) AddMonitoring(metrics http.Handler) { maps.Copy(s.routes, monitoringRoutes(metrics)) }

func monitoringRoutes(metrics http.Handler) routes {
	rs := routes{
		"/metrics":            {probe: true, handle: fasthttpadaptor.NewFastHTTPHandler(metrics)},
		pprofPath:             profile(pprof.Index),
		pprofPath + "cmdline": profile(pprof.Cmdline),
		pprofPath + "profile": profile(pprof.Profile),
		pprofPath + "trace":   profile(pprof.Trace),
	}
	for _, p := range profiles.Profiles() {
		rs[pprofPath+p.Name()] = profile(pprof.Handler(p.Name()).ServeHTTP)
	}
	return rs
}

func profile(serve http.HandlerFunc) route {
	handle := fasthttpadaptor.NewFastHTTPHandler(serve)
	return route{probe: true, handle: func(ctx *fasthttp.RequestCtx) {
		if args := ctx.QueryArgs(); args.Has("seconds") {
			if seconds := args.GetUintOrZero("seconds"); seconds < 1 || seconds > maxProfileSeconds {
				refuse(ctx, fasthttp.StatusBadRequest, fmt.Sprintf("seconds must be a whole number from 1 to %d", maxProfileSeconds))
				return
			}
		}
		handle(ctx)
	}}
}

// traced gives c its request's place in a trace.
func traced(limiter *call.Limiter, ctx *fasthttp.RequestCtx, c *call.Call) *call.Call {
	if limiter.Tracing != nil {
		c.TraceParent = view(ctx.Request.Header.Peek(call.TraceHeader))
	}
	return c
}
