package kafka

import (
	"log/slog"
	"sync"
	"time"
)

const (
	// remindEvery is how often a failure that goes on is logged.
	remindEvery = 5 * time.Minute
	// recoveryTime is how long nothing must have failed for it to be over: one broker may be down
	// while the others answer.
	recoveryTime = 15 * time.Second
)

// A failureLog logs when something starts to fail and when it works again, and not each attempt.
type failureLog struct {
	log         *slog.Logger
	began, over string

	mu             sync.Mutex
	warned, failed time.Time
}

// note takes the outcome of one attempt.
func (f *failureLog) note(err error) {
	f.mu.Lock()
	defer f.mu.Unlock()
	switch now := time.Now(); {
	case err != nil:
		f.failed = now
		if now.Sub(f.warned) > remindEvery {
			f.log.Warn(f.began, "error", err)
			f.warned = now
		}
	case !f.warned.IsZero() && now.Sub(f.failed) > recoveryTime:
		f.log.Info(f.over)
		f.warned = time.Time{}
	}
}
