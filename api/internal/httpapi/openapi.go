package httpapi

import (
	_ "embed" // for the document

	"github.com/valyala/fasthttp"
)

// openAPIDocument is written by hand. The tests hold it to the routes, to their
// messages, and to what a node really answers.
//
//go:embed openapi.json
var openAPIDocument []byte

func openAPI() route {
	return route{probe: true, handle: func(ctx *fasthttp.RequestCtx) {
		ctx.SetContentTypeBytes(typeJSON)
		ctx.SetBody(openAPIDocument)
	}}
}
