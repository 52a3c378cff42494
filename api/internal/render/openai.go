package render

import (
	"strconv"
	"time"

	"github.com/varco-limiter/varco/api/internal/call"
	"github.com/varco-limiter/varco/bucket"
)

// openAINames are OpenAI's names for one thing that is counted.
type openAINames struct {
	unit                    string
	limit, remaining, reset []byte
}

var openAI = [...]openAINames{
	{"", []byte("x-ratelimit-limit-requests"), []byte("x-ratelimit-remaining-requests"), []byte("x-ratelimit-reset-requests")},
	{"tokens", []byte("x-ratelimit-limit-tokens"), []byte("x-ratelimit-remaining-tokens"), []byte("x-ratelimit-reset-tokens")},
}

// OpenAIHeaders describes the limits of requests and of tokens that have least
// left. A reset is the time until that limit is full, written as 6m0s or 12ms.
func OpenAIHeaders(h HeaderSetter, d *bucket.Decision, scratch []byte) []byte {
	for _, names := range openAI {
		var least *bucket.Outcome
		for i := range d.Limits {
			o := &d.Limits[i]
			if limit := o.Rule.Limit; shown(o) && limit.Unit == names.unit && limit.Currency == "" && limit.Algorithm != bucket.Concurrency &&
				(least == nil || o.Remaining < least.Remaining) {
				least = o
			}
		}
		if least == nil {
			continue
		}
		scratch = strconv.AppendInt(scratch[:0], int64(least.Quota()), 10)
		h.SetCanonical(names.limit, scratch)
		scratch = strconv.AppendInt(scratch[:0], int64(least.Remaining), 10)
		h.SetCanonical(names.remaining, scratch)
		scratch = append(scratch[:0], (time.Duration(call.Millis(least.Reset)) * time.Millisecond).String()...)
		h.SetCanonical(names.reset, scratch)
	}
	return scratch
}
