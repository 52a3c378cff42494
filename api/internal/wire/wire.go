// Package wire reads and writes protobuf's fields in place, for the two cases where a node
// cannot use generated messages. A check would spend more on allocating them than on its
// decision, as grpcapi's BenchmarkDecodeAndEncode100 shows. And they refuse the strings that
// are not UTF-8 which Envoy copies from an end user.
package wire

import (
	"slices"

	"google.golang.org/protobuf/encoding/protowire"

	"github.com/varco-limiter/varco/bucket"
)

// A field's tag is its number<<3, plus one of these types.
const (
	Varint = uint64(protowire.VarintType)
	Bytes  = uint64(protowire.BytesType)
)

var errMalformed = bucket.Invalid("", "is not valid protobuf")

// Reader steps through the fields of one message.
type Reader struct {
	// Tag is the current field's. Its value is in Number for a Varint, and in Bytes for Bytes.
	Tag, Number uint64
	Bytes       []byte
	// Err is set once Next has met something that is not protobuf.
	Err error

	rest []byte
}

// Read returns a reader that stands before the first field of message.
func Read(message []byte) Reader { return Reader{rest: message} }

// Next moves to the next field. It is false at the end of the message, and after an error.
func (r *Reader) Next() bool { return len(r.rest) > 0 && r.next() }

func (r *Reader) next() bool {
	b := r.rest
	// Nearly every field has one byte of tag and one of length.
	if len(b) >= 2 && b[0]|b[1] < 0x80 && b[0] >= 1<<3 {
		if tag, end := uint64(b[0]), 2+int(b[1]); tag&7 == Bytes && end <= len(b) {
			r.Tag, r.Bytes, r.rest = tag, b[2:end], b[end:]
			return true
		}
	}
	number, kind, n := protowire.ConsumeTag(b)
	if n >= 0 {
		b = b[n:]
		switch kind {
		case protowire.VarintType:
			r.Number, n = protowire.ConsumeVarint(b)
		case protowire.BytesType:
			r.Bytes, n = protowire.ConsumeBytes(b)
		default:
			n = protowire.ConsumeFieldValue(number, kind, b)
		}
	}
	if n < 0 {
		r.Err, r.rest = errMalformed, nil
		return false
	}
	r.Tag, r.rest = protowire.EncodeTag(number, kind), b[n:]
	return true
}

// Unknown returns the error for a current field that the caller does not know. A caller refuses
// such a field where a newer client may mean it to change a decision.
func (r *Reader) Unknown() error {
	return bucket.Invalid("", "has an unknown field, number %d, or one of the wrong type", r.Tag>>3)
}

// The functions that append take only field numbers below 16, whose tags have one byte.

// AppendBool appends a field, unless it is false.
func AppendBool(b []byte, number byte, v bool) []byte {
	if !v {
		return b
	}
	return append(b, number<<3|byte(Varint), 1)
}

// AppendNumber appends a varint field, unless it is zero.
func AppendNumber(b []byte, number byte, v int64) []byte {
	if v == 0 {
		return b
	}
	return protowire.AppendVarint(append(b, number<<3|byte(Varint)), uint64(v))
}

// AppendString appends a field, unless it is empty.
func AppendString(b []byte, number byte, v string) []byte {
	if v == "" {
		return b
	}
	return protowire.AppendString(append(b, number<<3|byte(Bytes)), v)
}

// Open begins a nested message. It leaves one byte for the length, which is usually enough.
func Open(b []byte, number byte) (_ []byte, start int) {
	return append(b, number<<3|byte(Bytes), 0), len(b) + 2
}

// Close writes the length of the message that Open began at start.
func Close(b []byte, start int) []byte {
	size := uint64(len(b) - start)
	if extra := protowire.SizeVarint(size) - 1; extra > 0 {
		b = slices.Grow(b, extra)[:len(b)+extra]
		copy(b[start+extra:], b[start:])
	}
	protowire.AppendVarint(b[:start-1], size)
	return b
}
