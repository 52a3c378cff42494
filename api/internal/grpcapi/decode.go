package grpcapi

import (
	"unicode/utf8"
	"unsafe"

	"google.golang.org/protobuf/encoding/protowire"

	"github.com/varco-limiter/varco/api/internal/call"
	"github.com/varco-limiter/varco/bucket"
)

// The generated messages cost a map and several allocations for each check, more
// than deciding it does. So checks go from the wire straight into a pooled call.
// The tests hold this file and encode.go to the generated code.

// Tags, as limiter.proto numbers the fields.
const (
	varint    = uint64(protowire.VarintType)
	delimited = uint64(protowire.BytesType)

	tagAttributes = 1<<3 | delimited
	tagCost       = 2<<3 | varint
	tagUnits      = 3<<3 | delimited
	tagRates      = 4<<3 | delimited
	tagTTL        = 5<<3 | varint
	tagIncoming   = 6<<3 | delimited
	tagChargeID   = 7<<3 | delimited

	tagChecks = 1<<3 | delimited
	tagID     = 2<<3 | varint

	tagKey    = 1<<3 | delimited
	tagText   = 2<<3 | delimited
	tagNumber = 2<<3 | varint
)

var (
	errMalformed = bucket.Invalid("", "is not valid protobuf")
	errNotUTF8   = bucket.Invalid("", "has a string that is not UTF-8")
	errTooLong   = bucket.Invalid("request", "may have at most %d bytes", call.MaxBytes)
)

// A field that this version does not know may be meant to change the decision.
func unknownField(number protowire.Number) error {
	return bucket.Invalid("", "has an unknown field, number %d, or one of the wrong type", number)
}

// field is one field of a message: a varint's number, or else its bytes.
type field struct {
	tag    uint64
	number uint64
	bytes  []byte
}

func (f *field) unknown() error { return unknownField(protowire.Number(f.tag >> 3)) }

// read takes the first field of b, and returns the rest.
func (f *field) read(b []byte) ([]byte, error) {
	// Nearly every field has one byte of tag and one of length or value.
	if len(b) >= 2 && b[0]|b[1] < 0x80 {
		f.tag, f.number = uint64(b[0]), uint64(b[1])
		if end := 2 + int(b[1]); f.tag&7 == delimited && end <= len(b) {
			f.bytes = b[2:end]
			return b[end:], nil
		}
	}
	number, kind, n := protowire.ConsumeTag(b)
	if n < 0 {
		return nil, errMalformed
	}
	f.tag, b = protowire.EncodeTag(number, kind), b[n:]
	switch kind {
	case protowire.VarintType:
		f.number, n = protowire.ConsumeVarint(b)
	case protowire.BytesType:
		f.bytes, n = protowire.ConsumeBytes(b)
	default:
		return nil, f.unknown()
	}
	if n < 0 {
		return nil, errMalformed
	}
	return b[n:], nil
}

// decodeCall fills c from c.In, which its strings then point into.
func decodeCall(c *call.Call, streamed bool) error {
	if len(c.In) > call.MaxBytes {
		return errTooLong
	}
	var err error
	if c.Op == call.Batch {
		err = decodeBatch(c, streamed)
	} else {
		err = decodeCheck(c.In, c)
	}
	if input, ok := err.(*bucket.InputError); ok && input.Field == "" { //nolint:errorlint // the decoder's errors are never wrapped
		return call.Within("request", err)
	}
	return err
}

// streamID finds a message's id even if its checks are at fault.
func streamID(b []byte) (id uint64) {
	for len(b) > 0 {
		number, kind, n := protowire.ConsumeField(b)
		if n < 0 {
			break
		}
		var f field
		if protowire.EncodeTag(number, kind) == tagID {
			_, _ = f.read(b) // ConsumeField has checked it
			id = f.number
		}
		b = b[n:]
	}
	return id
}

func decodeBatch(c *call.Call, streamed bool) (err error) {
	var f field
	for b, i := c.In, 0; len(b) > 0; {
		switch b, err = f.read(b); {
		case err != nil:
			return err
		case f.tag == tagChecks:
			if err := decodeCheck(f.bytes, c); err != nil {
				return call.Within("checks", call.Within(call.Index(i), err))
			}
			i++
		case f.tag != tagID || !streamed:
			return f.unknown()
		}
	}
	return nil
}

func decodeCheck(b []byte, c *call.Call) error {
	draft, err := c.Add()
	if err != nil {
		return err
	}
	var f field
	for len(b) > 0 {
		if b, err = f.read(b); err != nil {
			return err
		}
		var name string
		switch {
		case f.tag == tagAttributes:
			name, err = "attributes", decodeEntry(f.bytes, tagText, func(e entry) error { return draft.Attribute(e.key, e.text) })
		case f.tag == tagCost:
			name, err = "cost", draft.Cost(int64(f.number))
		case f.tag == tagUnits:
			name, err = "units", decodeEntry(f.bytes, tagNumber, func(e entry) error { return draft.Units(e.key, e.number) })
		case f.tag == tagRates:
			name, err = "rates", decodeEntry(f.bytes, tagText, func(e entry) error { return draft.Rate(e.key, e.text) })
		case f.tag == tagIncoming:
			name, err = "incoming", decodeIncoming(f.bytes, c)
		case f.tag == tagTTL && c.Op == call.Reserve:
			name = "ttl_ms"
			c.TTL, err = call.TTL(int64(f.number))
		case f.tag == tagChargeID && c.Op == call.Charge:
			name, err = "id", decodeChargeID(f.bytes, &draft)
		default:
			return f.unknown()
		}
		if err != nil {
			return call.Within(name, err)
		}
	}
	draft.Finish()
	return nil
}

func decodeChargeID(b []byte, draft *call.Draft) error {
	if !utf8.Valid(b) {
		return errNotUTF8
	}
	draft.ChargeID(alias(b))
	return nil
}

// entry is one entry of a map.
type entry struct {
	key, text string
	number    int64
}

func decodeEntry(b []byte, valueTag uint64, add func(entry) error) (err error) {
	var (
		e entry
		f field
	)
	for len(b) > 0 {
		switch b, err = f.read(b); {
		case err != nil:
			return err
		case f.tag != tagKey && f.tag != valueTag:
			return f.unknown()
		case f.tag == tagNumber:
			e.number = int64(f.number)
		case !utf8.Valid(f.bytes):
			return errNotUTF8
		case f.tag == tagKey:
			e.key = alias(f.bytes)
		default:
			e.text = alias(f.bytes)
		}
	}
	if err := add(e); err != nil {
		return call.Within(e.key, err)
	}
	return nil
}

func alias(b []byte) string { return unsafe.String(unsafe.SliceData(b), len(b)) }
