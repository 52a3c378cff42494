// Package roster takes members out of a region: another at an operator's word, or this node when it
// stops, is drained or is removed. Package member has how they get in.
package roster

import (
	"context"
	"strings"
	"time"

	"github.com/varco-limiter/varco/bucket"
	"github.com/varco-limiter/varco/consensus"
	"github.com/varco-limiter/varco/consensus/state"
	"github.com/varco-limiter/varco/node/internal/clock"
	"github.com/varco-limiter/varco/node/internal/fail"
	"github.com/varco-limiter/varco/node/internal/replica"
)

const (
	// handOverLimit bounds a handover, within the 30 s that orchestrators usually give.
	handOverLimit = 20 * time.Second
	// departLimit bounds the wait for a member to leave: a handover, or the end of its term.
	departLimit = handOverLimit + 2*state.Term
	// farewell lets peers hear where the partitions went before their streams break.
	farewell = 100 * time.Millisecond
)

// Group is the region's Raft group.
type Group interface {
	Servers() []consensus.Server
	Has(state.MemberID) bool
}

// Service changes the region's members through one node.
type Service struct {
	Replica *replica.Replica
	Group   Group
	// Reaches reports whether a member is this node, or in its reach.
	Reaches func(state.MemberID) bool
	// Doomed ends when this node must stop.
	Doomed context.Context
}

// Depart takes a member out of the region, and returns once it has left.
func (s *Service) Depart(ctx context.Context, name string, how state.Departure) error {
	if err := s.Replica.Writable(); err != nil {
		return err
	}
	v := s.Replica.View()
	m := v.Named(name)
	if m == nil {
		var names []string
		for i := range v.Members {
			names = append(names, v.Members[i].Name)
		}
		return fail.NotFound("no member is named %q; the region has %s", name, strings.Join(names, ", "))
	}
	if len(v.Members) == 1 {
		return bucket.Invalid("name", "%s is the region's only member: first add a node, or stop this one", name)
	}
	if !s.canSpare(v, m.ID) {
		return bucket.Invalid("name", "without %s the region would have no majority up: first add a node, or remove those that are down", name)
	}
	entry := state.AuditEntry{Action: "node drain", Target: name}
	if how == state.Removing {
		entry.Action = "node remove"
	}
	result, err := s.Replica.Change(ctx, state.Command{Depart: &state.Depart{ID: m.ID, How: how}}, entry)
	if err != nil {
		return err
	}
	if result.Refusal == state.Needed {
		return bucket.Invalid("name", "no other member could take %s's partitions", name)
	}
	return s.awaitDeparture(ctx, m)
}

// canSpare reports whether the voters that remain, and the followers that would get a vote,
// have a majority up.
func (s *Service) canSpare(v *state.View, leaving state.MemberID) bool {
	up, down := 0, 0
	for _, server := range s.Group.Servers() {
		switch m := v.Member(server.ID); {
		case server.ID == leaving:
		case m != nil && m.Live && m.Intent != state.Stopping && s.Reaches(server.ID):
			up++
		case server.Voter:
			down++
		}
	}
	return up > down
}

func (s *Service) awaitDeparture(ctx context.Context, m *state.Member) error {
	ctx, cancel := context.WithTimeout(ctx, departLimit)
	defer cancel()
	for s.Replica.View().Member(m.ID) != nil || s.Group.Has(m.ID) {
		switch doomed := s.Doomed.Err() != nil; {
		case doomed && m.ID == s.Replica.Self.ID:
			return nil // The entry that takes a node out of the group need not reach that node.
		case doomed:
			return fail.Unavailable("%s is leaving, but this node stops before it can see that end; see `varco status` on another", m.Name)
		}
		if !clock.Sleep(ctx, 10*time.Millisecond) {
			return fail.Unavailable("%s is still leaving; see `varco status`", m.Name)
		}
	}
	return nil
}
