package listen

import (
	"runtime"
	"sync"
)

// largeReadBytes is more than any single check, or a gateway's request, usually has.
const largeReadBytes = 8 << 10

// A turnstile lets goroutines go on one at a time, each after all others that can run.
//
// When thousands of connections send a large request at once, reading those takes half a second,
// if only to refuse them. Go's scheduler would put the streams from peers at the back of that
// queue, and checks would give up on their owners. Goroutines that wait here are not in the queue.
type turnstile struct{ mu sync.Mutex }

func (t *turnstile) pass() {
	t.mu.Lock()
	defer t.mu.Unlock()
	runtime.Gosched()
}

// Read implements net.Conn.
func (c *Conn) Read(p []byte) (int, error) {
	n, err := c.Conn.Read(p)
	if n >= largeReadBytes {
		c.listener.largeReads.pass()
	}
	return n, err
}
