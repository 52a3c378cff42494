package httpapi

import (
	"sync"

	"github.com/valyala/fasthttp"
	"google.golang.org/grpc"
	"google.golang.org/protobuf/proto"
	"google.golang.org/protobuf/reflect/protoreflect"

	"github.com/varco-limiter/varco/api/internal/access"
	"github.com/varco-limiter/varco/api/internal/call"
	"github.com/varco-limiter/varco/api/internal/catalog"
	"github.com/varco-limiter/varco/api/varcov1"
	"github.com/varco-limiter/varco/bucket"
)

// administration serves the catalog's services over HTTP. It knows no method by name: it takes
// each one's path from its definition, and calls the handler that gRPC would call.
type administration struct {
	service varcov1.AdminServer
	gate    *access.Gate
	// Each upload holds a read lock, because fasthttp does not wait for it at shutdown.
	uploads sync.RWMutex
}

func (a *administration) routes() routes {
	rs := routes{}
	add := func(m catalog.Method, r route) {
		r.need = m.Need()
		if hasBytes(m.Input()) {
			r.maxBody = call.MaxMessageBytes
		}
		if !r.upload {
			r.handle = fieldsOnlyInBody(m.Input(), r.handle)
		}
		rs[m.Path()] = r
	}
	for _, service := range catalog.ServedBy(a.service) {
		for _, m := range service.Methods {
			add(catalog.Find(service, m.MethodName), route{handle: a.unary(m.Handler)})
		}
		for _, m := range service.Streams {
			method := catalog.Find(service, m.StreamName)
			if m.ClientStreams {
				add(method, route{handle: a.upload(method.Need(), m.Handler), upload: true})
			} else {
				add(method, route{handle: a.download(m.Handler)})
			}
		}
	}
	return rs
}

// fieldsOnlyInBody refuses a field that is given in the query. Left unread, ?revision=1 would roll
// back to another revision than was meant.
func fieldsOnlyInBody(request protoreflect.MessageDescriptor, next fasthttp.RequestHandler) fasthttp.RequestHandler {
	return func(ctx *fasthttp.RequestCtx) {
		for name := range ctx.QueryArgs().All() {
			if request.Fields().ByName(protoreflect.Name(name)) != nil {
				fail(ctx, bucket.Invalid(string(name), "belongs in the JSON body, not in the query"))
				return
			}
		}
		next(ctx)
	}
}

func hasBytes(m protoreflect.MessageDescriptor) bool {
	for i := range m.Fields().Len() {
		if m.Fields().Get(i).Kind() == protoreflect.BytesKind {
			return true
		}
	}
	return false
}

func (a *administration) unary(handler grpc.MethodHandler) fasthttp.RequestHandler {
	return func(ctx *fasthttp.RequestCtx) {
		read := func(request any) error { return readMessage(ctx.PostBody(), request.(proto.Message)) }
		response, err := handler(a.service, fromCaller(ctx), read, nil)
		reply(ctx, response, err)
	}
}

func (a *administration) awaitUploads() {
	a.uploads.Lock()
	defer a.uploads.Unlock()
}
