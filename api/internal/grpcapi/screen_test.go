package grpcapi

import (
	"bytes"
	"errors"
	"io"
	"regexp"
	"runtime"
	"slices"
	"strings"
	"testing"

	"google.golang.org/grpc"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"
	"google.golang.org/protobuf/encoding/protowire"
	"google.golang.org/protobuf/reflect/protoreflect"
	"google.golang.org/protobuf/reflect/protoregistry"
	"google.golang.org/protobuf/types/descriptorpb"
	"google.golang.org/protobuf/types/known/emptypb"

	"github.com/varco-limiter/varco/api/internal/call"
	"github.com/varco-limiter/varco/api/internal/catalog"
	"github.com/varco-limiter/varco/api/varcov1"
)

func nested(number protoreflect.FieldNumber, content []byte) []byte {
	return protowire.AppendBytes(protowire.AppendTag(nil, number, protowire.BytesType), content)
}

// floods returns, for each list and map within a message, that message with nearly a mebibyte of
// empty entries there.
func floods(message protoreflect.MessageDescriptor) map[string][]byte {
	all := map[string][]byte{}
	for i := range message.Fields().Len() {
		field := message.Fields().Get(i)
		if field.Cardinality() == protoreflect.Repeated {
			entry := nested(field.Number(), nil)
			if field.IsPacked() {
				entry = nested(field.Number(), make([]byte, 8))
			}
			all[string(field.Name())] = bytes.Repeat(entry, (call.MaxBytes-100)/len(entry))
		}
		if field.Message() != nil {
			for path, flood := range floods(field.Message()) {
				all[string(field.Name())+"."+path] = nested(field.Number(), flood)
			}
		}
	}
	return all
}

// verbatim returns a message whose encoding is b.
func verbatim(b []byte) *emptypb.Empty {
	m := new(emptypb.Empty)
	m.ProtoReflect().SetUnknown(b)
	return m
}

func allocated() uint64 {
	var stats runtime.MemStats
	runtime.ReadMemStats(&stats)
	return stats.TotalAlloc
}

// An empty rate is refused at the first entry already.
var refusedEarly = regexp.MustCompile(`at most|rates."": "" is not a rate`)

// It walks whatever is registered, so a new service is covered with no change here.
func TestEveryMethodRefusesAFloodOfEntriesUndecoded(t *testing.T) {
	c := newCramped(t, func(s *Server) {
		s.grpc.gate.Loopback = true
		s.AddEnvoy(nil)
		for _, service := range catalog.Services {
			if _, registered := s.grpc.GetServiceInfo()[service.ServiceName]; !registered {
				s.grpc.RegisterService(strict(*service), nil)
			}
		}
	})
	// Both ends copy the message a few times. Decoded, its entries would take over 40 MiB.
	const mostAllocated = 16 << 20
	var tried []string
	for name := range c.grpc.GetServiceInfo() {
		found, err := protoregistry.GlobalFiles.FindDescriptorByName(protoreflect.FullName(name))
		if err != nil {
			t.Fatal(err)
		}
		methods := found.(protoreflect.ServiceDescriptor).Methods()
		for i := range methods.Len() {
			method := methods.Get(i)
			for path, flood := range floods(method.Input()) {
				tried = append(tried, string(method.Name())+" "+path)
				before := allocated()
				err := c.sendOne(method, flood)
				if grown := allocated() - before; grown > mostAllocated {
					t.Errorf("%s, %s: %d bytes were allocated", method.FullName(), path, grown)
				}
				if s := status.Convert(err); s.Code() != codes.InvalidArgument || !refusedEarly.MatchString(s.Message()) {
					t.Errorf("%s, %s: got %v", method.FullName(), path, err)
				}
			}
		}
	}
	for _, want := range []string{"ReturnBlocks blocks", "Settle units", "Grant attributes", "CheckStream checks", "ShouldRateLimit descriptors.entries"} {
		if !slices.Contains(tried, want) {
			t.Errorf("the walk missed %s", want)
		}
	}
}

// sendOne sends one message to a method of any kind, and returns its error wherever that is told.
func (c *cramped) sendOne(method protoreflect.MethodDescriptor, message []byte) error {
	path := "/" + string(method.Parent().FullName()) + "/" + string(method.Name())
	stream, err := c.conn.NewStream(c.t.Context(), &grpc.StreamDesc{ClientStreams: true, ServerStreams: true}, path)
	if err != nil {
		return err
	}
	if err := errors.Join(stream.SendMsg(verbatim(message)), stream.CloseSend()); err != nil && !errors.Is(err, io.EOF) {
		return err
	}
	var failure *varcov1.StreamError
	switch path {
	case varcov1.Limiter_CheckStream_FullMethodName:
		var answer varcov1.CheckStreamResponse
		err = stream.RecvMsg(&answer)
		failure = answer.Error
	case varcov1.Limiter_TakeBlocks_FullMethodName:
		var answer varcov1.TakeBlocksResponse
		err = stream.RecvMsg(&answer)
		if err == nil {
			failure = answer.Blocks[0].Error
		}
	default:
		err = stream.RecvMsg(new(emptypb.Empty))
	}
	if failure != nil {
		return status.Error(codes.Code(failure.Code), failure.Detail)
	}
	return err
}

func TestScreeningCountsPackedAndNestedEntries(t *testing.T) {
	// No request has such lists yet. Here a location's path is packed, and both are lists.
	location := func(steps int) []byte { return nested(1, nested(1, bytes.Repeat([]byte{0x81, 1}, steps))) }
	comments := nested(1, bytes.Repeat(nested(6, nil), call.MaxEntries))
	for _, c := range []struct {
		message []byte
		want    string
	}{
		{location(call.MaxEntries), ""},
		{location(call.MaxEntries + 1), "location.path: may have at most 1000 entries"},
		{bytes.Repeat(comments, 100), ""},
		{bytes.Repeat(comments, 200), "too many fields"},
		{[]byte{0x0a, 0x05}, "request: is not valid protobuf"},
	} {
		s := screened{message: new(descriptorpb.SourceCodeInfo)}
		if err := errors.Join(s.decode(c.message), s.refusal); (err == nil) != (c.want == "") || err != nil && !strings.Contains(err.Error(), c.want) {
			t.Errorf("got %v, want %q", err, c.want)
		}
	}
}
