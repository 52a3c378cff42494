package link

import (
	"context"
	"errors"
	"fmt"
	"sync"
	"sync/atomic"
	"time"

	"google.golang.org/grpc"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/credentials/insecure"
	"google.golang.org/grpc/status"

	"github.com/varco-limiter/varco/api/varcov1"
)

const (
	// beats is how many heartbeats go out in Config.Silence.
	beats = 4
	// Fixed windows spare the pings with which gRPC would estimate them.
	flowWindow = 4 << 20
	// maxAnswerBytes has room for a full batch that meets a thousand limits each.
	maxAnswerBytes = 256 << 20
)

var errSilent = errors.New("the node is silent")

// Session is one connection to a node, with one stream of checks. It is never
// repaired: its successor dials afresh, so a dead connection cannot linger.
type Session struct {
	pool *Pool
	addr string
	conn *grpc.ClientConn
	// ctx is the stream's. Its cause is why the session ended.
	ctx context.Context
	end context.CancelCauseFunc

	// heard is set by each answer, and beat asks the sender for a heartbeat.
	heard, beat atomic.Bool
	wake        chan struct{}
	// cutOff says that the node's answers are degraded, as of its last heartbeat.
	cutOff atomic.Bool

	mu       sync.Mutex
	queue    queue
	inFlight map[uint64][]*waiter // by the id of their message
	lastID   uint64
	rest     rest
	unary    sync.WaitGroup
}

func newSession(p *Pool, addr string) *Session {
	s := &Session{pool: p, addr: addr, wake: make(chan struct{}, 1), inFlight: map[uint64][]*waiter{}}
	s.ctx, s.end = context.WithCancelCause(p.ctx)
	return s
}

func (s *Session) ended() bool { return s.ctx.Err() != nil }

func (s *Session) cause() error { return s.failure(context.Cause(s.ctx)) }

// failure is an error of this node, which another may not have. It has no gRPC
// status, so it is never taken for the refusal of one check.
func (s *Session) failure(err error) error {
	switch answer, ok := status.FromError(err); {
	case !ok:
		return fmt.Errorf("%s: %w", s.addr, err)
	case answer.Code() == codes.Unauthenticated, answer.Code() == codes.PermissionDenied:
		return fmt.Errorf("%w by %s: %s", ErrForbidden, s.addr, answer.Message())
	default:
		return fmt.Errorf("%s: %s", s.addr, answer.Message())
	}
}

// Dial returns a connection, not yet made, to addr and nowhere else.
func Dial(addr string, options []grpc.DialOption) (*grpc.ClientConn, error) {
	return grpc.NewClient("passthrough:///"+addr, append([]grpc.DialOption{
		grpc.WithTransportCredentials(insecure.NewCredentials()),
		grpc.WithNoProxy(),
		grpc.WithStaticStreamWindowSize(flowWindow),
		grpc.WithStaticConnWindowSize(flowWindow),
		grpc.WithDefaultCallOptions(grpc.ForceCodecV2(codec{}), grpc.MaxCallRecvMsgSize(maxAnswerBytes)),
	}, options...)...)
}

// run returns when the session has ended. It calls up once the node can answer.
func (s *Session) run(up func()) {
	var err error
	s.conn, err = Dial(s.addr, s.pool.cfg.DialOptions)
	if err != nil {
		s.end(err)
		return
	}
	var tasks sync.WaitGroup
	tasks.Go(s.watch)
	stream, err := s.conn.NewStream(s.ctx, &varcov1.Limiter_ServiceDesc.Streams[0], varcov1.Limiter_CheckStream_FullMethodName)
	if err == nil {
		s.requestHeartbeat()
		tasks.Go(func() { s.send(stream) })
		err = s.receive(stream, sync.OnceFunc(up))
	}
	s.end(err)
	tasks.Wait()
	s.failAll()
	s.pool.running.Go(s.disconnect)
}

// disconnect lets a node that is stopping finish the unary calls that it has begun.
func (s *Session) disconnect() {
	if !errors.Is(s.cause(), errSilent) {
		stop := context.AfterFunc(s.pool.ctx, func() { s.conn.Close() })
		s.unary.Wait()
		stop()
	}
	s.conn.Close()
}

// watch ends the session when the node is silent. It counts ticks and not time, so
// that a pause of this process is not blamed on the node.
func (s *Session) watch() {
	tick := time.NewTicker(s.pool.cfg.Silence / beats)
	defer tick.Stop()
	for quiet := 0; quiet < beats; {
		select {
		case <-s.ctx.Done():
			return
		case <-tick.C:
		}
		quiet++
		if s.heard.Swap(false) {
			quiet = 0
		}
		s.requestHeartbeat()
	}
	s.end(errSilent)
}

func (s *Session) requestHeartbeat() {
	s.beat.Store(true)
	s.wakeSender()
}

func (s *Session) receive(stream grpc.ClientStream, up func()) error {
	for {
		var answer varcov1.CheckStreamResponse
		if err := stream.RecvMsg(&answer); err != nil {
			return err
		}
		s.heard.Store(true)
		switch {
		case answer.Id != heartbeatID:
			if err := s.deliver(&answer); err != nil {
				return err
			}
		case answer.Error != nil:
			return errors.New(answer.Error.Detail)
		default:
			s.hear(&answer)
			up()
		}
	}
}

// hear takes in the answer to a heartbeat.
func (s *Session) hear(beat *varcov1.CheckStreamResponse) {
	s.cutOff.Store(beat.Stale)
	if beat.Stale {
		// Its policy may be old, and a header that is left out escapes its limit.
		s.pool.headers.CompareAndSwap(nil, new(beat.IdentifyHeaders))
		return
	}
	s.pool.headers.Store(new(beat.IdentifyHeaders))
}

// Invoke makes a unary call.
func (s *Session) Invoke(ctx context.Context, method string, request []byte, answer Answer) error {
	if err := s.beginUnary(classOf(method)); err != nil {
		return err
	}
	defer s.unary.Done()
	err := s.conn.Invoke(ctx, method, request, answer)
	if final(err) {
		return err
	}
	if delay := retryDelay(err); delay > 0 {
		s.mu.Lock()
		defer s.mu.Unlock()
		return s.rest.begin(classOf(method), delay)
	}
	return s.failure(err)
}

func (s *Session) beginUnary(c class) error {
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.ended() {
		return s.cause()
	}
	if err := s.rest.refusal(c); err != nil {
		return err
	}
	s.unary.Add(1)
	return nil
}
