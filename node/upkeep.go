package node

import (
	"context"
	"slices"
	"time"

	"github.com/varco-limiter/varco/bucket"
	"github.com/varco-limiter/varco/consensus"
	"github.com/varco-limiter/varco/consensus/state"
	"github.com/varco-limiter/varco/node/internal/clock"
)

// sweep drops refilled buckets, about once a second, or as often as takes a fiftieth of
// a core.
func (n *Node) sweep(ctx context.Context) {
	tables, machine := n.owner.Sweeper(), n.group.Machine()
	for pause := time.Second; sleep(ctx, pause); {
		began := n.now()
		// Neither a clock that runs ahead nor a replica that has stalled may drop a
		// bucket that some owner would find not yet refilled.
		by := min(n.agreement.Time(began), n.view().At).Add(-2 * clock.MaxSkew)
		tables.Sweep(by)
		for p := range bucket.Partition(bucket.Partitions) {
			machine.Sweep(p, by)
		}
		n.owner.Recount()
		n.leases.Sweep()
		pause = min(max(time.Second, 50*(n.now().Mono-began.Mono)), time.Minute)
	}
}

// watch notices the changes in the node's own condition.
func (n *Node) watch(ctx context.Context) {
	var w watcher
	for interval := 10 * time.Millisecond; sleep(ctx, interval); {
		now := n.now()
		if !n.answering.Load() && n.mayAnswer() {
			n.answeringAt.Store(int64(now.Mono))
			n.answering.Store(true)
		}
		if n.belongs.Yielded() {
			n.answering.Store(false)
		}
		if n.answering.Load() || n.belongs.Yielded() {
			interval = 100 * time.Millisecond
		}
		if count := n.owner.Overflows(); count != w.overflows {
			w.overflows = count
			n.overflowed.Store(int64(now.Mono))
		}
		w.noticeDeparture(n, now)
		if now.Mono-w.loggedAt >= state.Term/4 && now.Mono-n.started.Mono > state.Term && !n.stopping.Load() {
			w.loggedAt = now.Mono
			w.logProblems(n, now)
			w.logLeader(n)
		}
	}
}

type watcher struct {
	overflows int64
	bannedAt  time.Duration
	loggedAt  time.Duration
	problems  []problem
	leader    state.MemberID
}

// noticeDeparture withdraws a node that is leaving its region, once it has handed everything
// over. It dooms one that has left, once the region no longer needs its vote to take it out of
// the Raft group.
func (w *watcher) noticeDeparture(n *Node, now clock.Reading) {
	v, told := n.view(), n.ban.Load()
	left, self := n.hasLeft(), v.Running(n.self)
	if left || self != nil && self.Departure != state.Staying && v.Owned(n.self.ID) == 0 {
		n.stopping.Store(true)
		n.leases.Seal()
	}
	if !left {
		return
	}
	if w.bannedAt == 0 {
		w.bannedAt = now.Mono
	}
	votes := slices.Contains(n.group.Servers(), consensus.Server{ID: n.self.ID, Voter: true})
	switch waited := now.Mono - w.bannedAt; {
	case waited < farewell, waited < state.Term && votes:
	case v.Drained(n.self), told != nil && told.How == state.Draining:
		n.doom(ErrDrained)
	default:
		n.doom(ErrRemoved)
	}
}

// hasLeft reports whether this process is out of its region, by its own replica or a peer's word.
func (n *Node) hasLeft() bool { return n.ban.Load() != nil || n.view().IsBanned(n.self) }

// logProblems logs each problem when it starts and when it ends, so that a node is quiet
// while nothing changes.
func (w *watcher) logProblems(n *Node, now clock.Reading) {
	current := n.problems(now)
	has := func(list []problem, p problem) bool {
		return slices.ContainsFunc(list, func(other problem) bool { return other.kind == p.kind })
	}
	for _, p := range current {
		if !has(w.problems, p) {
			n.cfg.Logger.Warn(p.text, "problem", p.kind)
		}
	}
	for _, p := range w.problems {
		if !has(current, p) {
			n.cfg.Logger.Info("a problem has ended", "problem", p.kind)
		}
	}
	w.problems = current
}

// logLeader logs each new leader. Having none for long is a problem, and logged as one.
func (w *watcher) logLeader(n *Node) {
	if m := n.view().Member(n.group.Leader()); m != nil && m.ID != w.leader {
		w.leader = m.ID
		n.cfg.Logger.Info("the region has a leader", "member", m.Name)
	}
}

// sleep reports whether ctx outlasted d.
func sleep(ctx context.Context, d time.Duration) bool {
	select {
	case <-ctx.Done():
		return false
	case <-time.After(d):
		return true
	}
}
