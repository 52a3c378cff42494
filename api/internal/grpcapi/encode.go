package grpcapi

import (
	"slices"

	"google.golang.org/protobuf/encoding/protowire"

	"github.com/varco-limiter/varco/api/internal/call"
	"github.com/varco-limiter/varco/bucket"
)

// encodeAnswer puts c's decisions in c.Out, as the response of its method.
func encodeAnswer(c *call.Call) {
	b := c.Out[:0]
	switch c.Op {
	case call.Batch:
		incoming := c.Incoming
		for i := range c.Decisions {
			headers := len(incoming) > 0 && incoming[0].Check == i
			if headers {
				incoming = incoming[1:]
			}
			var start int
			b, start = openMessage(b, 1)
			b = closeMessage(appendDecision(b, &c.Decisions[i], headers), start)
		}
	case call.Limits:
		b = appendLimits(appendBool(b, 1, c.Decisions[0].Allowed), &c.Decisions[0])
	default:
		b = appendDecision(b, &c.Decisions[0], len(c.Incoming) > 0)
	}
	c.Out = b
}

// encodeStreamAnswer is encodeAnswer for a message of a stream, which may have failed.
func encodeStreamAnswer(c *call.Call, id uint64, err error) {
	if err == nil {
		encodeAnswer(c)
		c.Out = appendNumber(c.Out, 2, int64(id))
		return
	}
	c.Out = appendFailure(appendNumber(c.Out[:0], 2, int64(id)), 3, err)
}

// appendFailure appends a StreamError.
func appendFailure(b []byte, number byte, err error) []byte {
	failure := call.Describe(err)
	b, start := openMessage(b, number)
	b = appendNumber(b, 1, int64(failure.Code))
	b = appendString(b, 2, failure.Detail)
	if failure.Field != "" {
		b = appendString(appendString(b, 3, failure.Field), 4, failure.Cause)
	}
	return closeMessage(b, start)
}

func appendDecision(b []byte, d *bucket.Decision, headers bool) []byte {
	b = appendBool(b, 1, d.Allowed)
	b = appendNumber(b, 2, int64(d.Status))
	b = appendString(b, 3, d.Reason.String())
	b = appendString(b, 4, d.Detail)
	b = appendNumber(b, 5, call.Millis(d.RetryAfter))
	b = appendNumber(b, 6, call.Millis(d.Delay))
	b = appendString(appendLimits(b, d), 9, d.Reservation)
	if headers {
		b = appendHeaders(b, d)
	}
	return b
}

func appendLimits(b []byte, d *bucket.Decision) []byte {
	b = appendBool(b, 7, d.Degraded)
	for i := range d.Limits {
		o := &d.Limits[i]
		var start int
		b, start = openMessage(b, 8)
		b = appendString(b, 1, o.Rule.Limit.Name)
		b = appendBool(b, 2, o.Allowed)
		b = appendNumber(b, 3, int64(o.Capacity))
		b = appendNumber(b, 4, int64(o.Remaining))
		b = appendNumber(b, 5, call.Millis(o.Reset))
		b = appendString(b, 6, o.Rule.Variant)
		b = appendString(b, 7, o.Rule.Limit.Unit)
		b = appendBool(b, 8, o.Rule.Limit.Shadow)
		b = appendBool(b, 9, o.Rule.Limit.Hidden)
		b = appendBool(b, 10, o.Rule.Unlimited)
		b = closeMessage(b, start)
	}
	return b
}

// Field numbers here are below 16, so a tag is one byte. Zeros are left out.

func appendBool(b []byte, number byte, v bool) []byte {
	if !v {
		return b
	}
	return append(b, number<<3|byte(varint), 1)
}

func appendNumber(b []byte, number byte, v int64) []byte {
	if v == 0 {
		return b
	}
	return protowire.AppendVarint(append(b, number<<3|byte(varint)), uint64(v))
}

func appendString(b []byte, number byte, v string) []byte {
	if v == "" {
		return b
	}
	return protowire.AppendString(append(b, number<<3|byte(delimited)), v)
}

// openMessage leaves one byte for the length, which is usually enough.
func openMessage(b []byte, number byte) (_ []byte, start int) {
	return append(b, number<<3|byte(delimited), 0), len(b) + 2
}

func closeMessage(b []byte, start int) []byte {
	size := uint64(len(b) - start)
	if extra := protowire.SizeVarint(size) - 1; extra > 0 {
		b = slices.Grow(b, extra)[:len(b)+extra]
		copy(b[start+extra:], b[start:])
	}
	protowire.AppendVarint(b[:start-1], size)
	return b
}
