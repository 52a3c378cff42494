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
func (r *roster) raise() *state.Raise {
	if r.view.Level() >= state.NewestLevel {
		return nil
	}
	raise := &state.Raise{To: state.NewestLevel}
	for id := range r.watch.members {
		c, running := r.candidate(id)
		if !running || c.Holds || c.Bears < raise.To {
			return nil
		}
		// Gossip may still describe a process that has ended.
		if m := r.view.Member(id); m != nil && (m.Process != c.Process || !r.present(id)) {
			return nil
		}
		raise.Bearers = append(raise.Bearers, c.Process)
	}
	return raise
}

// raiseLevel lifts the region's level if it can, and reports whether it tried.
func (g *Group) raiseLevel(ctx context.Context, r *roster) bool {
	raise := r.raise()
	if raise == nil {
		return false
	}
	accepted := g.do(ctx, state.Command{Raise: raise})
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
