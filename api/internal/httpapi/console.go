package httpapi

import (
	"context"
	"net/http"

	"github.com/valyala/fasthttp"
	"github.com/valyala/fasthttp/fasthttpadaptor"

	"github.com/varco-limiter/varco/api/internal/access"
)

const consolePath = "/ui"

func isConsole(path []byte) bool {
	_, ok := cutSegments(path, consolePath)
	return ok
}

// AddConsole serves pages under /ui/. In a request's context they find a caller that has an address,
// and no identity yet. Call it before Serve.
func (s *Server) AddConsole(pages http.Handler) {
	s.routes[consolePath] = route{pages: true, handle: func(ctx *fasthttp.RequestCtx) {
		sender := access.WithCaller(context.Background(), callerOf(ctx, access.Identity{}))
		fasthttpadaptor.NewFastHTTPHandlerFunc(func(w http.ResponseWriter, r *http.Request) {
			pages.ServeHTTP(w, r.WithContext(sender))
		})(ctx)
	}}
}
