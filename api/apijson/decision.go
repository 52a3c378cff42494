// Package apijson writes the JSON of Varco's HTTP API, for the server and for
// the command, which prints the same.
package apijson

import (
	"encoding/json"
	"strconv"

	"github.com/varco-limiter/varco/api/internal/call"
	"github.com/varco-limiter/varco/bucket"
)

// The problem types of the IETF's RateLimit draft.
const (
	problemTypes    = `"type":"https://iana.org/assignments/http-problem-types#`
	quotaExceeded   = problemTypes + `quota-exceeded","title":"Quota Exceeded"`
	reducedCapacity = problemTypes + `temporary-reduced-capacity","title":"Temporary Reduced Capacity"`
)

// AppendDecision appends d. A denial is also an RFC 9457 problem.
func AppendDecision(b []byte, d *bucket.Decision) []byte {
	b = strconv.AppendBool(append(b, `{"allowed":`...), d.Allowed)
	b = strconv.AppendInt(append(b, `,"status":`...), int64(d.Status), 10)
	if !d.Allowed {
		b = appendString(append(b, `,"reason":`...), d.Reason.String())
		b = appendSubreason(b, d)
		b = appendString(append(b, `,"detail":`...), d.Detail)
	}
	b = strconv.AppendInt(append(b, `,"retry_after_ms":`...), call.Millis(d.RetryAfter), 10)
	b = strconv.AppendInt(append(b, `,"delay_ms":`...), call.Millis(d.Delay), 10)
	if d.Waited > 0 {
		b = strconv.AppendInt(append(b, `,"waited_ms":`...), call.Millis(d.Waited), 10)
	}
	b = appendLimits(b, d, false)
	if d.Reservation != "" {
		b = appendString(append(b, `,"reservation":`...), d.Reservation)
	}
	if !d.Allowed {
		b = appendProblem(b, d)
	}
	return append(b, '}')
}

func appendSubreason(b []byte, d *bucket.Decision) []byte {
	if d.Subreason == 0 {
		return b
	}
	return appendString(append(b, `,"subreason":`...), d.Subreason.String())
}

// AppendLimits appends d as the answer of /v1/limits.
func AppendLimits(b []byte, d *bucket.Decision) []byte {
	b = strconv.AppendBool(append(b, `{"allowed":`...), d.Allowed)
	return append(appendLimits(b, d, true), '}')
}

func appendLimits(b []byte, d *bucket.Decision, withNext bool) []byte {
	b = strconv.AppendBool(append(b, `,"degraded":`...), d.Degraded)
	if len(d.UnknownUnits) > 0 {
		names, _ := json.Marshal(d.UnknownUnits) // strings always marshal
		b = append(append(b, `,"unknown_units":`...), names...)
	}
	b = append(b, `,"limits":[`...)
	for i := range d.Limits {
		if i > 0 {
			b = append(b, ',')
		}
		b = appendOutcome(b, &d.Limits[i], withNext)
	}
	return append(b, ']')
}

func appendOutcome(b []byte, o *bucket.Outcome, withNext bool) []byte {
	limit := o.Rule.Limit
	b = appendString(append(b, `{"name":`...), limit.Name)
	b = strconv.AppendBool(append(b, `,"allowed":`...), o.Allowed)
	b = strconv.AppendInt(append(b, `,"limit":`...), int64(o.Quota()), 10)
	b = strconv.AppendInt(append(b, `,"remaining":`...), int64(o.Remaining), 10)
	b = strconv.AppendInt(append(b, `,"reset_ms":`...), call.Millis(o.Reset), 10)
	if withNext && o.Next > 0 {
		b = strconv.AppendInt(append(b, `,"next_ms":`...), call.Millis(o.Next), 10)
	}
	if o.Rule.Variant != "" {
		b = appendString(append(b, `,"variant":`...), o.Rule.Variant)
	}
	if limit.Unit != "" {
		b = appendString(append(b, `,"unit":`...), limit.Unit)
	}
	if limit.Currency != "" {
		b = appendString(append(b, `,"currency":`...), string(limit.Currency))
		b = strconv.AppendInt(append(b, `,"amount":`...), int64(o.Amount), 10)
	}
	if limit.Shadow {
		b = append(b, `,"shadow":true`...)
	}
	if limit.Hidden {
		b = append(b, `,"hidden":true`...)
	}
	if o.Rule.Unlimited {
		b = append(b, `,"unlimited":true`...)
	}
	return append(b, '}')
}

func appendProblem(b []byte, d *bucket.Decision) []byte {
	if d.Reason == bucket.Partitioned {
		b = append(b, ","+reducedCapacity...)
	} else {
		b = append(b, ","+quotaExceeded...)
	}
	b = append(b, `,"violated-policies":[`...)
	start := len(b)
	for i := range d.Limits {
		o := &d.Limits[i]
		if o.Allowed || o.Rule.Limit.Hidden || o.Rule.Limit.Shadow {
			continue
		}
		if len(b) > start {
			b = append(b, ',')
		}
		b = appendString(b, o.Rule.Limit.Name)
	}
	return append(b, ']')
}

// appendString copies text that needs no escape, as nearly all does, and leaves
// the rest to encoding/json.
func appendString(b []byte, s string) []byte {
	for i := range len(s) {
		if c := s[i]; c < ' ' || c == '"' || c == '\\' || c == '<' || c == '>' || c == '&' {
			quoted, _ := json.Marshal(s) // a string always marshals
			return append(b, quoted...)
		}
	}
	return append(append(append(b, '"'), s...), '"')
}
