package httpapi

import (
	_ "embed" // for the document

	"github.com/valyala/fasthttp"
)

// openAPIDocument is generated from api/proto. The tests compare it with the routes, and with
// what a node really answers.
//
//go:embed openapi.gen.json
var openAPIDocument []byte

func openAPI() route {
	return route{probe: true, handle: func(ctx *fasthttp.RequestCtx) {
		ctx.SetContentTypeBytes(typeJSON)
		ctx.SetBody(openAPIDocument)
	}}
}
