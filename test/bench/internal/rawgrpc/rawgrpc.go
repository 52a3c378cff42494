// Package rawgrpc carries protobuf messages as bytes, so that neither the load nor
// the floor pays for one server's message types more than for another's.
package rawgrpc

import (
	"slices"

	"google.golang.org/grpc/mem"
	"google.golang.org/protobuf/encoding/protowire"
)

// Fixed windows spare the pings with which gRPC would estimate them.
const (
	StreamWindow     = 1 << 20
	ConnectionWindow = 4 << 20
)

// Codec is the gRPC codec of *[]byte.
type Codec struct{}

// Name is the content subtype: to the other side these are ordinary messages.
func (Codec) Name() string { return "proto" }

// Marshal lends the bytes to gRPC until the call ends.
func (Codec) Marshal(v any) (mem.BufferSlice, error) {
	return mem.BufferSlice{mem.SliceBuffer(*v.(*[]byte))}, nil
}

// Unmarshal reuses v's capacity.
func (Codec) Unmarshal(data mem.BufferSlice, v any) error {
	message, size := v.(*[]byte), data.Len()
	*message = slices.Grow((*message)[:0], size)[:size]
	data.CopyTo(*message)
	return nil
}

// Field is one field of a message. Int is set for a varint, and Bytes for a string
// or a message.
type Field struct {
	Number protowire.Number
	Int    int64
	Bytes  []byte
}

// Fields visits each field of a message, until an error.
func Fields(message []byte, visit func(Field) error) error {
	for len(message) > 0 {
		number, kind, n := protowire.ConsumeTag(message)
		if n < 0 {
			return protowire.ParseError(n)
		}
		message = message[n:]
		f := Field{Number: number}
		switch kind {
		case protowire.VarintType:
			var v uint64
			v, n = protowire.ConsumeVarint(message)
			f.Int = int64(v)
		case protowire.BytesType:
			f.Bytes, n = protowire.ConsumeBytes(message)
		default:
			n = protowire.ConsumeFieldValue(number, kind, message)
		}
		if n < 0 {
			return protowire.ParseError(n)
		}
		message = message[n:]
		if err := visit(f); err != nil {
			return err
		}
	}
	return nil
}

// Append encodes fields after message.
func Append(message []byte, fields ...Field) []byte {
	for _, f := range fields {
		if f.Bytes != nil {
			message = protowire.AppendBytes(protowire.AppendTag(message, f.Number, protowire.BytesType), f.Bytes)
		} else {
			message = protowire.AppendVarint(protowire.AppendTag(message, f.Number, protowire.VarintType), uint64(f.Int))
		}
	}
	return message
}
