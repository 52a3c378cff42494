package grpcapi

import (
	"unicode/utf8"
	"unsafe"

	"github.com/varco-limiter/varco/api/internal/call"
	"github.com/varco-limiter/varco/api/internal/wire"
	"github.com/varco-limiter/varco/bucket"
)

// Checks go from the wire straight into a pooled call, for the reason that package wire gives.
// The tests compare this file and encode.go with the generated code, field by field.

// Tags, as limiter.proto numbers the fields.
const (
	tagAttributes = 1<<3 | wire.Bytes
	tagCost       = 2<<3 | wire.Varint
	tagUnits      = 3<<3 | wire.Bytes
	tagRates      = 4<<3 | wire.Bytes
	tagTTL        = 5<<3 | wire.Varint
	tagIncoming   = 6<<3 | wire.Bytes
	tagChargeID   = 7<<3 | wire.Bytes
	tagWait       = 8<<3 | wire.Varint

	tagChecks = 1<<3 | wire.Bytes
	tagID     = 2<<3 | wire.Varint

	tagKey    = 1<<3 | wire.Bytes
	tagText   = 2<<3 | wire.Bytes
	tagNumber = 2<<3 | wire.Varint
)

var (
	errNotUTF8 = bucket.Invalid("", "has a string that is not UTF-8")
	errTooLong = bucket.Invalid("request", "may have at most %d bytes", call.MaxBytes)
)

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
	return withinRequest(err)
}

// withinRequest blames the whole request for an error that names no field.
func withinRequest(err error) error {
	if input, ok := err.(*bucket.InputError); ok && input.Field == "" { //nolint:errorlint // the decoder's errors are never wrapped
		return call.Within("request", err)
	}
	return err
}

// streamID finds a message's id even if its checks are at fault.
func streamID(b []byte) (id uint64) {
	for r := wire.Read(b); r.Next(); {
		if r.Tag == tagID {
			id = r.Number
		}
	}
	return id
}

// isHeartbeat reports whether a stream's message has nothing but its id.
func isHeartbeat(b []byte) bool {
	r := wire.Read(b)
	for r.Next() {
		if r.Tag != tagID {
			return false
		}
	}
	return r.Err == nil
}

func decodeBatch(c *call.Call, streamed bool) error {
	r := wire.Read(c.In)
	for i := 0; r.Next(); {
		switch {
		case r.Tag == tagChecks:
			if err := decodeCheck(r.Bytes, c); err != nil {
				return call.Within("checks", call.Within(call.Index(i), err))
			}
			i++
		case r.Tag != tagID || !streamed:
			return r.Unknown()
		}
	}
	return r.Err
}

func decodeCheck(b []byte, c *call.Call) error {
	draft, err := c.Add()
	if err != nil {
		return err
	}
	r := wire.Read(b)
	for r.Next() {
		var name string
		switch {
		case r.Tag == tagAttributes:
			name, err = "attributes", decodeEntry(r.Bytes, tagText, func(e entry) error { return draft.Attribute(e.key, e.text) })
		case r.Tag == tagCost:
			name, err = "cost", draft.Cost(int64(r.Number))
		case r.Tag == tagUnits:
			name, err = "units", decodeEntry(r.Bytes, tagNumber, func(e entry) error { return draft.Units(e.key, e.number) })
		case r.Tag == tagRates:
			name, err = "rates", decodeEntry(r.Bytes, tagText, func(e entry) error { return draft.Rate(e.key, e.text) })
		case r.Tag == tagIncoming:
			name, err = "incoming", decodeIncoming(r.Bytes, c)
		case r.Tag == tagTTL && c.Op == call.Reserve:
			name = "ttl_ms"
			c.TTL, err = call.TTL(int64(r.Number))
		case r.Tag == tagWait && c.Op.Waits():
			name, err = "wait_ms", draft.Wait(int64(r.Number))
		case r.Tag == tagChargeID && c.Op == call.Charge:
			name, err = "id", decodeChargeID(r.Bytes, &draft)
		default:
			return r.Unknown()
		}
		if err != nil {
			return call.Within(name, err)
		}
	}
	draft.Finish()
	return r.Err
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

func decodeEntry(b []byte, valueTag uint64, add func(entry) error) error {
	var e entry
	r := wire.Read(b)
	for r.Next() {
		switch {
		case r.Tag != tagKey && r.Tag != valueTag:
			return r.Unknown()
		case r.Tag == tagNumber:
			e.number = int64(r.Number)
		case !utf8.Valid(r.Bytes):
			return errNotUTF8
		case r.Tag == tagKey:
			e.key = alias(r.Bytes)
		default:
			e.text = alias(r.Bytes)
		}
	}
	if r.Err != nil {
		return r.Err
	}
	if err := add(e); err != nil {
		return call.Within(e.key, err)
	}
	return nil
}

func alias(b []byte) string { return unsafe.String(unsafe.SliceData(b), len(b)) }
