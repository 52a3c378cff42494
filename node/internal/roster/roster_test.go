package roster_test

import (
	"slices"
	"testing"
	"time"

	"github.com/varco-limiter/varco/consensus"
	"github.com/varco-limiter/varco/consensus/state"
	"github.com/varco-limiter/varco/node/internal/fail"
	"github.com/varco-limiter/varco/node/internal/rig"
	"github.com/varco-limiter/varco/node/internal/roster"
)

// voters is a Raft group.
type voters []state.MemberID

func (v voters) Has(id state.MemberID) bool { return slices.Contains(v, id) }

func (v voters) Servers() (all []consensus.Server) {
	for _, id := range v {
		all = append(all, consensus.Server{ID: id, Voter: true})
	}
	return all
}

func TestWhoMayBeTakenOut(t *testing.T) {
	rig.Run(t, "", func(t *testing.T, n *rig.Node) {
		n.AddMember("up")
		n.AddMember("down")
		s := &roster.Service{
			Replica: n.Replica, Group: voters{"self", "up", "down"}, Doomed: t.Context(),
			Reaches: func(id state.MemberID) bool { return id != "down" },
		}
		rig.Is(t, s.Depart(t.Context(), "nobody", state.Removing), fail.ErrNotFound)
		rig.Invalid(t, s.Depart(t.Context(), "up", state.Draining), "name")
		rig.Equal(t, "up", n.Replica.View().Named("up").Departure, state.Staying)

		// No leader finishes the removal here, so the wait for it runs out.
		rig.Is(t, s.Depart(t.Context(), "down", state.Removing), fail.ErrUnavailable)
		rig.Equal(t, "down", n.Replica.View().Named("down").Departure, state.Removing)
	})
}

func TestANodeThatWasTakenOutStopsOnceItsVoteIsNotNeeded(t *testing.T) {
	for name, c := range map[string]struct {
		how   state.Departure
		group voters
		cause error
		waits bool
	}{
		"drained":            {state.Draining, nil, roster.ErrDrained, false},
		"removed":            {state.Removing, nil, roster.ErrRemoved, false},
		"drained, and votes": {state.Draining, voters{"self"}, roster.ErrDrained, true},
	} {
		rig.Run(t, "", func(t *testing.T, n *rig.Node) {
			withdrawn, began := false, time.Now()
			exit := &roster.Exit{Replica: n.Replica, Group: c.group, Leases: n.Leases, Withdraw: func() { withdrawn = true }}
			exit.Banned(&state.Ban{Process: rig.Self, How: c.how})
			var cause error
			exit.Watch(t.Context(), func(err error) { cause = err })
			rig.Is(t, cause, c.cause)
			rig.Equal(t, name+": withdrawn, with its leases sealed", withdrawn && n.Leases.Settled(), true)
			rig.Equal(t, name+": waited a term", time.Since(began) >= state.Term, c.waits)
		})
	}
}

func TestTheLastNodeKeepsItsPartitionsUntilItStops(t *testing.T) {
	rig.Run(t, "", func(t *testing.T, n *rig.Node) {
		released := false
		exit := &roster.Exit{Replica: n.Replica, Leases: n.Leases, Withdraw: func() {}, Release: func() { released = true }}
		exit.HandOver()
		rig.Equal(t, "released at the handover", released, false)

		n.CutOff()
		began := time.Now()
		exit.Finish()
		rig.Equal(t, "released at the end", released, true)
		rig.Equal(t, "waited for a log that is out of reach", time.Since(began), 0)
	})
}
