// Package clock reads a node's two clocks, and holds its wall clock against the
// voters'.
package clock

import (
	"context"
	"time"

	"github.com/varco-limiter/varco/bucket"
	"github.com/varco-limiter/varco/node/internal/promise"
)

// MaxSkew is how far a member's wall clock may be from the voters' median.
const MaxSkew = promise.MaxSkew

// Reading is both clocks at one moment.
type Reading = promise.Reading

// Source reads the clocks. It is never called under a lock.
type Source func() Reading

// System returns the machine's clocks.
func System() Source {
	start := time.Now()
	return func() Reading {
		now := time.Now()
		return Reading{Wall: bucket.At(now), Mono: now.Sub(start)}
	}
}

// Sleep waits for d, and reports whether ctx is still live.
func Sleep(ctx context.Context, d time.Duration) bool {
	select {
	case <-ctx.Done():
		return false
	case <-time.After(d):
		return true
	}
}
