package httpapi

import (
	"time"

	"github.com/varco-limiter/varco/bucket"
)

// Tightest returns the limit that the X-RateLimit headers describe, or nil, for a
// gateway that writes those itself.
func Tightest(d *bucket.Decision) *bucket.Outcome { return tightest(d) }

// Window returns the time in which a limit gives its capacity.
func Window(o *bucket.Outcome) time.Duration { return window(o) }
