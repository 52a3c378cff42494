package consensus

import (
	"slices"
	"time"

	"github.com/varco-limiter/varco/consensus/state"
)

const (
	// MaxVoters is how many members vote. The rest follow.
	MaxVoters = 5
	// steadyFor is how long a follower renews before it gets a vote. A renewal is
	// accepted only from a replica that has caught up.
	steadyFor = state.Term / 4
	// silentFor is how long a voter is silent before it gives way. It outlasts an
	// ordinary restart.
	silentFor = 5 * state.Term
)

// Candidate is a running node that belongs in the region.
type Candidate struct {
	state.Process
	Name string
	// Bears is the highest feature level that it can bear. Holds says that its operator does
	// not want the region's level to rise yet.
	Bears state.Level
	Holds bool
	// Unbound says that it has not chosen this cluster, though it may be one of the founders.
	// It is not admitted, since it may mean another with the region's name.
	Unbound bool
	// Leasing says that it may yet have use of a lease to report.
	Leasing bool
}

// action is one step in keeping the membership in order.
type action uint8

const (
	nothing action = iota
	admit          // add as a follower
	promote
	demote
	expel   // perform out of the Raft group
	forget  // perform out of the view
	ban     // the same, for good
	handOff // make it the leader
)

// roster is what a leader knows of the members. It only decides what to do next, so that tests need no
// Raft. manage.go does it.
type roster struct {
	self        state.MemberID
	view        *state.View
	servers     []Server
	candidates  []Candidate
	watch       *watch
	removeAfter time.Duration
	// stalled has the servers that are not taking the log just now.
	stalled []state.MemberID
}

// next returns the most urgent step, and whom it is about.
func (r *roster) next() (action, state.MemberID) {
	for _, step := range []func() (action, state.MemberID){r.stepDown, r.arrivals, r.votes, r.departures, r.silences} {
		if act, id := step(); act != nothing {
			return act, id
		}
	}
	return nothing, ""
}

// present reports whether a member is renewing right now, and means to go on.
func (r *roster) present(id state.MemberID) bool {
	m := r.view.Member(id)
	return m != nil && m.Live && m.Intent != state.Stopping && r.watch.silence(id) < state.Term/2
}

func (r *roster) canServe(id state.MemberID) bool {
	return r.present(id) && r.view.Member(id).Eligible()
}

func (r *roster) server(id state.MemberID) (Server, bool) {
	i := slices.IndexFunc(r.servers, func(s Server) bool { return s.ID == id })
	if i < 0 {
		return Server{}, false
	}
	return r.servers[i], true
}

// majorityWithout reports whether the voters would still have a majority present without id.
func (r *roster) majorityWithout(id state.MemberID) bool {
	voters, present := 0, 0
	for _, s := range r.servers {
		if s.Voter && s.ID != id {
			voters++
			if s.ID == r.self || r.present(s.ID) {
				present++
			}
		}
	}
	return id != r.self && 2*present > voters
}

// stepDown passes the lead on from a member that is leaving, or whose clock is off.
func (r *roster) stepDown() (action, state.MemberID) {
	if self := r.view.Member(r.self); self == nil || self.Intent == state.Serving && self.Departure == state.Staying {
		return nothing, ""
	}
	for _, s := range r.servers {
		if s.Voter && r.canServe(s.ID) && !slices.Contains(r.stalled, s.ID) {
			return handOff, s.ID
		}
	}
	return nothing, ""
}

// arrivals admits new nodes that can bear the region's level. One with a live member's name
// waits for that member's term to end.
func (r *roster) arrivals() (action, state.MemberID) {
	for _, c := range r.candidates {
		rival := r.view.Named(c.Name)
		_, inGroup := r.server(c.ID)
		if !inGroup && !c.Unbound && max(c.Bears, state.Level1) >= r.view.Level() && !r.view.IsBanned(c.Process) && len(r.servers) <= state.MaxMembers &&
			(rival == nil || rival.ID == c.ID || !rival.Live) {
			return admit, c.ID
		}
	}
	return nothing, ""
}

// votes gives up to MaxVoters members a vote. A silent voter loses its own when a
// follower can take it, or when three others remain.
func (r *roster) votes() (action, state.MemberID) {
	var voters int
	var ready, silent state.MemberID
	for _, s := range r.servers {
		if s.Voter {
			voters++
		}
		switch {
		case s.Voter && r.watch.silence(s.ID) >= silentFor && r.majorityWithout(s.ID):
			silent = s.ID
		case !s.Voter && r.canServe(s.ID) && r.watch.last-r.watch.members[s.ID].liveSince >= steadyFor:
			ready = s.ID
		}
	}
	switch {
	case ready != "" && voters < MaxVoters:
		return promote, ready
	case silent != "" && voters > 3:
		return demote, silent
	}
	return nothing, ""
}

// departures finishes drains, removals and replacements. A member is banned first,
// while it still gets the log and so can learn of it.
func (r *roster) departures() (action, state.MemberID) {
	for i := range r.view.Members {
		m := &r.view.Members[i]
		if m.Departure != state.Staying && r.view.Owned(m.ID) == 0 && !r.reporting(m) && r.majorityWithout(m.ID) {
			return ban, m.ID
		}
	}
	for _, s := range r.servers {
		if r.view.Member(s.ID) == nil && r.gone(s.ID) && r.majorityWithout(s.ID) {
			return expel, s.ID
		}
	}
	return nothing, ""
}

// reporting reports whether a drain must wait for what a member's leases admitted: the log takes
// no report from one that has left. Nobody waits for a member that is down, or is being removed.
func (r *roster) reporting(m *state.Member) bool {
	c, running := r.candidate(m.ID)
	return m.Departure == state.Draining && m.Live && running && c.Leasing
}

// gone reports whether a server was banned, and has not been started again since.
func (r *roster) gone(id state.MemberID) bool {
	running := state.Process{ID: id}
	if c, ok := r.candidate(id); ok {
		running = c.Process
	}
	return r.view.IsBanned(running)
}

// silences removes whoever has been silent for removeAfter. It may join again.
func (r *roster) silences() (action, state.MemberID) {
	for id, seen := range r.watch.members {
		if seen.live || r.watch.silence(id) < r.removeAfter || !r.majorityWithout(id) {
			continue
		}
		if r.view.Member(id) != nil {
			return forget, id
		}
		return expel, id
	}
	return nothing, ""
}
