// Package catalog lists the services of administration, and reads from their .proto files where
// each method is served and who may call it. HTTP and gRPC both serve what it lists.
package catalog

import (
	"context"
	"reflect"
	"slices"

	"google.golang.org/grpc"
	"google.golang.org/protobuf/proto"
	"google.golang.org/protobuf/reflect/protoreflect"
	"google.golang.org/protobuf/reflect/protoregistry"

	"github.com/varco-limiter/varco/api/internal/access"
	"github.com/varco-limiter/varco/api/varcov1"
	"github.com/varco-limiter/varco/bucket/rights"
)

// Services has every service whose methods have an http_path.
var Services = []*grpc.ServiceDesc{
	&varcov1.Admin_ServiceDesc,
	&varcov1.Audit_ServiceDesc,
	&varcov1.Denials_ServiceDesc,
	&varcov1.Bans_ServiceDesc,
	&varcov1.Grants_ServiceDesc,
	&varcov1.Probes_ServiceDesc,
	&varcov1.Overrides_ServiceDesc,
	&varcov1.Tokens_ServiceDesc,
	&varcov1.Usage_ServiceDesc,
}

// ServedBy returns those of the Services that server implements.
func ServedBy(server varcov1.AdminServer) (served []*grpc.ServiceDesc) {
	for _, service := range Services {
		if server != nil && reflect.TypeOf(server).Implements(reflect.TypeOf(service.HandlerType).Elem()) {
			served = append(served, intercepted(*service, server))
		}
	}
	return served
}

// An Interceptor is a server that comes before each of its own unary methods.
type Interceptor interface {
	Intercept(ctx context.Context, request any, info *grpc.UnaryServerInfo, method grpc.UnaryHandler) (any, error)
}

func intercepted(service grpc.ServiceDesc, server varcov1.AdminServer) *grpc.ServiceDesc {
	interceptor, ok := server.(Interceptor)
	if !ok {
		return &service
	}
	service.Methods = slices.Clone(service.Methods)
	for i, m := range service.Methods {
		service.Methods[i].Handler = func(srv any, ctx context.Context, receive func(any) error, _ grpc.UnaryServerInterceptor) (any, error) {
			return m.Handler(srv, ctx, receive, interceptor.Intercept)
		}
	}
	return &service
}

// Method is the definition of one method.
type Method struct{ protoreflect.MethodDescriptor }

// Find returns a method of a generated service.
func Find(service *grpc.ServiceDesc, name string) Method {
	found, err := protoregistry.GlobalFiles.FindDescriptorByName(protoreflect.FullName(service.ServiceName + "." + name))
	if err != nil {
		panic(err) // Generated code registers all that it describes.
	}
	return Method{found.(protoreflect.MethodDescriptor)}
}

// Path is the method's HTTP route.
func (m Method) Path() string { return proto.GetExtension(m.Options(), varcov1.E_HttpPath).(string) }

// Need is what a caller must have. A method that names no right is for the admin token files alone.
func (m Method) Need() access.Need {
	right, err := rights.Parse(proto.GetExtension(m.Options(), varcov1.E_Right).(string))
	if err != nil {
		return access.Administer
	}
	return access.Need{Any: right, Confines: proto.GetExtension(m.Options(), varcov1.E_Confines).(bool)}
}
