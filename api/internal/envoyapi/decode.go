package envoyapi

import (
	"time"

	typev3 "github.com/envoyproxy/go-control-plane/envoy/type/v3"
	"google.golang.org/protobuf/encoding/protowire"

	"github.com/varco-limiter/varco/api/internal/call"
	"github.com/varco-limiter/varco/bucket"
	"github.com/varco-limiter/varco/bucket/policy/envoy"
)

// Envoy copies an end user's header into a descriptor as it is. The generated code
// refuses a string that is not UTF-8, and Envoy lets a request through when the call
// fails, so one such byte would lift every limit. That is why this is by hand.

// A request is a RateLimitRequest.
type request struct {
	domain      string
	descriptors []descriptor
}

type descriptor struct {
	envoy.Descriptor
	hits    bucket.Units
	ownHits bool
	refund  bool
}

// A field is one varint, or one run of bytes.
type field struct {
	tag    uint64
	number uint64
	bytes  []byte
}

const (
	varint    = uint64(protowire.VarintType)
	delimited = uint64(protowire.BytesType)
)

var errMalformed = bucket.Invalid("request", "is not valid protobuf")

// eachField passes on the fields of a message. Callers skip the ones that they do
// not know, since a newer Envoy may send more.
func eachField(b []byte, use func(field) error) error {
	for len(b) > 0 {
		number, kind, n := protowire.ConsumeTag(b)
		if n < 0 {
			return errMalformed
		}
		f := field{tag: protowire.EncodeTag(number, kind)}
		switch b = b[n:]; kind {
		case protowire.VarintType:
			f.number, n = protowire.ConsumeVarint(b)
		case protowire.BytesType:
			f.bytes, n = protowire.ConsumeBytes(b)
		default:
			n = protowire.ConsumeFieldValue(number, kind, b)
		}
		if n < 0 {
			return errMalformed
		}
		if err := use(f); err != nil {
			return err
		}
		b = b[n:]
	}
	return nil
}

func (r *request) decode(b []byte) error {
	var hits uint32
	err := eachField(b, func(f field) error {
		switch f.tag {
		case 1<<3 | delimited:
			r.domain = string(f.bytes)
		case 2<<3 | delimited:
			i := len(r.descriptors)
			if i == bucket.MaxBatch {
				return bucket.Invalid("descriptors", "may have at most %d", bucket.MaxBatch)
			}
			r.descriptors = append(r.descriptors, descriptor{})
			if err := r.descriptors[i].decode(f.bytes); err != nil {
				return within(i, err)
			}
		case 3<<3 | varint:
			hits = uint32(f.number)
		}
		return nil
	})
	switch {
	case err != nil:
		return err
	case r.domain == "":
		return bucket.Invalid("domain", "is required")
	case len(r.descriptors) == 0:
		return bucket.Invalid("descriptors", "needs at least one")
	}
	for i := range r.descriptors {
		if d := &r.descriptors[i]; !d.ownHits {
			d.hits = bucket.Units(max(hits, 1))
		}
	}
	return nil
}

func within(descriptor int, err error) error {
	return call.Within("descriptors", call.Within(call.Index(descriptor), err))
}

func (d *descriptor) decode(b []byte) error {
	return eachField(b, func(f field) (err error) {
		switch f.tag {
		case 1<<3 | delimited:
			err = d.decodeEntry(f.bytes)
		case 2<<3 | delimited:
			d.Override, err = decodeOverride(f.bytes)
		case 3<<3 | delimited:
			var hits uint64
			hits, err = decodeWrapped(f.bytes)
			d.hits, d.ownHits = bucket.Units(min(hits, uint64(bucket.MaxUnits))), true
		case 4<<3 | varint:
			d.refund = f.number != 0
		}
		return err
	})
}

func (d *descriptor) decodeEntry(b []byte) error {
	if len(d.Entries) == envoy.MaxEntries {
		return bucket.Invalid("entries", "may have at most %d", envoy.MaxEntries)
	}
	var e envoy.Entry
	err := eachField(b, func(f field) error {
		switch f.tag {
		case 1<<3 | delimited:
			e.Key = string(f.bytes)
		case 2<<3 | delimited:
			e.Value = string(f.bytes)
		}
		return nil
	})
	d.Entries = append(d.Entries, e)
	return err
}

func decodeWrapped(b []byte) (value uint64, err error) {
	err = eachField(b, func(f field) error {
		if f.tag == 1<<3|varint {
			value = f.number
		}
		return nil
	})
	return value, err
}

// Envoy's month and year ignore the calendar.
const (
	envoyMonth = 30 * bucket.Day
	envoyYear  = 365 * bucket.Day
)

var overrideUnits = map[typev3.RateLimitUnit]time.Duration{
	typev3.RateLimitUnit_SECOND: time.Second,
	typev3.RateLimitUnit_MINUTE: time.Minute,
	typev3.RateLimitUnit_HOUR:   time.Hour,
	typev3.RateLimitUnit_DAY:    bucket.Day,
	typev3.RateLimitUnit_MONTH:  envoyMonth,
	typev3.RateLimitUnit_YEAR:   envoyYear,
}

func decodeOverride(b []byte) (rate bucket.Rate, err error) {
	var unit time.Duration
	multiplier := uint64(1)
	err = eachField(b, func(f field) (err error) {
		switch f.tag {
		case 1<<3 | varint:
			rate.Count = bucket.Units(uint32(f.number))
		case 2<<3 | varint:
			unit = overrideUnits[typev3.RateLimitUnit(f.number)]
		case 3<<3 | delimited:
			multiplier, err = decodeWrapped(f.bytes)
		}
		return err
	})
	switch {
	case err != nil:
		return rate, err
	case unit == 0:
		return rate, bucket.Invalid("limit.unit", "must be SECOND, MINUTE, HOUR, DAY, MONTH or YEAR")
	case multiplier == 0 || multiplier > uint64(bucket.MaxPeriod/unit):
		return rate, bucket.Invalid("limit.unit_multiplier", "must be from 1 to %d for this unit", bucket.MaxPeriod/unit)
	}
	rate.Period = unit * time.Duration(multiplier)
	return rate, nil
}
