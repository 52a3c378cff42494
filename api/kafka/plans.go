package kafka

import (
	"maps"
	"sync"
	"time"

	"github.com/varco-limiter/varco/bucket"
)

const (
	// A plan is announced again no sooner than minSilence, however it flaps, and after
	// maxSilence if its checks are still denied.
	minSilence, maxSilence = time.Minute, time.Hour
	// maxAnnounced bounds the memory. Past it, some plans are announced again early.
	maxAnnounced = 1 << 16
)

// announced has the plans whose exhaustion was published lately, and must not be again yet.
type announced struct{ shards [shards]announcedShard }

type announcedShard struct {
	mu    sync.Mutex
	plans map[bucket.Key]silence
}

// A silence keeps a plan from being announced again before until. If the plan admits a check
// meanwhile, until is cut back to soonest.
type silence struct{ soonest, until bucket.Instant }

func (a *announced) lock(key bucket.Key) *announcedShard {
	s := &a.shards[shardOf(key.Subject)]
	s.mu.Lock()
	return s
}

func (a *announced) has(key bucket.Key) bool {
	s := a.lock(key)
	defer s.mu.Unlock()
	_, ok := s.plans[key]
	return ok
}

// add reports whether an exhausted plan is to be announced now. It has units again after retry.
func (a *announced) add(key bucket.Key, now bucket.Instant, retry time.Duration) bool {
	s := a.lock(key)
	defer s.mu.Unlock()
	if _, ok := s.plans[key]; ok {
		return false
	}
	if s.plans == nil {
		s.plans = map[bucket.Key]silence{}
	}
	if len(s.plans) >= maxAnnounced/shards {
		for other := range s.plans {
			delete(s.plans, other)
			break
		}
	}
	s.plans[key] = silence{soonest: now.Add(minSilence), until: now.Add(min(max(retry, minSilence), maxSilence))}
	return true
}

// admitted notes that a plan has admitted a check, as after a top-up.
func (a *announced) admitted(key bucket.Key) {
	s := a.lock(key)
	defer s.mu.Unlock()
	if q, ok := s.plans[key]; ok {
		s.plans[key] = silence{soonest: q.soonest, until: q.soonest}
	}
}

func (a *announced) forget(key bucket.Key) {
	s := a.lock(key)
	defer s.mu.Unlock()
	delete(s.plans, key)
}

func (a *announced) expire(now bucket.Instant) {
	for i := range a.shards {
		s := &a.shards[i]
		s.mu.Lock()
		maps.DeleteFunc(s.plans, func(_ bucket.Key, q silence) bool { return q.until <= now })
		s.mu.Unlock()
	}
}
