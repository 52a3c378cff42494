package kafka

import (
	"maps"
	"sync"
	"time"

	"github.com/varco-limiter/varco/bucket"
)

const (
	// A plan is announced again no sooner than leastQuiet, however it flaps, and after
	// mostQuiet if its checks are still denied.
	leastQuiet, mostQuiet = time.Minute, time.Hour
	// maxAnnounced bounds the memory. Past it, some plans are announced again early.
	maxAnnounced = 1 << 16
)

// announced has the plans whose exhaustion is no news.
type announced struct{ shards [shards]announcedShard }

type announcedShard struct {
	mu    sync.Mutex
	plans map[bucket.Key]quiet
}

// quiet is when a plan is news again: at the soonest, and as things stand.
type quiet struct{ soonest, until bucket.Instant }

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

// add reports whether a plan, which has units again after retry, is news.
func (a *announced) add(key bucket.Key, now bucket.Instant, retry time.Duration) bool {
	s := a.lock(key)
	defer s.mu.Unlock()
	if _, ok := s.plans[key]; ok {
		return false
	}
	if s.plans == nil {
		s.plans = map[bucket.Key]quiet{}
	}
	if len(s.plans) >= maxAnnounced/shards {
		for other := range s.plans {
			delete(s.plans, other)
			break
		}
	}
	s.plans[key] = quiet{soonest: now.Add(leastQuiet), until: now.Add(min(max(retry, leastQuiet), mostQuiet))}
	return true
}

// revive notes that a plan has admitted a check, as after a top-up.
func (a *announced) revive(key bucket.Key) {
	s := a.lock(key)
	defer s.mu.Unlock()
	if q, ok := s.plans[key]; ok {
		s.plans[key] = quiet{soonest: q.soonest, until: q.soonest}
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
		maps.DeleteFunc(s.plans, func(_ bucket.Key, q quiet) bool { return q.until <= now })
		s.mu.Unlock()
	}
}
