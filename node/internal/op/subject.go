package op

import (
	"github.com/varco-limiter/varco/bucket"
	"github.com/varco-limiter/varco/bucket/policy"
	"github.com/varco-limiter/varco/bucket/usage"
	"github.com/varco-limiter/varco/bucket/wire"
)

// Confirm is a Conclude that is answered, for a check that a limit with usage counts. The owner adds each
// draw's Cost to its usage, unless the outcome is neither Done nor InDoubt. It needs feature level 2.
const Confirm Kind = 71

// AmendUsage is a call that settles or extends a hold in the usage of a limit's former home. It needs
// feature level 2.
const AmendUsage Kind = 32

// Source is the check that some draws came from, which has their subjects' readable values.
type Source struct {
	Policy *policy.Policy
	Check  *bucket.Check
}

// AppendValues packs the values that the check has for a limit's `per`. The zero Source has none.
func (s Source) AppendValues(to []byte, l *bucket.Limit) []byte {
	if s.Check != nil {
		s.Policy.EachCounted(l, s.Check.Attributes, func(name, value string) { to = usage.AppendValue(to, name, value) })
	}
	return to
}

// PackValues puts in Values those of each draw whose limit has usage, for an op that leaves its
// Source behind. No other limit's values travel.
func (r *Request) PackValues(from Source) {
	var room [128]byte
	r.Values = r.Values[:0]
	for i := range r.Draws {
		values := room[:0]
		if l := r.Draws[i].Rule.Limit; l.KeepUsage > 0 {
			values = from.AppendValues(values, l)
		}
		r.Values = wire.Bytes(r.Values, values)
	}
}

// AppendValuesOf packs the values of one draw, which is on limit l, if r has them.
func (r *Request) AppendValuesOf(to []byte, draw int, l *bucket.Limit) []byte {
	if len(r.Values) == 0 {
		return r.Source.AppendValues(to, l)
	}
	values := wire.Read(r.Values)
	for range draw {
		values.Bytes()
	}
	return append(to, values.Bytes()...)
}
