package consensus

import (
	"context"
	"time"

	"github.com/varco-limiter/varco/consensus/state"
)

// watch times, on a leader's monotonic clock, how long each member has gone without a renewal. It starts
// afresh with each leadership, and after a pause of the leader itself. Otherwise a leader that was frozen
// would end the term of every member whose renewal it had simply not yet applied.
type watch struct {
	raftTerm uint64
	// began is when it last started afresh, and last when it last looked.
	began, last time.Duration
	// unready is when some member last seemed not ready for a higher feature level.
	unready time.Duration
	members map[state.MemberID]*watched
}

type watched struct {
	process state.Process
	renewal state.Sequence
	live    bool
	// renewed is when that renewal was first seen, and liveSince the first of its run.
	renewed, liveSince time.Duration
}

// observe brings w up to date with a view that was read before now. A server that
// has never renewed is silent from when it was first seen.
func (w *watch) observe(raftTerm uint64, v *state.View, servers []Server, now time.Duration) {
	old := w.members
	if raftTerm != w.raftTerm || now-w.last > state.Term/2 {
		old, w.began, w.unready = nil, now, now
	}
	w.raftTerm, w.last, w.members = raftTerm, now, map[state.MemberID]*watched{}
	see := func(m *state.Member) {
		seen := old[m.ID]
		if seen == nil {
			seen = &watched{renewed: now}
		}
		if seen.process != m.Process || seen.renewal != m.Renewal {
			seen.renewed = now
		}
		if !seen.live || seen.process != m.Process {
			seen.liveSince = now
		}
		seen.process, seen.renewal, seen.live = m.Process, m.Renewal, m.Live
		w.members[m.ID] = seen
	}
	for i := range v.Members {
		see(&v.Members[i])
	}
	for _, s := range servers {
		if w.members[s.ID] == nil {
			see(&state.Member{Process: state.Process{ID: s.ID}})
		}
	}
}

// silence is how long a member has gone without a renewal.
func (w *watch) silence(id state.MemberID) time.Duration { return w.last - w.members[id].renewed }

// expired returns the terms that may be ended.
func (w *watch) expired() (ends []state.End) {
	for id, m := range w.members {
		if m.live && w.silence(id) >= state.EndAfter {
			ends = append(ends, state.End{Process: m.process, Renewal: m.renewal})
		}
	}
	return ends
}

// whileLeading calls f at intervals while this member leads and its replica has all that
// earlier leaders committed.
func (g *Group) whileLeading(interval time.Duration, f func(ctx context.Context, v *state.View, servers []Server, w *watch)) {
	var w watch
	var caughtUp uint64
	g.every(interval, func() {
		raftTerm := g.leads()
		if raftTerm == 0 {
			return
		}
		ctx, cancel := context.WithTimeout(g.ctx, rpcTimeout)
		defer cancel()
		if raftTerm != caughtUp {
			if g.barrier(ctx) != nil {
				return
			}
			caughtUp = raftTerm
		}
		v, servers := g.Machine().View(), g.Servers()
		_, now := g.Now()
		w.observe(raftTerm, v, servers, now)
		f(ctx, v, servers, &w)
	})
}

func (g *Group) endTerms() {
	g.whileLeading(state.Term/80, func(ctx context.Context, v *state.View, _ []Server, w *watch) {
		for _, end := range w.expired() {
			name, owned := v.Member(end.ID).Name, v.Owned(end.ID)
			ended := g.propose(ctx, state.Command{End: &end})
			if ended && owned > 0 {
				g.Logger.Warn("a member was lost; its buckets are charged one allowance", "member", name, "partitions", owned)
			}
		}
	})
}

// propose appends one of the leader's own commands, and reports whether it was
// accepted. The next look at the view shows whether it is still called for.
func (g *Group) propose(ctx context.Context, c state.Command) bool {
	result, err := g.Append(ctx, c.Proposal())
	return err == nil && result.Refusal == ""
}
