// Package export reads a limit's usage in every region, and adds it up a page at a time.
//
// A region has the usage of the checks that it decided. So a limit without a home has a share of a
// subject's row in each region, and one whose home has moved has some in both. No node keeps anything
// between pages: a position is a row's place in the order that all regions share.
package export

import (
	"context"
	"errors"

	"github.com/varco-limiter/varco/bucket"
	"github.com/varco-limiter/varco/bucket/usage"
	"github.com/varco-limiter/varco/consensus/state"
	"github.com/varco-limiter/varco/node/internal/op"
	"github.com/varco-limiter/varco/node/internal/regions"
	"github.com/varco-limiter/varco/node/internal/replica"
	"github.com/varco-limiter/varco/node/internal/rpc"
)

var errCutOff = errors.New("the node that answered for it is cut off, and may lack its latest use")

// Query asks for one page. Its After is not read: Position takes its place.
type Query struct {
	usage.Query
	// Position is the Next of the page before, or nil for the first.
	Position *Position
}

// Page is some rows, each summed over the regions.
type Page struct {
	// Rows are in the order of [usage.CompareRows].
	Rows []usage.Row
	// Next is nil on the last page. Any other may be short, or even empty.
	Next *Position
	// Meters has the limits that the name stands for in any region.
	Meters []*usage.Meter
	// Unlisted is what the subjects past [usage.MaxSubjects] used. Only the first page has it.
	Unlisted usage.Counts
	// Missing has the regions whose use may be missing from the rows.
	Missing []Missing
	// Stale says that this node is cut off, and may lack its own region's latest use.
	Stale bool
}

// Missing is a region that could not be asked.
type Missing struct {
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

// Read returns a page. A region that cannot be asked is no error: the page names it, and has no final row.
func (s *Service) Read(ctx context.Context, q Query) (Page, error) {
	if err := s.Replica.Answering(); err != nil {
		return Page{}, err
	}
	q.Size, q.After = min(max(q.Size, 1), MaxPage), nil
	if q.Position != nil {
		q.After = q.Position.After
	}
	replies := s.inquiry().AskAll(ctx, q.Query, q.Position == nil)
	return merge(&q, s.Replica.Region, replies), ctx.Err()
}

func (s *Service) inquiry() *regions.Inquiry[usage.Query, usage.Page] {
	return &regions.Inquiry[usage.Query, usage.Page]{
		Kind: op.ReadUsage, Replica: s.Replica, Peers: s.Peers, Reaches: s.Reaches,
		Answer: func(q usage.Query) usage.Page { return packed(s.Replica.Machine.Usage(q)) },
	}
}

// Register has a server answer for its own region, and as a leader for the others.
func (s *Service) Register(server rpc.Server) { s.inquiry().Register(server) }
