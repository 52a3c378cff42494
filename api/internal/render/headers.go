// Package render turns decisions and errors into what callers see: headers, HTTP problems and
// gRPC statuses. Every front end uses it, so that they all tell a caller the same.
package render

import (
	"cmp"
	"strconv"
	"time"

	"github.com/varco-limiter/varco/api/internal/call"
	"github.com/varco-limiter/varco/bucket"
)

// maxListed keeps the headers within the 4 KiB that proxies buffer by default.
const maxListed = 16

var (
	retryAfter      = []byte("Retry-After")
	rateLimitPolicy = []byte("RateLimit-Policy")
	rateLimit       = []byte("RateLimit")
	xLimit          = []byte("X-RateLimit-Limit")
	xRemaining      = []byte("X-RateLimit-Remaining")
	xReset          = []byte("X-RateLimit-Reset")
)

// HeaderSetter receives headers. It must copy a value that it wants to keep.
type HeaderSetter interface{ SetCanonical(name, value []byte) }

type headerFunc func(name, value []byte)

func (f headerFunc) SetCanonical(name, value []byte) { f(name, value) }

// EachHeader calls each with the headers that Headers would set, and if asked those of
// OpenAIHeaders. A value is valid only until each returns.
func EachHeader(d *bucket.Decision, openAI bool, each func(name, value []byte)) {
	scratch := Headers(headerFunc(each), d, make([]byte, 0, 128))
	if openAI {
		OpenAIHeaders(headerFunc(each), d, scratch)
	}
}

// Headers describes d to the end user, in the form of the RateLimit draft's
// version 10 and in the older X- form. It returns scratch for reuse.
func Headers(h HeaderSetter, d *bucket.Decision, scratch []byte) []byte {
	setNumber := func(name []byte, n int64) {
		scratch = strconv.AppendInt(scratch[:0], n, 10)
		h.SetCanonical(name, scratch)
	}
	if !d.Allowed && d.Reason != bucket.TooLarge {
		setNumber(retryAfter, max(1, call.Seconds(d.RetryAfter)))
	}
	lead := Tightest(d)
	if lead == nil {
		return scratch
	}
	scratch = appendList(scratch[:0], d, lead, appendPolicy)
	h.SetCanonical(rateLimitPolicy, scratch)
	scratch = appendList(scratch[:0], d, lead, appendStanding)
	h.SetCanonical(rateLimit, scratch)
	setNumber(xLimit, int64(lead.Quota()))
	setNumber(xRemaining, int64(lead.Remaining))
	setNumber(xReset, call.Seconds(lead.Reset))
	return scratch
}

// shown reports whether the end user hears of a limit.
func shown(o *bucket.Outcome) bool {
	return !o.Rule.Limit.Hidden && !o.Rule.Limit.Shadow && !o.Rule.Unlimited
}

// Tightest returns the limit that the X-RateLimit headers describe: of those that the end user
// may hear of, the one that denied, else the one with least left. It is nil if there is none.
func Tightest(d *bucket.Decision) *bucket.Outcome {
	var lead *bucket.Outcome
	for i := range d.Limits {
		switch o := &d.Limits[i]; {
		case !shown(o):
		case !d.Allowed && i == d.Cause:
			return o
		case lead == nil, lead.Allowed && !o.Allowed, lead.Allowed == o.Allowed && o.Remaining < lead.Remaining:
			lead = o
		}
	}
	return lead
}

// appendList lists the shown limits in policy order, keeping a place for lead.
func appendList(b []byte, d *bucket.Decision, lead *bucket.Outcome, parameters func([]byte, *bucket.Decision, *bucket.Outcome) []byte) []byte {
	others := 0
	for i := range d.Limits {
		o := &d.Limits[i]
		if !shown(o) {
			continue
		}
		if o != lead {
			others++
			if others >= maxListed {
				continue
			}
		}
		if len(b) > 0 {
			b = append(b, ", "...)
		}
		b = parameters(appendQuoted(b, o.Rule.Limit.Name), d, o)
	}
	return b
}

func appendPolicy(b []byte, _ *bucket.Decision, o *bucket.Outcome) []byte {
	limit := o.Rule.Limit
	b = appendInteger(append(b, ";q="...), int64(o.Quota()))
	if limit.Algorithm == bucket.Concurrency {
		return append(b, `;qu="concurrent-requests"`...)
	}
	b = appendInteger(append(b, ";w="...), max(1, call.Seconds(Window(o))))
	if limit.Currency != "" {
		// The draft's quotas are integers, so money stays in billionths, and its unit says so.
		return append(append(append(b, `;varco-unit="nano-`...), limit.Currency...), '"')
	}
	if limit.Unit != "" {
		b = appendQuoted(append(b, ";varco-unit="...), limit.Unit)
	}
	return b
}

// Window is the time in which a limit gives its capacity, so that q/w is its
// rate even where the burst is not the rate's count.
func Window(o *bucket.Outcome) time.Duration {
	rate := o.Rule.Rate
	if !o.Rule.Limit.Algorithm.Refills() || rate.Count == 0 || rate.Count == o.Capacity ||
		o.Capacity != o.Rule.Capacity || o.Window != rate.Period {
		return o.Window
	}
	const longest = float64(100 * bucket.Year)
	return time.Duration(min(float64(rate.Period)*float64(o.Capacity)/float64(rate.Count), longest))
}

func appendStanding(b []byte, d *bucket.Decision, o *bucket.Outcome) []byte {
	// In the draft, t is the time until there is more quota, not until there is all of it.
	reset := cmp.Or(o.Next, o.Reset)
	if !o.Allowed && d.RetryAfter > 0 {
		// The draft does not let Retry-After come before t.
		reset = min(reset, d.RetryAfter)
	}
	b = appendInteger(append(b, ";r="...), int64(o.Remaining))
	return appendInteger(append(b, ";t="...), call.Seconds(reset))
}

// appendInteger writes an RFC 9651 integer, which has at most fifteen digits.
func appendInteger(b []byte, n int64) []byte {
	return strconv.AppendInt(b, min(n, int64(bucket.MaxUnits)), 10)
}

// appendQuoted writes an RFC 9651 string. A policy's names need no escapes.
func appendQuoted(b []byte, name string) []byte {
	return append(append(append(b, '"'), name...), '"')
}
