package grpcapi

import (
	"slices"

	"google.golang.org/grpc/encoding"
	"google.golang.org/grpc/encoding/proto"
	"google.golang.org/grpc/mem"

	"github.com/varco-limiter/varco/api/internal/call"
)

// codec moves a call's bytes as they are, and leaves every other message (Admin,
// health, reflection) to the standard codec, once it is screened. It cannot refuse a call, because an
// error here would end a whole stream, and as INTERNAL.
type codec struct{ encoding.CodecV2 }

func newCodec() codec { return codec{encoding.GetCodecV2(proto.Name)} }

func (c codec) Unmarshal(data mem.BufferSlice, v any) error {
	if generated, ok := v.(*screened); ok {
		whole := data.MaterializeToBuffer(mem.DefaultBufferPool())
		defer whole.Free()
		return generated.decode(whole.ReadOnlyData())
	}
	request, ok := v.(*call.Call)
	if !ok {
		return c.CodecV2.Unmarshal(data, v)
	}
	size := data.Len()
	request.Fit(size)
	request.In = slices.Grow(request.In[:0], size)[:size]
	data.CopyTo(request.In)
	return nil
}

// Marshal releases a call: nothing else runs after gRPC is done with a response.
func (c codec) Marshal(v any) (mem.BufferSlice, error) {
	answer, ok := v.(*call.Call)
	if !ok {
		return c.CodecV2.Marshal(v)
	}
	defer answer.Release()
	return mem.BufferSlice{mem.Copy(answer.Out, mem.DefaultBufferPool())}, nil
}
