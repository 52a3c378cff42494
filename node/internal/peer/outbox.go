package peer

import (
	"net"
	"runtime"
	"sync"
)

// maxQueued is how many bytes may wait for one connection: about 200,000 checks.
const maxQueued = 16 << 20

// outbox is the sending side of a stream. Any goroutine queues frames under its
// lock; one at a time writes them.
type outbox struct {
	conn net.Conn
	wake chan struct{}
	done chan struct{}

	// writing is a lock that is held across a write. It is a channel because the write may block,
	// and testing/synctest lets time pass while a goroutine waits for a channel, but not for a mutex.
	writing chan struct{}
	sending []byte

	mu     sync.Mutex
	queued []byte
	closed bool
}

func newOutbox(conn net.Conn) *outbox {
	return &outbox{conn: conn, wake: make(chan struct{}, 1), done: make(chan struct{}), writing: make(chan struct{}, 1)}
}

// put queues a whole frame and sends it.
func (o *outbox) put(frame []byte) {
	o.mu.Lock()
	if len(o.queued) < maxQueued {
		o.queued = append(o.queued, frame...)
	}
	o.mu.Unlock()
	o.flush()
}

func (o *outbox) flush() {
	select {
	case o.wake <- struct{}{}:
	default:
	}
}

// write sends what is queued until the outbox closes. With gather set it first lets
// the goroutines that can run add theirs, which costs an idle node nothing and saves
// a busy one most of its system calls.
func (o *outbox) write(gather bool) {
	for {
		select {
		case <-o.done:
			return
		case <-o.wake:
		}
		if gather {
			runtime.Gosched()
		}
		o.send()
	}
}

// send writes what is queued, on the caller's goroutine.
func (o *outbox) send() {
	o.writing <- struct{}{}
	defer func() { <-o.writing }()
	o.mu.Lock()
	o.sending, o.queued = o.queued, o.sending[:0]
	o.mu.Unlock()
	if len(o.sending) == 0 {
		return
	}
	if _, err := o.conn.Write(o.sending); err != nil {
		o.close()
	}
}

func (o *outbox) close() {
	o.mu.Lock()
	first := !o.closed
	o.closed = true
	o.mu.Unlock()
	if first {
		close(o.done)
		o.conn.Close()
	}
}
