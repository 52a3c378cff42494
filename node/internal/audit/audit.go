// Package audit reads the audit trail of every region.
//
// A region keeps the entries of the changes that its own log has, so a change to a limit with a home
// is in that home's trail. Entries are written by replica.Replica.Change and by a bucket's owner,
// and kept by package state.
package audit

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"sync"

	"github.com/varco-limiter/varco/bucket"
	"github.com/varco-limiter/varco/consensus/state"
	"github.com/varco-limiter/varco/node/internal/op"
	"github.com/varco-limiter/varco/node/internal/regions"
	"github.com/varco-limiter/varco/node/internal/replica"
	"github.com/varco-limiter/varco/node/internal/rpc"
)

// The calls that read a trail, and so may be repeated. Only a leader has streams to every other
// region, so another member asks through it, and allows for the leader's own wait.
var (
	readThere     = rpc.Method[question, excerpt]{Kind: op.ReadTrail, Timeout: 3 * state.Term / 2}
	readViaLeader = rpc.Method[question, excerpt]{Kind: op.ReadTrail, Timeout: 2 * state.Term}
)

type question struct {
	Region bucket.Region `json:"region"`
	Query  Query         `json:"query"`
}

var (
	errNoTrail    = errors.New("it keeps no audit trail until it has feature level 2; its nodes' logs have its changes")
	errNotAsked   = errors.New("it cannot be asked until this region has feature level 2")
	errNeverHeard = errors.New("it has never been heard from")
	errOutOfReach = errors.New("it is out of reach")
	errCutOff     = errors.New("the node that answered for it is cut off, and may lack its latest entries")
)

// Page is some entries of all regions, newest first. They must not be written to.
type Page struct {
	Entries []*state.AuditEntry
	// Next is the Before of the following page, or zero if this is the last.
	Next state.AuditPosition
	// Gaps says which entries since the query's time have been dropped.
	Gaps []Gap
	// Unread has the regions whose entries are missing.
	Unread []Unread
	// Stale says that this node is cut off, and may lack its own region's latest entries.
	Stale bool
}

// Gap says that a region has dropped one lane's entries up to a time.
type Gap struct {
	Region bucket.Region  `json:"region"`
	Lane   state.Lane     `json:"lane"`
	Until  bucket.Instant `json:"until"`
}

// Unread is a region that could not be asked.
type Unread struct {
	Region bucket.Region
	Cause  error
}

// Service reads through one node.
type Service struct {
	Replica *replica.Replica
	Peers   rpc.Client
	// Reaches reports whether this node has a working stream to another.
	Reaches func(state.MemberID) bool
}

// Read returns a page of the entries that q chooses. A first page has every change that was
// answered before the call, unless the page says otherwise.
func (s *Service) Read(ctx context.Context, q Query) (Page, error) {
	if err := q.checkAction(); err != nil {
		return Page{}, err
	}
	if err := s.Replica.Answering(); err != nil {
		return Page{}, err
	}
	all := regions.Describe(s.Replica.View(), s.Replica.Region, s.Replica.Time())
	excerpts, failures := make([]excerpt, len(all)), make([]error, len(all))
	var asks sync.WaitGroup
	for i, region := range all {
		asks.Go(func() { excerpts[i], failures[i] = s.read(ctx, region, q) })
	}
	asks.Wait()

	page := q.merge(excerpts)
	for i, region := range all {
		switch {
		case failures[i] != nil:
			page.Unread = append(page.Unread, Unread{region.Name, failures[i]})
		case excerpts[i].Stale && region.Contact == regions.Here:
			page.Stale = true
		case excerpts[i].Stale:
			page.Unread = append(page.Unread, Unread{region.Name, errCutOff})
		}
	}
	return page, ctx.Err()
}

func (s *Service) read(ctx context.Context, region regions.Status, q Query) (excerpt, error) {
	// A node of the first release would break its stream at this call, so the levels come first.
	switch v := s.Replica.View(); {
	case region.Contact == regions.NeverHeard:
		return excerpt{}, errNeverHeard
	case region.Contact != regions.Here && v.Level() < state.Level2:
		return excerpt{}, errNotAsked
	case v.LevelOf(region.Name) < state.Level2:
		return excerpt{}, errNoTrail
	case region.Contact == regions.Here:
		return s.readHere(q), nil
	}
	found, err := s.readAbroad(ctx, question{region.Name, q})
	if err != nil || slices.Contains(found.Entries, nil) {
		return excerpt{}, errOutOfReach
	}
	return found, nil
}

func (s *Service) readHere(q Query) excerpt {
	current := !s.Replica.Stale()
	if first := q.Before == (state.AuditPosition{}); first && current {
		current = s.Replica.CatchUp()
	}
	found := q.search(s.Replica.Region, s.Replica.Machine.Trail())
	found.Stale = !current
	return found
}

func (s *Service) readAbroad(ctx context.Context, ask question) (excerpt, error) {
	if s.Replica.Leads() {
		return s.askRegion(ctx, ask)
	}
	return readViaLeader.Call(ctx, s.Peers, s.Replica.Proposer.Log.Leader(), ask)
}

// askRegion tries the nodes of another region until one that is current answers.
func (s *Service) askRegion(ctx context.Context, ask question) (found excerpt, err error) {
	ctx, cancel := context.WithTimeout(ctx, readThere.Timeout)
	defer cancel()
	err = errOutOfReach
	for _, peer := range s.Replica.View().Abroad[ask.Region].Peers {
		if !s.Reaches(peer.ID) {
			continue
		}
		answer, failure := readThere.Call(ctx, s.Peers, peer.ID, ask)
		if failure != nil {
			continue
		}
		found, err = answer, nil
		if !answer.Stale {
			break
		}
	}
	return found, err
}

// Register has a server answer for its own region, and as a leader for the others.
func (s *Service) Register(server rpc.Server) {
	readThere.Handle(server, func(ctx context.Context, ask question) (excerpt, error) {
		switch {
		case ask.Region == s.Replica.Region:
			return s.readHere(ask.Query), nil
		case s.Replica.View().LevelOf(ask.Region) < state.Level2:
			return excerpt{}, fmt.Errorf("region %s: %w", ask.Region, errNoTrail)
		}
		return s.askRegion(ctx, ask)
	})
}
