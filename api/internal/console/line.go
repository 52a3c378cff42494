package console

import (
	"context"
	"errors"

	"google.golang.org/grpc"
	"google.golang.org/protobuf/proto"

	"github.com/varco-limiter/varco/api/internal/access"
	"github.com/varco-limiter/varco/api/internal/admin"
	"github.com/varco-limiter/varco/api/internal/catalog"
	"github.com/varco-limiter/varco/bucket/rights"
)

// toRead is what every page needs.
var toRead = access.Need{Any: rights.Read, Confines: true}

// backend is administration, behind its gate.
type backend struct {
	gate    *access.Gate
	service *admin.Service
	methods map[string]method
}

type method struct {
	need   access.Need
	handle grpc.MethodHandler
}

func newBackend(gate *access.Gate, service *admin.Service) *backend {
	b := &backend{gate: gate, service: service, methods: map[string]method{}}
	for _, s := range catalog.ServedBy(service) {
		for _, m := range s.Methods {
			b.methods["/"+s.ServiceName+"/"+m.MethodName] = method{catalog.Find(s, m.MethodName).Need(), m.Handler}
		}
	}
	return b
}

// A line is one visitor's connection to administration, for the generated gRPC clients. Its errors
// are the node's own.
type line struct {
	backend *backend
	// sender has no identity: the gate gives each call one.
	sender access.Caller
	token  string
	host   string
}

// admit returns the context of a call that the gate lets in. The gate's refusal of web pages is left
// out, since the console has made sure that the page is its own. That of a host name stays: it keeps out
// a site whose name has been pointed at a node without tokens.
func (l *line) admit(ctx context.Context, need access.Need) (context.Context, error) {
	id, err := l.backend.gate.Identify(need, access.Credentials{From: l.sender.Addr, Token: l.token, Host: l.host})
	if err != nil {
		return nil, err
	}
	caller := l.sender
	caller.Identity = *id
	return access.WithCaller(ctx, caller), nil
}

func (l *line) Invoke(ctx context.Context, name string, request, response any, _ ...grpc.CallOption) error {
	m := l.backend.methods[name]
	ctx, err := l.admit(ctx, m.need)
	if err != nil {
		return err
	}
	receive := func(into any) error {
		proto.Merge(into.(proto.Message), request.(proto.Message))
		return nil
	}
	answer, err := m.handle(l.backend.service, ctx, receive, nil)
	if err != nil {
		return err
	}
	proto.Merge(response.(proto.Message), answer.(proto.Message))
	return nil
}

func (l *line) NewStream(context.Context, *grpc.StreamDesc, string, ...grpc.CallOption) (grpc.ClientStream, error) {
	return nil, errors.ErrUnsupported
}
