// Package link keeps a stream open to each of a client's nodes, batches checks on
// it, and moves calls to another node when one fails. Checks reach it encoded.
package link

import (
	"context"
	"errors"
	"fmt"
	"math/rand/v2"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"google.golang.org/grpc"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"
)

// MaxTries is how many nodes a call that may be repeated is sent to.
const MaxTries = 3

// A node that is down is tried again after a pause that doubles between these.
const (
	shortestPause = 25 * time.Millisecond
	longestPause  = time.Second
)

// The errors of a call, beside its context's and a node's refusal.
var (
	ErrClosed     = errors.New("varco: the client is closed")
	ErrForbidden  = errors.New("varco: not allowed")
	ErrUnanswered = errors.New("varco: no node answered")
)

// Config is what a Pool needs.
type Config struct {
	Addrs       []string
	DialOptions []grpc.DialOption
	// Timeout bounds a call with all its tries.
	Timeout time.Duration
	// Silence is how long a node may send nothing before it counts as down.
	Silence time.Duration
}

// Pool is the links to all of a client's nodes.
type Pool struct {
	cfg     Config
	ctx     context.Context
	close   context.CancelFunc
	running sync.WaitGroup

	mu sync.Mutex // orders the changes of view
	// view is replaced, never changed.
	view    atomic.Pointer[view]
	headers atomic.Pointer[[]string]
}

type view struct {
	links []state
	// stale is closed when there is a newer view.
	stale chan struct{}
}

// state says whether one node is up, and so has a session, or down, and why. With neither, the
// pool is connecting to it and will know soon.
type state struct {
	session *Session
	down    error
}

// Open starts to connect, and does not wait.
func Open(cfg Config) *Pool {
	// Calls go to the first node that is up, because one busy stream makes larger
	// batches than several. The shuffle spreads a fleet of clients.
	cfg.Addrs = slices.Clone(cfg.Addrs)
	rand.Shuffle(len(cfg.Addrs), func(i, j int) { cfg.Addrs[i], cfg.Addrs[j] = cfg.Addrs[j], cfg.Addrs[i] })
	p := &Pool{cfg: cfg}
	p.ctx, p.close = context.WithCancel(context.Background())
	p.view.Store(&view{links: make([]state, len(cfg.Addrs)), stale: make(chan struct{})})
	for i := range cfg.Addrs {
		p.running.Go(func() { p.keep(i) })
	}
	return p
}

// Close ends every call, and returns once the connections are closed.
func (p *Pool) Close() {
	p.close()
	p.running.Wait()
}

// keep runs one session after another with the node at index i.
func (p *Pool) keep(i int) {
	addr, pause := p.cfg.Addrs[i], shortestPause
	for p.ctx.Err() == nil {
		var upSince time.Time
		s := newSession(p, addr)
		s.run(func() {
			upSince = time.Now()
			p.set(i, state{session: s})
		})
		// When a stream that had been working breaks, the address may be a load balancer's, with
		// another node behind it. So calls wait for one new connection, and do not fail at once.
		steady := !upSince.IsZero() && time.Since(upSince) > p.cfg.Silence
		if steady && !errors.Is(s.cause(), errSilent) {
			p.set(i, state{})
			pause = shortestPause
			continue
		}
		p.set(i, state{down: s.cause()})
		select {
		case <-time.After(pause/2 + rand.N(pause/2)):
		case <-p.ctx.Done():
		}
		pause = min(2*pause, longestPause)
	}
}

func (p *Pool) set(i int, s state) {
	p.mu.Lock()
	defer p.mu.Unlock()
	old := p.view.Load()
	next := &view{links: slices.Clone(old.links), stale: make(chan struct{})}
	next.links[i] = s
	p.view.Store(next)
	close(old.stale)
}

// pick returns the first session that is in neither list, and one whose node is cut off only
// if there is no other. It waits only for a node that it is connecting to, so that an
// outage does not cost every call its timeout.
func (p *Pool) pick(ctx context.Context, tried, resting []*Session) (*Session, error) {
	for {
		v, undecided := p.view.Load(), false
		var down error
		var cutOff *Session
		for _, l := range v.links {
			switch {
			case l.down != nil:
				down = l.down
			case l.session == nil || l.session.ended():
				undecided = true
			case slices.Contains(tried, l.session), slices.Contains(resting, l.session):
			case !l.session.cutOff.Load():
				return l.session, nil
			case cutOff == nil:
				cutOff = l.session
			}
		}
		if cutOff != nil {
			return cutOff, nil
		}
		if !undecided {
			return nil, down
		}
		select {
		case <-v.stale:
		case <-ctx.Done():
			return nil, ctx.Err()
		case <-p.ctx.Done():
			return nil, ErrClosed
		}
	}
}

// Do gives a call to one node after another, at most tries of them, until one
// gives a final answer. A node that sheds the call has counted nothing, so that is no try: the call
// goes to the next, and once none is left, waits for the first that will take it again.
func (p *Pool) Do(ctx context.Context, tries int, call func(context.Context, *Session) error) error {
	return p.DoWithin(ctx, p.cfg.Timeout, tries, call)
}

// DoWithin is Do with a timeout of its own.
func (p *Pool) DoWithin(caller context.Context, timeout time.Duration, tries int, call func(context.Context, *Session) error) error {
	ctx, cancel := context.WithTimeout(caller, timeout)
	defer cancel()
	// tried has the sessions that may have counted the call, and resting those that shed it.
	tried := make([]*Session, 0, MaxTries)
	var resting []*Session
	var restEnds time.Time
	var failure error
	for len(tried) < tries && ctx.Err() == nil && p.ctx.Err() == nil {
		s, down := p.pick(ctx, tried, resting)
		if s == nil && len(resting) > 0 && p.awaitRest(ctx, restEnds) {
			resting = resting[:0]
			continue
		}
		if s == nil {
			if failure == nil {
				failure = down
			}
			break
		}
		err := call(ctx, s)
		if final(err) {
			return err
		}
		if refusal, ok := errors.AsType[shed](err); ok {
			if len(resting) == 0 || refusal.until.Before(restEnds) {
				restEnds = refusal.until
			}
			failure, resting = err, append(resting, s)
			continue
		}
		failure, tried = err, append(tried, s)
	}
	// A node can give up on the deadline just before the caller's own timer fires.
	deadline, bounded := caller.Deadline()
	_, wasShed := errors.AsType[shed](failure)
	switch {
	case caller.Err() != nil:
		return caller.Err()
	case bounded && !time.Now().Before(deadline):
		return context.DeadlineExceeded
	case p.ctx.Err() != nil:
		return ErrClosed
	case errors.Is(failure, ErrForbidden):
		return failure
	case wasShed && len(tried) == 0:
		return fmt.Errorf("%w: %w", ErrUnanswered, ErrOverloaded)
	case ctx.Err() != nil:
		return fmt.Errorf("%w within %v", ErrUnanswered, timeout)
	}
	return fmt.Errorf("%w: %s", ErrUnanswered, status.Convert(failure).Message())
}

// final reports whether a call succeeded, or was refused as every node would refuse it.
func final(err error) bool {
	code := status.Code(err)
	return code == codes.OK || code == codes.InvalidArgument || code == codes.FailedPrecondition
}

// IdentifyHeaders returns the headers that the policy reads, as a node last told.
func (p *Pool) IdentifyHeaders(ctx context.Context) ([]string, error) {
	if p.headers.Load() == nil {
		// A session is up only once it has told them.
		if err := p.Do(ctx, 1, func(context.Context, *Session) error { return nil }); err != nil {
			return nil, err
		}
	}
	return *p.headers.Load(), nil
}
