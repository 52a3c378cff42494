package httpapi

import (
	"sync"

	"github.com/valyala/fasthttp"
	"google.golang.org/grpc"
	"google.golang.org/protobuf/proto"
	"google.golang.org/protobuf/reflect/protoreflect"

	"github.com/varco-limiter/varco/api/internal/access"
	"github.com/varco-limiter/varco/api/internal/call"
	"github.com/varco-limiter/varco/api/varcov1"
	"github.com/varco-limiter/varco/bucket"
)

// administration serves the Admin service over HTTP. It knows no method by name: it takes each
// one's path from admin.proto, and calls the handler that gRPC would call.
type administration struct {
	service varcov1.AdminServer
	gate    *access.Gate
	// Each upload holds a read lock, because fasthttp does not wait for it at shutdown.
	uploads sync.RWMutex
}

func (a *administration) routes() routes {
	rs, methods := routes{}, varcov1.File_varco_v1_admin_proto.Services().ByName("Admin").Methods()
	add := func(name string, r route) {
		m := methods.ByName(protoreflect.Name(name))
		if hasBytes(m.Input()) {
			r.maxBody = call.MaxMessageBytes
		}
		if !r.upload {
			r.handle = fieldsOnlyInBody(m.Input(), r.handle)
		}
		rs[proto.GetExtension(m.Options(), varcov1.E_HttpPath).(string)] = r
	}
	for _, m := range varcov1.Admin_ServiceDesc.Methods {
		add(m.MethodName, route{handle: a.unary(m.Handler)})
	}
	for _, m := range varcov1.Admin_ServiceDesc.Streams {
		if m.ClientStreams {
			add(m.StreamName, route{handle: a.upload(m.Handler), upload: true})
		} else {
			add(m.StreamName, route{handle: a.download(m.Handler)})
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
