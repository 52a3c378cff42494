package peer

import (
	"context"
	"encoding/json"
	"errors"
	"math"
	"net"
	"sync"
	"sync/atomic"
	"time"

	"github.com/varco-limiter/varco/bucket"
	"github.com/varco-limiter/varco/bucket/wire"
	"github.com/varco-limiter/varco/consensus/state"
	"github.com/varco-limiter/varco/node/internal/op"
)

const (
	// beats is how many heartbeats fit in the timeout.
	beats = 5
	// maxInFlight is how many ops may await one peer's answer.
	maxInFlight = 1 << 17
	// maxRedial is the longest pause between dials. A peer that comes back dials
	// first, which ends the pause.
	maxRedial = 250 * time.Millisecond
	// pulseLasts is how long a heartbeat's reading of a peer's clock is used.
	pulseLasts = time.Second
)

var errSilent = errors.New("it has gone silent")

// Link is the stream to one peer, dialled again whenever it breaks.
type Link struct {
	mesh   *Mesh
	to     state.MemberID
	cancel context.CancelFunc
	nudge  chan struct{}
	// stream is nil while the peer is unreachable.
	stream atomic.Pointer[stream]
	heard  atomic.Pointer[Heard]
}

// Heard is a peer's last heartbeat.
type Heard struct {
	Pulse
	// Origin is its wall clock as an origin on the local monotonic one, or zero if
	// the answer took too long to tell.
	Origin bucket.Instant
	at     time.Duration
}

// stream is one connection of a link.
type stream struct {
	*outbox
	// quiet counts the heartbeats since anything arrived. Counting them, and not
	// the time, keeps a pause of this process from looking like the peer's silence.
	quiet atomic.Int32

	// Under the outbox's lock: the ops in flight by number, and the free numbers.
	inFlight []*op.Op
	free     []int
}

// Up reports whether the peer is reachable. A nil link's is not.
func (l *Link) Up() bool { return l != nil && l.stream.Load() != nil }

// Heard returns the peer's last heartbeat, or nil if there was none lately.
func (l *Link) Heard(now time.Duration) *Heard {
	if !l.Up() {
		return nil
	}
	if h := l.heard.Load(); h != nil && now-h.at < pulseLasts {
		return h
	}
	return nil
}

// Send queues an op for the next Flush, and reports whether its sink will be told.
// If not, it has its outcome, or needs none.
func (l *Link) Send(x *op.Op) (awaited bool) {
	var s *stream
	if l != nil {
		s = l.stream.Load()
	}
	if s == nil {
		x.Outcome = op.NoOwner
		return false
	}
	s.mu.Lock()
	defer s.mu.Unlock()
	switch {
	case s.closed:
		x.Outcome = op.NoOwner
		return false
	case len(s.queued) >= maxQueued, len(s.inFlight)-len(s.free) >= maxInFlight:
		x.Outcome = op.Overloaded
		return false
	}
	number, awaited := 0, x.Kind != op.Conclude
	if awaited {
		number = s.number(x)
	}
	frame, start := beginFrame(s.queued, frameRequest)
	s.queued = endFrame(x.AppendRequest(wire.Int(frame, number)), start)
	return awaited
}

// Flush sends what is queued.
func (l *Link) Flush() {
	if l == nil {
		return
	}
	if s := l.stream.Load(); s != nil {
		s.flush()
	}
}

func (s *stream) number(x *op.Op) int {
	if n := len(s.free); n > 0 {
		number := s.free[n-1]
		s.free, s.inFlight[number] = s.free[:n-1], x
		return number
	}
	s.inFlight = append(s.inFlight, x)
	return len(s.inFlight) - 1
}

func (s *stream) claim(number int) (x *op.Op) {
	s.mu.Lock()
	defer s.mu.Unlock()
	if number < len(s.inFlight) && s.inFlight[number] != nil {
		x, s.inFlight[number] = s.inFlight[number], nil
		s.free = append(s.free, number)
	}
	return x
}

func (l *Link) run(ctx context.Context) {
	var pause time.Duration
	var lost bool
	for ctx.Err() == nil {
		conn, err := l.mesh.dial(ctx, l.to, forStream, l.nudge)
		if errors.Is(err, errBack) {
			continue
		}
		if err == nil {
			if lost {
				l.mesh.Logger.Info("a member is reachable again", "member", l.name())
			}
			err = l.serve(ctx, conn)
			m := l.mesh.View().Member(l.to)
			pause, lost = 0, ctx.Err() == nil && m != nil && m.Eligible()
			if lost {
				l.mesh.Logger.Warn("a member is unreachable", "member", l.name(), "cause", err)
			}
		} else {
			l.mesh.Logger.Debug("cannot dial a member", "member", l.name(), "cause", err)
		}
		select {
		case <-ctx.Done():
		case <-l.nudge:
		case <-time.After(pause):
		}
		pause = min(2*pause+5*time.Millisecond, maxRedial)
	}
}

func (l *Link) name() string {
	if m := l.mesh.View().Member(l.to); m != nil {
		return m.Name
	}
	return string(l.to)
}

// serve runs a connection until it breaks, and then fails what was in flight.
func (l *Link) serve(ctx context.Context, conn net.Conn) error {
	s := &stream{outbox: newOutbox(conn)}
	var tasks sync.WaitGroup
	var silent bool
	tasks.Go(func() { s.write(true) })
	tasks.Go(func() { silent = l.beat(ctx, s) })
	l.stream.Store(s)
	err := l.read(s)
	l.stream.Store(nil)
	l.heard.Store(nil)
	s.close()
	for _, x := range s.inFlight {
		if x != nil {
			x.Outcome = op.Unknown
			x.Sink.Finish(x)
		}
	}
	tasks.Wait()
	if silent {
		return errSilent
	}
	return err
}

// beat sends heartbeats, and closes a stream that has gone silent.
func (l *Link) beat(ctx context.Context, s *stream) (silent bool) {
	defer s.close()
	ticker := time.NewTicker(l.mesh.Timeout / beats)
	defer ticker.Stop()
	for s.quiet.Add(1) <= beats {
		s.prove()
		frame, start := beginFrame(nil, framePing)
		s.put(endFrame(wire.Int(frame, l.mesh.Now().Mono), start))
		for beat := false; !beat; {
			var overdue <-chan time.Time
			if wait := s.expire(l.mesh.Now().Mono); wait < l.mesh.Timeout/beats {
				overdue = time.After(max(wait, time.Millisecond))
			}
			select {
			case <-ctx.Done():
				return false
			case <-s.done:
				return false
			case <-overdue:
			case <-ticker.C:
				beat = true
			}
		}
	}
	return true
}

// expire gives up on the ops that are overdue, and returns the time until the next is.
// A link can be too slow for a check without ever falling silent. Each leaves a
// stand-in under its number, for the answer that may yet come.
func (s *stream) expire(now time.Duration) (next time.Duration) {
	var overdue []*op.Op
	next = math.MaxInt64
	s.mu.Lock()
	for number := 0; !s.closed && len(s.free) < len(s.inFlight) && number < len(s.inFlight); number++ {
		switch x := s.inFlight[number]; {
		case x == nil || x.Due == 0:
		case x.Due > now:
			next = min(next, x.Due-now)
		default:
			s.inFlight[number] = &op.Op{Request: op.Request{Kind: op.Propose}, Sink: make(op.Signal, 1)}
			overdue = append(overdue, x)
		}
	}
	s.mu.Unlock()
	for _, x := range overdue {
		x.Outcome = op.Unknown
		x.Sink.Finish(x)
	}
	return next
}

func (l *Link) read(s *stream) error {
	frames, _ := streamFrames(s.conn)
	for {
		kind, body, err := frames.next()
		if err != nil {
			return err
		}
		s.quiet.Store(0)
		r := wire.Read(body)
		switch kind {
		case frameResponse:
			err = s.answered(&r)
		case framePong:
			l.pong(&r)
		case frameProof:
			s.hearProof(body)
		case frameRoutes:
			routes := new(Routes)
			err = json.Unmarshal(body, routes)
			if err == nil {
				l.mesh.Handler.Hear(routes)
			}
		case frameBan:
			ban := new(state.Ban)
			err = json.Unmarshal(body, ban)
			if err == nil {
				l.mesh.Handler.Banned(ban)
			}
		}
		if err != nil {
			return err
		}
	}
}

func (s *stream) answered(r *wire.Reader) error {
	x := s.claim(r.Below(maxInFlight))
	if x == nil {
		return wire.ErrMalformed
	}
	x.ReadResponse(r)
	err := r.End()
	if err != nil {
		x.Outcome = op.Unknown
	}
	x.Sink.Finish(x)
	return err
}

// pong takes the peer to have read its clock halfway through the exchange.
func (l *Link) pong(r *wire.Reader) {
	sent, h := r.Duration(), &Heard{at: l.mesh.Now().Mono}
	h.Wall, h.Revision = r.Instant(), state.RevisionNumber(r.Int())
	r.Flags(&h.InTerm)
	if trip := h.at - sent; trip < pulseLasts/5 {
		h.Origin = h.Wall.Add(-sent - trip/2)
	}
	l.heard.Store(h)
}
