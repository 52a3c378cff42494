package kafka

import (
	"log/slog"
	"sync"
	"time"
)

const (
	// remindEvery is how often a failure that goes on is logged.
	remindEvery = 5 * time.Minute
	// calm is how long nothing must have failed for it to be over: one broker may be down
	// while the others answer.
	calm = 15 * time.Second
)

// trouble logs when something starts to fail and when it works again, and not each attempt.
type trouble struct {
	log         *slog.Logger
	began, over string

	mu             sync.Mutex
	warned, failed time.Time
}

// note takes the outcome of one attempt.
func (t *trouble) note(err error) {
	t.mu.Lock()
	defer t.mu.Unlock()
	switch now := time.Now(); {
	case err != nil:
		if t.failed = now; now.Sub(t.warned) > remindEvery {
			t.log.Warn(t.began, "error", err)
			t.warned = now
		}
	case !t.warned.IsZero() && now.Sub(t.failed) > calm:
		t.log.Info(t.over)
		t.warned = time.Time{}
	}
}
