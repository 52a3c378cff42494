package peer

import (
	"context"
	"errors"
	"net"
	"sync"
	"time"

	"github.com/varco-limiter/varco/bucket/wire"
	"github.com/varco-limiter/varco/consensus/state"
	"github.com/varco-limiter/varco/node/internal/clock"
	"github.com/varco-limiter/varco/node/internal/op"
)

// maxGreeting is how many connections may be before their hello at once: several
// from every member.
const maxGreeting = 8 * state.MaxMembers

// Serve accepts peers' connections until the mesh closes, and closes l then.
func (m *Mesh) Serve(l net.Listener) {
	greeting := make(chan struct{}, maxGreeting)
	m.tasks.Go(func() {
		<-m.ctx.Done()
		l.Close()
	})
	m.tasks.Go(func() {
		for {
			conn, err := l.Accept()
			switch {
			case errors.Is(err, net.ErrClosed):
				return
			case err != nil: // Out of file descriptors, most likely.
				select {
				case <-m.ctx.Done():
					return
				case <-time.After(maxRedial):
				}
				continue
			}
			select {
			case greeting <- struct{}{}:
				m.tasks.Go(func() { m.greet(conn, greeting) })
			default:
				conn.Close()
			}
		}
	})
}

func (m *Mesh) greet(raw net.Conn, greeting chan struct{}) {
	ctx, cancel := context.WithTimeout(m.ctx, helloTimeout)
	conn, keep := raw, context.AfterFunc(ctx, func() { raw.Close() })
	if m.Secret != nil {
		conn = m.Secret.Server(raw)
	}
	var h hello
	var w welcome
	err := readHello(conn, &h)
	if err == nil {
		w = m.answer(&h)
		_, err = conn.Write(jsonFrame(frameHello, &w))
	}
	accepted := keep() && err == nil && w.Refusal == ""
	cancel()
	<-greeting
	switch {
	case !accepted:
		m.Logger.Debug("refused a connection to the peer port", "from", raw.RemoteAddr(), "refusal", w.Refusal, "error", err)
		raw.Close()
	case h.Purpose == forRaft:
		m.Handler.Raft(conn)
	default:
		if l := m.Link(h.From.ID); l != nil && !l.Up() {
			select {
			case l.nudge <- struct{}{}:
			default:
			}
		}
		m.session(conn, &h)
	}
}

// session answers one peer's stream.
type session struct {
	*outbox
	mesh *Mesh
	from *hello
	// open ends when the session does.
	open context.Context
	// dismissed says that the peer has been told that it has left the region.
	dismissed bool
}

// served is an op that a session is carrying out.
type served struct {
	op.Op
	session *session
	number  int
}

// Finish implements op.Sink.
func (x *served) Finish(*op.Op) {
	x.session.answer(x)
	x.session.flush()
}

func (m *Mesh) session(conn net.Conn, from *hello) {
	open, end := context.WithCancel(m.ctx)
	defer end()
	s := &session{outbox: newOutbox(conn), mesh: m, from: from, open: open}
	defer context.AfterFunc(m.ctx, s.close)()
	var writer sync.WaitGroup
	writer.Go(func() { s.write(false) })

	m.mu.Lock()
	m.sessions[s] = struct{}{}
	s.put(m.routes)
	m.mu.Unlock()

	err := s.read()
	m.Logger.Debug("a peer's stream ended", "cause", err)
	s.close()
	writer.Wait()
	m.mu.Lock()
	delete(m.sessions, s)
	m.mu.Unlock()
}

// abandonedAfter is how long a session outlives a peer that vanished without closing
// it. A live one sends heartbeats.
const abandonedAfter = 10 * time.Second

// prolong lets the session last until the next heartbeat is long overdue. A peer that has
// left the region is told, since the log may no longer reach it, and gets that long once
// more: it forwards checks until it has stopped.
func (s *session) prolong() error {
	if s.dismissed {
		return nil
	}
	if ban := banOf(s.mesh.View(), s.from.From); ban != nil {
		s.dismissed = true
		s.put(jsonFrame(frameBan, ban))
	}
	return s.conn.SetDeadline(time.Now().Add(abandonedAfter + s.mesh.Timeout))
}

// read decides each op where it reads it: that costs less than handing it on.
func (s *session) read() error {
	if err := s.prolong(); err != nil {
		return err
	}
	frames, buffered := streamFrames(s.conn)
	var x *served
	var now clock.Reading
	for {
		// What arrived together is answered together, without waking the writer.
		arrived := buffered.Buffered()
		if arrived == 0 {
			s.send()
		}
		kind, body, err := frames.next()
		if err != nil {
			return err
		}
		// And it is decided at one time, as a batch is.
		if arrived < frameHeader+len(body) || kind == framePing {
			now = s.mesh.Now()
		}
		r := wire.Read(body)
		switch kind {
		case framePing:
			pulse := s.mesh.Handler.Pulse(now)
			frame, start := beginFrame(nil, framePong)
			frame = wire.Int(wire.Int(wire.Int(frame, r.Duration()), pulse.Wall), pulse.Revision)
			s.put(endFrame(wire.Flags(frame, pulse.InTerm), start))
			s.prove()
			if err := s.prolong(); err != nil {
				return err
			}
		case frameProof:
			s.hearProof(body)
		case frameRequest:
			if x == nil {
				x = &served{session: s}
				x.Sender = s.open
				x.Sink, x.Foreign, x.Protocol = x, s.from.Region != s.mesh.Region, s.from.Protocols.shared()
			}
			x.number = r.Below(maxInFlight)
			x.ReadRequest(&r)
			if r.End() != nil {
				return wire.ErrMalformed
			}
			switch {
			case !s.mesh.Handler.Do(&x.Op, now):
				x = nil
			case x.Kind != op.Conclude:
				s.answer(x)
			}
		}
	}
}

// answer queues a response. It needs no bound: the peer has only so many in flight.
func (s *session) answer(x *served) {
	s.mu.Lock()
	defer s.mu.Unlock()
	frame, start := beginFrame(s.queued, frameResponse)
	s.queued = endFrame(x.AppendResponse(wire.Int(frame, x.number)), start)
}
