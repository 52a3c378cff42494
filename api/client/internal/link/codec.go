package link

import (
	"google.golang.org/grpc/encoding/proto"
	"google.golang.org/grpc/mem"
	"google.golang.org/protobuf/encoding/protowire"
)

// Answer is a generated message.
type Answer interface{ UnmarshalVT([]byte) error }

// codec sends requests that are encoded already, and decodes Answers.
type codec struct{}

func (codec) Name() string { return proto.Name }

func (codec) Marshal(v any) (mem.BufferSlice, error) {
	return mem.BufferSlice{mem.SliceBuffer(v.([]byte))}, nil
}

func (codec) Unmarshal(data mem.BufferSlice, v any) error {
	whole := data.MaterializeToBuffer(mem.DefaultBufferPool())
	defer whole.Free()
	return v.(Answer).UnmarshalVT(whole.ReadOnlyData())
}

// AppendField appends a length-delimited field.
func AppendField[T string | []byte](b []byte, field protowire.Number, value T) []byte {
	return append(AppendLength(b, field, len(value)), value...)
}

// AppendLength starts a length-delimited field, whose content the caller appends.
func AppendLength(b []byte, field protowire.Number, size int) []byte {
	return protowire.AppendVarint(protowire.AppendTag(b, field, protowire.BytesType), uint64(size))
}

// AppendNumber appends a varint field.
func AppendNumber(b []byte, field protowire.Number, n int64) []byte {
	return protowire.AppendVarint(protowire.AppendTag(b, field, protowire.VarintType), uint64(n))
}

// AppendPair appends a map's entry, or a Header: two strings numbered 1 and 2.
func AppendPair(b []byte, field protowire.Number, name, value string) []byte {
	b = AppendLength(b, field, 2+protowire.SizeBytes(len(name))+protowire.SizeBytes(len(value)))
	return AppendField(AppendField(b, 1, name), 2, value)
}
