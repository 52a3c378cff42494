package consensus

import (
	"context"
	"net"
	"sync"
	"time"

	"github.com/hashicorp/raft"

	"github.com/varco-limiter/varco/consensus/state"
)

const (
	// rpcTimeout is how long an exchange with a peer may stand still.
	rpcTimeout = 2 * time.Second
	// redialEvery is how soon a follower that has come back is noticed.
	redialEvery = 100 * time.Millisecond
	// answersPerOffer is how often a follower answers before it is offered the lead again.
	answersPerOffer = 8
)

// Dialer connects to the Raft group of another member.
type Dialer func(ctx context.Context, to state.MemberID) (net.Conn, error)

// streams gives Raft its connections. A member's Raft address is its ID, so one
// that comes back at a new address needs no change of configuration.
type streams struct {
	self     state.MemberID
	dial     Dialer
	accepted chan net.Conn
	ctx      context.Context
	cancel   context.CancelFunc
}

func newStreams(self state.MemberID, dial Dialer) *streams {
	ctx, cancel := context.WithCancel(context.Background())
	return &streams{self: self, dial: dial, accepted: make(chan net.Conn), ctx: ctx, cancel: cancel}
}

func (s *streams) Dial(to raft.ServerAddress, timeout time.Duration) (net.Conn, error) {
	ctx, cancel := context.WithTimeout(s.ctx, timeout)
	defer cancel()
	conn, err := s.dial(ctx, state.MemberID(to))
	if err != nil {
		return nil, err
	}
	return &askingConn{Conn: s.closeWithStreams(conn), allowed: timeout}, nil
}

func (s *streams) offer(conn net.Conn) {
	select {
	case s.accepted <- conn:
	case <-s.ctx.Done():
		conn.Close()
	}
}

func (s *streams) Accept() (net.Conn, error) {
	select {
	case conn := <-s.accepted:
		return &answeringConn{Conn: s.closeWithStreams(conn)}, nil
	case <-s.ctx.Done():
		return nil, net.ErrClosed
	}
}

// closeWithStreams makes conn end with s: Raft's transport leaves its connections open.
func (s *streams) closeWithStreams(conn net.Conn) net.Conn {
	return ownedConn{Conn: conn, ctx: s.ctx, disown: context.AfterFunc(s.ctx, func() { conn.Close() })}
}

func (s *streams) Close() error   { s.cancel(); return nil }
func (s *streams) Addr() net.Addr { return memberAddr(s.self) }

type ownedConn struct {
	net.Conn
	ctx    context.Context
	disown func() bool
}

// Write stops at once when the streams close, which store.retryUntilWritten relies on.
func (c ownedConn) Write(p []byte) (int, error) {
	if c.ctx.Err() != nil {
		return 0, net.ErrClosed
	}
	return c.Conn.Write(p)
}

func (c ownedConn) Close() error {
	c.disown()
	return c.Conn.Close()
}

type memberAddr state.MemberID

func (memberAddr) Network() string  { return "varco" }
func (a memberAddr) String() string { return string(a) }

// transport retries a follower that is unreachable or cannot write, without telling Raft of the failures.
// Raft would back off to ten seconds, and so leave that follower behind long after it is back.
type transport struct {
	*raft.NetworkTransport
	streams *streams

	mu sync.Mutex
	// wanted reports whether this member still replicates to another in a term.
	wanted    func(to raft.ServerID, term uint64) bool
	followers map[raft.ServerID]follower
}

// follower is how replication to one member goes.
type follower struct {
	answered time.Time
	// answersDue is how many more times it must answer before it may be offered the lead again. By then Raft
	// is done with the last offer.
	answersDue int
}

func (t *transport) AppendEntries(id raft.ServerID, to raft.ServerAddress, args *raft.AppendEntriesRequest, resp *raft.AppendEntriesResponse) error {
	for pause := time.Millisecond; ; pause = min(4*pause, redialEvery) {
		err := t.NetworkTransport.AppendEntries(id, to, args, resp)
		// Raft gives its reason for every refusal but a failed write.
		answered := err == nil && (resp.Success || resp.NoRetryBackoff || resp.Term > args.Term)
		if answered && args.PrevLogEntry > 0 { // A heartbeat has none, and goes its own way.
			t.note(id, func(f *follower) { f.answered, f.answersDue = time.Now(), max(f.answersDue-1, 0) })
		}
		if answered || !t.wants(id, args.Term) {
			return err
		}
		select {
		case <-t.streams.ctx.Done():
			return err
		case <-time.After(pause):
		}
	}
}

func (t *transport) note(id raft.ServerID, change func(*follower)) {
	t.mu.Lock()
	defer t.mu.Unlock()
	if t.followers == nil {
		t.followers = map[raft.ServerID]follower{}
	}
	f := t.followers[id]
	change(&f)
	t.followers[id] = f
}

// stalled reports whether a follower must not be offered the lead. Raft accepts no entry while an offer is
// open. An offer to a follower that AppendEntries is still retrying can stay open for ever, and the region
// would then commit nothing.
func (t *transport) stalled(id raft.ServerID) bool {
	t.mu.Lock()
	defer t.mu.Unlock()
	f := t.followers[id]
	return f.answersDue > 0 || time.Since(f.answered) > electionTimeout/2
}

// SetHeartbeatHandler keeps heartbeats on Raft's main loop. Raft would take them on
// the side, where one that waits for the disk goes on to write a term, and name a
// leader, that have long been replaced.
func (*transport) SetHeartbeatHandler(func(raft.RPC)) {}

func (t *transport) wants(id raft.ServerID, term uint64) bool {
	t.mu.Lock()
	wanted := t.wanted
	t.mu.Unlock()
	return wanted != nil && wanted(id, term)
}

func (t *transport) setWanted(wanted func(raft.ServerID, uint64) bool) {
	t.mu.Lock()
	defer t.mu.Unlock()
	t.wanted = wanted
}
