package roster

import (
	"context"
	"errors"
	"slices"
	"sync/atomic"
	"time"

	"github.com/varco-limiter/varco/consensus"
	"github.com/varco-limiter/varco/consensus/state"
	"github.com/varco-limiter/varco/node/internal/clock"
	"github.com/varco-limiter/varco/node/internal/replica"
)

// Why a node that is in order must stop.
var (
	ErrDrained = errors.New("this node was drained, and has left its region")
	ErrRemoved = errors.New("this node was removed from its region, or replaced by another of its name; starting it again joins it anew")
)

// Leases is what this node admits while owners are out of reach.
type Leases interface {
	// Leave has all of that reported to the log, and Seal also ends their use.
	Leave()
	Seal()
	// Owing reports whether some of it is not in the log yet.
	Owing() bool
}

// Exit is this node's own way out of its region.
type Exit struct {
	Replica *replica.Replica
	Group   Group
	Leases  Leases
	// Release tells the log that this node gives its partitions away, and takes no more.
	Release func()
	// Withdraw makes the node say that it is not ready, so that its callers go elsewhere.
	Withdraw func()

	// ban is set once a peer knows this process to have left the region.
	ban atomic.Pointer[state.Ban]
}

// HandOver gives this node's partitions and the lead to the other members, if there are any.
func (e *Exit) HandOver() {
	e.Withdraw()
	if e.hasSuccessor() {
		e.release()
	}
}

func (e *Exit) hasSuccessor() bool {
	return slices.ContainsFunc(e.Replica.View().Members, func(m state.Member) bool { return m.ID != e.Replica.Self.ID && m.Eligible() })
}

// release returns once the log shows this node owning nothing, or cannot be reached.
func (e *Exit) release() (released bool) {
	e.Release()
	released = e.Replica.Await(handOverLimit, func(v *state.View) bool {
		self := v.Running(e.Replica.Self)
		return self == nil || self.Intent == state.Stopping && v.Owned(self.ID) == 0
	})
	e.Replica.Await(replica.Courtesy, func(*state.View) bool { return !e.Replica.Leads() || !e.hasSuccessor() })
	return released
}

// Finish returns once the node can close at no cost to anyone, or cannot reach a majority.
func (e *Exit) Finish() {
	r := e.Replica
	e.Withdraw()
	e.Leases.Leave()
	owned := r.View().Owned(r.Self.ID)
	if released := e.release(); !released && owned > 0 {
		r.Logger.Warn("stopping without a majority: this node counts as lost, and its buckets will be charged one allowance")
	}
	r.Await(replica.Courtesy, func(*state.View) bool { return !e.Leases.Owing() })
	// Nodes that stop together need each other's votes until all have released.
	r.Await(replica.Courtesy, func(v *state.View) bool {
		return !slices.ContainsFunc(v.Members, func(m state.Member) bool {
			return m.Live && m.Intent == state.Stopping && v.Owned(m.ID) > 0
		})
	})
	if len(r.View().Members) > 1 {
		clock.Sleep(r.Running, farewell)
	}
}

// Banned takes a peer's word that this process has left the region. The log may no longer reach it.
func (e *Exit) Banned(ban *state.Ban) { e.ban.Store(ban) }

// HasLeft reports whether this process is out of its region, by its own replica or a peer's word.
func (e *Exit) HasLeft() bool {
	return e.ban.Load() != nil || e.Replica.View().IsBanned(e.Replica.Self)
}

// Watch calls stop with ErrDrained or ErrRemoved once the node has been taken out of its region,
// unless ctx ends first.
func (e *Exit) Watch(ctx context.Context, stop func(cause error)) {
	const every = 100 * time.Millisecond
	for {
		left := e.HasLeft()
		if left || e.handedOver() {
			e.Withdraw()
			e.Leases.Seal()
		}
		if left {
			break
		}
		if !clock.Sleep(ctx, every) {
			return
		}
	}
	// The region may need this node's vote to take it out of the Raft group.
	self, leftAt := e.Replica.Self, e.Replica.Now().Mono
	for clock.Sleep(ctx, farewell) {
		votes := slices.Contains(e.Group.Servers(), consensus.Server{ID: self.ID, Voter: true})
		if votes && e.Replica.Now().Mono-leftAt < state.Term {
			continue
		}
		if told := e.ban.Load(); e.Replica.View().Drained(self) || told != nil && told.How == state.Draining {
			stop(ErrDrained)
		} else {
			stop(ErrRemoved)
		}
		return
	}
}

// handedOver reports whether this node is being taken out, and owns nothing any more.
func (e *Exit) handedOver() bool {
	v := e.Replica.View()
	self := v.Running(e.Replica.Self)
	return self != nil && self.Departure != state.Staying && v.Owned(self.ID) == 0
}
