// Package audit reads the audit trail of every region.
//
// A region keeps the entries of the changes that its own log has, so a change to a limit with a home
// is in that home's trail. Entries are written by replica.Replica.Change and by a bucket's owner,
// and kept by package state.
package audit

import (
	"context"
	"errors"
	"slices"

	"github.com/varco-limiter/varco/bucket"
	"github.com/varco-limiter/varco/consensus/state"
	"github.com/varco-limiter/varco/node/internal/op"
	"github.com/varco-limiter/varco/node/internal/regions"
	"github.com/varco-limiter/varco/node/internal/replica"
	"github.com/varco-limiter/varco/node/internal/rpc"
)

var (
	errNoTrail = errors.New("it keeps no audit trail until it has feature level 2; its nodes' logs have its changes")
	errCutOff  = errors.New("the node that answered for it is cut off, and may lack its latest entries")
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
	replies := s.inquiry().AskAll(ctx, q, q.Before == state.AuditPosition{})
	var excerpts []excerpt
	var unread []Unread
	stale := false
	for _, reply := range replies {
		switch {
		case slices.Contains(reply.Answer.Entries, nil):
			unread = append(unread, Unread{reply.Region, regions.ErrOutOfReach})
			continue
		case errors.Is(reply.Err, regions.ErrFirstLevel):
			unread = append(unread, Unread{reply.Region, errNoTrail})
		case reply.Err != nil:
			unread = append(unread, Unread{reply.Region, reply.Err})
		case reply.Stale && reply.Region == s.Replica.Region:
			stale = true
		case reply.Stale:
			unread = append(unread, Unread{reply.Region, errCutOff})
		}
		excerpts = append(excerpts, reply.Answer)
	}
	page := q.merge(excerpts)
	page.Unread, page.Stale = unread, stale
	return page, ctx.Err()
}

func (s *Service) inquiry() *regions.Inquiry[Query, excerpt] {
	return &regions.Inquiry[Query, excerpt]{
		Kind: op.ReadTrail, Replica: s.Replica, Peers: s.Peers, Reaches: s.Reaches,
		Answer: func(q Query) excerpt { return q.search(s.Replica.Region, s.Replica.Machine.Trail()) },
	}
}

// Register has a server answer for its own region, and as a leader for the others.
func (s *Service) Register(server rpc.Server) { s.inquiry().Register(server) }
