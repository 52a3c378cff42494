package apijson

import (
	"strconv"
	"unicode/utf16"

	"github.com/varco-limiter/varco/api/internal/call"
	"github.com/varco-limiter/varco/bucket"
)

// maxViolated keeps a refusal small enough for a header.
const maxViolated = 16

// AppendRefusal appends a denial as the end user sees it: an RFC 9457 problem that
// names no hidden limit. It is all printable ASCII, so a header can carry it.
func AppendRefusal(b []byte, d *bucket.Decision) []byte {
	if d.Reason == bucket.Partitioned {
		b = append(b, "{"+reducedCapacity...)
	} else {
		b = append(b, "{"+quotaExceeded...)
	}
	b = strconv.AppendInt(append(b, `,"status":`...), int64(d.Status), 10)
	b = appendASCII(append(b, `,"detail":`...), d.Detail)
	b = appendASCII(append(b, `,"reason":`...), d.Reason.String())
	b = appendSubreason(b, d)
	b = strconv.AppendInt(append(b, `,"retry_after_ms":`...), call.Millis(d.RetryAfter), 10)
	b = append(b, `,"violated-policies":[`...)
	named := 0
	for i := range d.Limits {
		limit := d.Limits[i].Rule.Limit
		if d.Limits[i].Allowed || limit.Hidden || limit.Shadow || named == maxViolated {
			continue
		}
		named++
		if named > 1 {
			b = append(b, ',')
		}
		b = appendASCII(b, limit.Name)
	}
	return append(b, "]}"...)
}

// appendASCII writes a JSON string in ASCII, which encoding/json cannot.
func appendASCII(b []byte, s string) []byte {
	const hex = "0123456789abcdef"
	b = append(b, '"')
	for _, c := range s {
		if ' ' <= c && c <= '~' && c != '"' && c != '\\' && c != '<' && c != '>' && c != '&' {
			b = append(b, byte(c))
			continue
		}
		for _, unit := range utf16.AppendRune(make([]uint16, 0, 2), c) {
			b = append(b, '\\', 'u', hex[unit>>12], hex[unit>>8&15], hex[unit>>4&15], hex[unit&15])
		}
	}
	return append(b, '"')
}
