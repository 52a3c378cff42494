package httpapi

import (
	"context"

	"google.golang.org/grpc/metadata"
	"google.golang.org/protobuf/proto"
	"google.golang.org/protobuf/reflect/protoreflect"
)

// stream is what the handler of a streaming method sees of an HTTP request. No handler sends
// metadata, so that is dropped.
type stream struct {
	ctx           context.Context
	receive, send func(proto.Message) error
}

func (s stream) Context() context.Context   { return s.ctx }
func (s stream) RecvMsg(m any) error        { return s.receive(m.(proto.Message)) }
func (s stream) SendMsg(m any) error        { return s.send(m.(proto.Message)) }
func (stream) SetHeader(metadata.MD) error  { return nil }
func (stream) SendHeader(metadata.MD) error { return nil }
func (stream) SetTrailer(metadata.MD)       {}

// dataField returns the field in which a streamed message has its piece of a file.
func dataField(m protoreflect.Message) protoreflect.FieldDescriptor {
	return m.Descriptor().Fields().ByName("data")
}
