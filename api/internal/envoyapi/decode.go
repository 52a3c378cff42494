package envoyapi

import (
	"time"

	typev3 "github.com/envoyproxy/go-control-plane/envoy/type/v3"

	"github.com/varco-limiter/varco/api/internal/call"
	"github.com/varco-limiter/varco/api/internal/wire"
	"github.com/varco-limiter/varco/bucket"
	"github.com/varco-limiter/varco/bucket/policy/envoy"
)

// Envoy copies an end user's header into a descriptor as it is. The generated code
// refuses a string that is not UTF-8, and Envoy lets a request through when the call
// fails, so one such byte would lift every limit. That is why this is by hand.

const tagDescriptors = 2<<3 | wire.Bytes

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

// eachField passes on the fields of a message. Callers skip the ones that they do
// not know, since a newer Envoy may send more.
func eachField(b []byte, use func(wire.Reader) error) error {
	r := wire.Read(b)
	for r.Next() {
		if err := use(r); err != nil {
			return err
		}
	}
	return call.Within("request", r.Err)
}

func (r *request) decode(b []byte) error {
	var hits uint32
	err := eachField(b, func(f wire.Reader) error {
		switch f.Tag {
		case 1<<3 | wire.Bytes:
			r.domain = string(f.Bytes)
		case tagDescriptors:
			i := len(r.descriptors)
			if i == bucket.MaxBatch {
				return bucket.Invalid("descriptors", "may have at most %d", bucket.MaxBatch)
			}
			r.descriptors = append(r.descriptors, descriptor{})
			if err := r.descriptors[i].decode(f.Bytes); err != nil {
				return within(i, err)
			}
		case 3<<3 | wire.Varint:
			hits = uint32(f.Number)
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
	return eachField(b, func(f wire.Reader) (err error) {
		switch f.Tag {
		case 1<<3 | wire.Bytes:
			err = d.decodeEntry(f.Bytes)
		case 2<<3 | wire.Bytes:
			d.Override, err = decodeOverride(f.Bytes)
		case 3<<3 | wire.Bytes:
			var hits uint64
			hits, err = decodeWrapped(f.Bytes)
			d.hits, d.ownHits = bucket.Units(min(hits, uint64(bucket.MaxUnits))), true
		case 4<<3 | wire.Varint:
			d.refund = f.Number != 0
		}
		return err
	})
}

func (d *descriptor) decodeEntry(b []byte) error {
	if len(d.Entries) == envoy.MaxEntries {
		return bucket.Invalid("entries", "may have at most %d", envoy.MaxEntries)
	}
	var e envoy.Entry
	err := eachField(b, func(f wire.Reader) error {
		switch f.Tag {
		case 1<<3 | wire.Bytes:
			e.Key = string(f.Bytes)
		case 2<<3 | wire.Bytes:
			e.Value = string(f.Bytes)
		}
		return nil
	})
	d.Entries = append(d.Entries, e)
	return err
}

func decodeWrapped(b []byte) (value uint64, err error) {
	err = eachField(b, func(f wire.Reader) error {
		if f.Tag == 1<<3|wire.Varint {
			value = f.Number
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
	err = eachField(b, func(f wire.Reader) (err error) {
		switch f.Tag {
		case 1<<3 | wire.Varint:
			rate.Count = bucket.Units(uint32(f.Number))
		case 2<<3 | wire.Varint:
			unit = overrideUnits[typev3.RateLimitUnit(f.Number)]
		case 3<<3 | wire.Bytes:
			multiplier, err = decodeWrapped(f.Bytes)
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
