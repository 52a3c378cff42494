package grpcapi

import (
	"context"
	"errors"
	"io"
	"sync"
	"sync/atomic"

	"google.golang.org/grpc"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"
	"google.golang.org/protobuf/proto"

	"github.com/varco-limiter/varco/api/internal/call"
	"github.com/varco-limiter/varco/api/internal/shed"
	"github.com/varco-limiter/varco/api/internal/wire"
	"github.com/varco-limiter/varco/api/varcov1"
)

// maxStreamWorkers is how many messages of one stream are decided at a time.
// Past it the stream is not read, and flow control holds the caller back. Messages
// that wait for their turns do not count.
const maxStreamWorkers = 32

var errStopping = status.Error(codes.Unavailable, "this node is stopping: send what is unanswered to another")

// checkStream decides one stream's messages side by side, so that one which waits
// for a commit or a peer does not hold up the rest.
type checkStream struct {
	server *Server
	stream grpc.ServerStream
	// hold counts bytes against the connection.
	hold     func(int)
	messages chan *call.Call
	// ended gets the reason why nothing more will be received.
	ended chan error

	workers       sync.WaitGroup
	idle, started atomic.Int32
	sending       sync.Mutex
	brake         shed.Brake
}

func (s *Server) checkStream(stream grpc.ServerStream, hold func(int)) error {
	cs := &checkStream{server: s, stream: stream, hold: hold, messages: make(chan *call.Call), ended: make(chan error, 1)}
	// Only the handler's return interrupts RecvMsg, so it needs its own goroutine.
	go cs.receive()
	cs.addWorker()
	cs.workers.Wait()
	select {
	case err := <-cs.ended:
		if errors.Is(err, io.EOF) {
			return nil
		}
		return err
	default:
		return errStopping
	}
}

func (cs *checkStream) receive() {
	defer close(cs.messages)
	for {
		c := call.New(call.Batch)
		if err := cs.stream.RecvMsg(c); err != nil {
			cs.ended <- err
			return
		}
		select {
		case cs.messages <- c:
		case <-cs.stream.Context().Done():
			return
		}
	}
}

func (cs *checkStream) addWorker() {
	if cs.started.Load() < maxStreamWorkers && cs.started.Add(1) <= maxStreamWorkers {
		cs.workers.Go(cs.work)
	}
}

func (cs *checkStream) work() {
	// A worker whose message waits leaves its place to another, and ends with that message.
	replaced := false
	park := func() bool {
		replaced = true
		cs.workers.Go(cs.work)
		return true
	}
	for !replaced {
		cs.idle.Add(1)
		select {
		case <-cs.server.stopping:
			return
		case c, ok := <-cs.messages:
			if !ok {
				return
			}
			if cs.idle.Add(-1) == 0 {
				cs.addWorker()
			}
			cs.answer(c, park)
		}
	}
}

func (cs *checkStream) answer(c *call.Call, park func() bool) {
	if isHeartbeat(c.In) {
		cs.server.answerHeartbeat(cs.stream.Context(), c)
	} else if ticket, err := cs.server.limiter.Enter(call.Batch, len(c.In)); err == nil {
		cs.server.answerChecks(cs.stream.Context(), c, ticket, park)
	} else {
		c = cs.refuse(c, err)
	}
	if !cs.sending.TryLock() {
		// The caller may have stopped reading.
		waiting := c.Footprint()
		cs.hold(waiting)
		cs.sending.Lock()
		cs.hold(-waiting)
	}
	defer cs.sending.Unlock()
	_ = cs.stream.SendMsg(c) // a failure ends the stream, which receive sees
}

// shedAnswers has the answers to a message that is shed, but for its id.
var shedAnswers = shed.Each(func(r shed.Refusal) []byte {
	failure := &varcov1.StreamError{Code: uint32(codes.Unavailable), Detail: r.Error(), RetryAfterMs: call.Millis(r.Delay())}
	answer, _ := proto.Marshal(&varcov1.CheckStreamResponse{Error: failure}) // These fields always marshal.
	return answer
})

// refuse returns the answer to a message that is shed. That is a new call, so that the message's
// own memory is free while the answer waits.
func (cs *checkStream) refuse(c *call.Call, err error) *call.Call {
	id := streamID(c.In)
	c.Release()
	cs.brake.Wait()
	refusal, _ := errors.AsType[shed.Refusal](err)
	answer := call.New(call.Batch)
	answer.Out = append(wire.AppendNumber(answer.Out, 2, int64(id)), shedAnswers[refusal]...)
	return answer
}

func (s *Server) answerChecks(ctx context.Context, c *call.Call, ticket shed.Ticket, park func() bool) {
	defer ticket.Leave()
	err := decodeCall(c, true)
	ticket.Decoded(len(c.Checks))
	if err == nil {
		err = s.decideOrWait(ctx, c, &ticket, park)
	}
	encodeStreamAnswer(c, streamID(c.In), err)
}

func (s *Server) answerHeartbeat(ctx context.Context, c *call.Call) {
	beat, err := s.limiter.Heartbeat(ctx)
	c.Decisions = c.Decisions[:0]
	encodeStreamAnswer(c, streamID(c.In), err)
	for _, name := range beat.IdentifyHeaders {
		c.Out = wire.AppendString(c.Out, 4, name)
	}
	c.Out = wire.AppendBool(c.Out, 5, beat.Stale)
}
