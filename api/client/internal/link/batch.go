package link

import (
	"context"
	"errors"
	"runtime"
	"slices"
	"strings"
	"time"

	"google.golang.org/grpc"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"

	"github.com/varco-limiter/varco/api/varcov1"
)

const (
	// MaxCheckBytes leaves room for the framing in a node's largest request.
	MaxCheckBytes = 1<<20 - 64
	// A message is closed at either size. Its checks are answered together, so it
	// is kept well below what a node accepts.
	maxMessageChecks = 256
	maxMessageBytes  = 256 << 10
	// maxInFlight is how many messages await an answer; later checks gather meanwhile.
	// It is below the 32 that a node works on, so a heartbeat never queues there.
	maxInFlight = 16
	// The queue for one node is full at either size.
	maxQueuedChecks = 16 << 10
	maxQueuedBytes  = 32 << 20

	heartbeatID = 0
)

var (
	errQueueFull  = errors.New("too many checks are waiting for it")
	errMismatched = errors.New("an answer does not fit what was asked")
)

// A waiter is one check on its way.
type waiter struct {
	ctx   context.Context
	check []byte
	// alone is set once a node has refused a message with this check in it. The check is then
	// sent by itself, to find out whether it was the invalid one.
	alone bool

	done     chan struct{}
	decision *varcov1.Decision
	err      error
}

func (w *waiter) finish(d *varcov1.Decision, err error) {
	w.decision, w.err = d, err
	close(w.done)
}

type queue struct {
	waiters []*waiter
	bytes   int
}

// take removes the next message's checks, and those that nobody waits for any more.
func (q *queue) take() (message []*waiter, size int) {
	message = make([]*waiter, 0, min(len(q.waiters), maxMessageChecks))
	taken := 0
	for _, w := range q.waiters {
		if len(message) > 0 && (w.alone || message[0].alone || len(message) == maxMessageChecks || size+len(w.check) > maxMessageBytes) {
			break
		}
		taken, q.bytes = taken+1, q.bytes-len(w.check)
		if w.ctx.Err() == nil {
			message, size = append(message, w), size+len(w.check)
		}
	}
	q.waiters = slices.Delete(q.waiters, 0, taken)
	return message, size
}

// Check sends an encoded CheckRequest with whatever others are waiting. It keeps
// check, perhaps after it returns.
func (s *Session) Check(ctx context.Context, check []byte) (*varcov1.Decision, error) {
	w := &waiter{ctx: ctx, check: check, done: make(chan struct{})}
	if err := s.enqueue(w); err != nil {
		return nil, err
	}
	s.wakeSender()
	select {
	case <-w.done:
		return w.decision, w.err
	case <-ctx.Done():
		return nil, ctx.Err()
	}
}

func (s *Session) enqueue(w *waiter) error {
	s.mu.Lock()
	defer s.mu.Unlock()
	switch q, resting := &s.queue, s.rest.refusal(streamed); {
	case s.ended():
		return s.cause()
	case resting != nil:
		return resting
	case len(q.waiters) >= maxQueuedChecks || q.bytes+len(w.check) > maxQueuedBytes:
		return s.failure(errQueueFull)
	default:
		q.waiters, q.bytes = append(q.waiters, w), q.bytes+len(w.check)
		return nil
	}
}

func (s *Session) wakeSender() {
	select {
	case s.wake <- struct{}{}:
	default:
	}
}

func (s *Session) send(stream grpc.ClientStream) {
	for {
		select {
		case <-s.wake:
		case <-s.ctx.Done():
			return
		}
		// Callers that can run now get their checks in, and nobody waits on a timer.
		runtime.Gosched()
		for message, ok := s.next(); ok; message, ok = s.next() {
			if stream.SendMsg(message) != nil {
				return // receive learns why
			}
		}
	}
}

// next returns an encoded CheckStreamRequest, if one may go out.
func (s *Session) next() ([]byte, bool) {
	if s.beat.Swap(false) {
		return AppendNumber(nil, 2, heartbeatID), true
	}
	s.mu.Lock()
	var (
		waiters []*waiter
		size    int
	)
	if len(s.inFlight) < maxInFlight {
		waiters, size = s.queue.take()
	}
	if len(waiters) == 0 {
		s.mu.Unlock()
		return nil, false
	}
	s.lastID++
	id := s.lastID
	s.inFlight[id] = waiters
	s.mu.Unlock()

	const framing = 4 // a tag, and a length below 2 MiB
	message := AppendNumber(make([]byte, 0, size+framing*(len(waiters)+3)), 2, int64(id))
	for _, w := range waiters {
		message = AppendField(message, 1, w.check)
	}
	return message, true
}

func (s *Session) deliver(answer *varcov1.CheckStreamResponse) error {
	s.mu.Lock()
	waiters, known := s.inFlight[answer.Id]
	if !known || answer.Error == nil && len(answer.Decisions) != len(waiters) {
		s.mu.Unlock()
		return errMismatched
	}
	delete(s.inFlight, answer.Id)
	code := codes.Code(answer.Error.GetCode())
	spoilt := code == codes.InvalidArgument || code == codes.FailedPrecondition
	if spoilt && len(waiters) > 1 {
		// Nothing was taken. A node names only the first bad check, so one round with
		// each by itself is the way to find them all.
		for _, w := range waiters {
			w.alone, s.queue.bytes = true, s.queue.bytes+len(w.check)
		}
		s.queue.waiters, waiters = slices.Insert(s.queue.waiters, 0, waiters...), nil
	}
	var refusal error
	if delay := answer.Error.GetRetryAfterMs(); delay > 0 {
		// The checks that have yet to go out would only be refused too.
		refusal = s.rest.begin(streamed, time.Duration(delay)*time.Millisecond)
		waiters, s.queue = append(waiters, s.queue.waiters...), queue{}
	}
	if len(s.queue.waiters) > 0 {
		s.wakeSender()
	}
	s.mu.Unlock()

	for i, w := range waiters {
		switch {
		case refusal != nil:
			w.finish(nil, refusal)
		case spoilt:
			w.finish(nil, status.Error(code, describeAlone(answer.Error)))
		case answer.Error != nil:
			w.finish(nil, s.failure(errors.New(answer.Error.Detail)))
		default:
			w.finish(answer.Decisions[i], nil)
		}
	}
	return nil
}

// describeAlone says what is wrong with the only check of a message. Its caller sent no batch,
// so the field is named without the check's place in one.
func describeAlone(e *varcov1.StreamError) string {
	if e.Problem == "" { // Nodes of the first release send only the whole sentence.
		return e.Detail
	}
	if field, inside := strings.CutPrefix(e.Field, "checks[0]."); inside {
		return field + ": " + e.Problem
	}
	return e.Problem
}

func (s *Session) failAll() {
	s.mu.Lock()
	defer s.mu.Unlock()
	err := s.cause()
	for _, w := range s.queue.waiters {
		w.finish(nil, err)
	}
	for _, waiters := range s.inFlight {
		for _, w := range waiters {
			w.finish(nil, err)
		}
	}
	s.queue, s.inFlight = queue{}, nil
}
