package grpcapi

import (
	"strings"

	"github.com/varco-limiter/varco/api/internal/call"
	"github.com/varco-limiter/varco/api/internal/wire"
	"github.com/varco-limiter/varco/bucket"
)

// encodeAnswer puts c's decisions in c.Out, as the response of its method.
func encodeAnswer(c *call.Call) {
	b := c.Out[:0]
	switch c.Op {
	case call.Batch:
		for i := range c.Decisions {
			var start int
			b, start = wire.Open(b, 1)
			b = wire.Close(appendDecision(b, c, i), start)
		}
	case call.Limits:
		b = appendLimits(wire.AppendBool(b, 1, c.Decisions[0].Allowed), &c.Decisions[0], true)
	default:
		b = appendDecision(b, c, 0)
	}
	c.Out = b
}

// encodeStreamAnswer is encodeAnswer for a message of a stream, which may have failed.
func encodeStreamAnswer(c *call.Call, id uint64, err error) {
	if err == nil {
		encodeAnswer(c)
		c.Out = wire.AppendNumber(c.Out, 2, int64(id))
		return
	}
	c.Out = appendFailure(wire.AppendNumber(c.Out[:0], 2, int64(id)), 3, err)
}

// appendFailure appends a StreamError.
func appendFailure(b []byte, number byte, err error) []byte {
	failure := call.Describe(err)
	b, start := wire.Open(b, number)
	b = wire.AppendNumber(b, 1, int64(failure.Code))
	b = wire.AppendString(b, 2, failure.Detail)
	if failure.Field != "" {
		b = wire.AppendString(wire.AppendString(b, 3, failure.Field), 4, failure.Cause)
	}
	return wire.Close(b, start)
}

func appendDecision(b []byte, c *call.Call, index int) []byte {
	d := &c.Decisions[index]
	b = wire.AppendBool(b, 1, d.Allowed)
	b = wire.AppendNumber(b, 2, int64(d.Status))
	b = wire.AppendString(b, 3, d.Reason.String())
	b = wire.AppendString(b, 12, d.Subreason.String())
	b = wire.AppendString(b, 4, d.Detail)
	b = wire.AppendNumber(b, 5, call.Millis(d.RetryAfter))
	b = wire.AppendNumber(b, 6, call.Millis(d.Delay))
	b = wire.AppendNumber(b, 13, call.Millis(d.Waited))
	b = wire.AppendString(appendLimits(b, d, false), 9, d.Reservation)
	if c.HasIncoming(index) {
		b = appendHeaders(b, d, c.OpenAIHeaders)
	}
	return b
}

func appendLimits(b []byte, d *bucket.Decision, withNext bool) []byte {
	b = wire.AppendBool(b, 7, d.Degraded)
	for i := range d.Limits {
		o := &d.Limits[i]
		var start int
		b, start = wire.Open(b, 8)
		b = wire.AppendString(b, 1, o.Rule.Limit.Name)
		b = wire.AppendBool(b, 2, o.Allowed)
		b = wire.AppendNumber(b, 3, int64(o.Quota()))
		b = wire.AppendNumber(b, 4, int64(o.Remaining))
		b = wire.AppendNumber(b, 5, call.Millis(o.Reset))
		if withNext {
			b = wire.AppendNumber(b, 13, call.Millis(o.Next))
		}
		b = wire.AppendString(b, 6, o.Rule.Variant)
		b = wire.AppendString(b, 7, o.Rule.Limit.Unit)
		b = wire.AppendBool(b, 8, o.Rule.Limit.Shadow)
		b = wire.AppendBool(b, 9, o.Rule.Limit.Hidden)
		b = wire.AppendBool(b, 10, o.Rule.Unlimited)
		if currency := o.Rule.Limit.Currency; currency != "" {
			b = wire.AppendNumber(wire.AppendString(b, 11, string(currency)), 12, int64(o.Amount))
		}
		b = wire.Close(b, start)
	}
	for _, unit := range d.UnknownUnits {
		b = wire.AppendString(b, 11, strings.ToValidUTF8(unit, "\uFFFD"))
	}
	return b
}
