package wait

import (
	"context"
	"sync"
	"time"

	"github.com/varco-limiter/varco/bucket"
	"github.com/varco-limiter/varco/node/internal/clock"
)

// longestPause is the most between two looks for an owner.
const longestPause = 100 * time.Millisecond

// pause is brief at first, since a handover takes milliseconds.
func pause(ctx context.Context, setbacks int) bool {
	return clock.Sleep(ctx, min(time.Millisecond<<min(setbacks, 10), longestPause))
}

// A post is the buckets that have one owner, whoever that is.
type post struct {
	limit     bucket.LimitID
	partition bucket.Partition
}

// lookouts has one goroutine for each post that lacks an owner, however many wait for it.
type lookouts struct {
	mu     sync.Mutex
	byPost map[post]*lookout
}

type lookout struct {
	// found is closed once there is an owner.
	found   chan struct{}
	waiters int
	cancel  context.CancelFunc
}

// awaitOwner returns once a bucket's queue can be joined, or ctx has ended.
func (s *Service) awaitOwner(ctx context.Context, key bucket.Key) {
	ls, at := &s.lookouts, post{key.Limit, key.Subject.Partition()}
	ls.mu.Lock()
	l := ls.byPost[at]
	if l == nil {
		l = s.startLookout(at, key)
	}
	l.waiters++
	ls.mu.Unlock()

	select {
	case <-l.found:
	case <-ctx.Done():
	}

	ls.mu.Lock()
	defer ls.mu.Unlock()
	l.waiters--
	if l.waiters == 0 {
		l.cancel()
		ls.forget(at, l)
	}
}

func (s *Service) startLookout(at post, key bucket.Key) *lookout {
	ls := &s.lookouts
	ctx, cancel := context.WithCancel(s.stopping)
	l := &lookout{found: make(chan struct{}), cancel: cancel}
	if ls.byPost == nil {
		ls.byPost = map[post]*lookout{}
	}
	ls.byPost[at] = l
	go func() {
		for looks := 0; pause(ctx, looks); looks++ {
			if s.router.CanQueue(ctx, key) {
				ls.mu.Lock()
				ls.forget(at, l)
				ls.mu.Unlock()
				close(l.found)
				return
			}
		}
	}()
	return l
}

func (ls *lookouts) forget(at post, l *lookout) {
	if ls.byPost[at] == l {
		delete(ls.byPost, at)
	}
}
