package consensus

import (
	"context"
	"slices"

	"github.com/varco-limiter/varco/consensus/state"
)

// candidate returns the running node that has an ID, if gossip shows one.
func (r *roster) candidate(id state.MemberID) (Candidate, bool) {
	i := slices.IndexFunc(r.candidates, func(c Candidate) bool { return c.ID == id })
	if i < 0 {
		return Candidate{}, false
	}
	return r.candidates[i], true
}

// raise returns the command that lifts the region to the newest level, or nil while that must
// wait. It waits for everyone who gets the log, or may come back to get it: a member that is
// down or stopping may return as an older version.
//
// Gossip goes on describing a process for seconds after it has ended. So once all seem ready,
// each member must still renew, unless the region is only being founded.
func (r *roster) raise() *state.Raise {
	bearers := r.bearers()
	if bearers == nil || r.view.Level() >= state.NewestLevel {
		r.watch.unready = r.watch.last
		return nil
	}
	silent := func(m state.Member) bool { return r.watch.members[m.ID].renewed <= r.watch.unready }
	if r.view.Cluster != "" && slices.ContainsFunc(r.view.Members, silent) {
		return nil
	}
	return &state.Raise{To: state.NewestLevel, Bearers: bearers}
}

// bearers returns every process that gets the log, or nil unless all are ready for the newest level.
func (r *roster) bearers() (all []state.Process) {
	for id := range r.watch.members {
		c, running := r.candidate(id)
		if !running || c.Holds || c.Bears < state.NewestLevel {
			return nil
		}
		if m := r.view.Member(id); m != nil && (m.Process != c.Process || !r.present(id)) {
			return nil
		}
		all = append(all, c.Process)
	}
	return all
}

// raiseLevel lifts the region's level if it can, and reports whether it tried.
func (g *Group) raiseLevel(ctx context.Context, r *roster) bool {
	raise := r.raise()
	if raise == nil {
		return false
	}
	accepted := g.propose(ctx, state.Command{Raise: raise})
	if accepted && r.view.Cluster != "" {
		g.Logger.Info("raised the region's feature level; no member can go back to an older version now", "feature_level", raise.To)
	}
	return true
}

// awaitsFounders reports whether gossip may be about to show a founder that it lacks. Waiting
// a moment for that lets a new region start at the newest level.
func (r *roster) awaitsFounders() bool {
	return slices.ContainsFunc(r.servers, func(s Server) bool {
		_, running := r.candidate(s.ID)
		return !running && r.watch.last-r.watch.began < state.Term/2
	})
}
