// Package formerhome passes the end of a reservation to the region that granted it, if its limit has
// moved since. A move hands over the bucket's hold, but usage stays where it was counted, and only
// the book that has a hold can turn it into use.
package formerhome

import (
	"context"

	"github.com/varco-limiter/varco/bucket"
	"github.com/varco-limiter/varco/consensus/state"
	"github.com/varco-limiter/varco/node/internal/lease"
	"github.com/varco-limiter/varco/node/internal/op"
	"github.com/varco-limiter/varco/node/internal/regions"
	"github.com/varco-limiter/varco/node/internal/replica"
	"github.com/varco-limiter/varco/node/internal/rpc"
)

// Service is both ends of that.
type Service struct {
	Replica *replica.Replica
	Leases  *lease.Leases
	Peers   rpc.Client
	// Reaches reports whether this node has a working stream to another.
	Reaches func(state.MemberID) bool
}

// A notice is a settlement or an extension. Repeated, it does nothing more.
type notice struct {
	Key       bucket.Key       `json:"key"`
	Rule      bucket.RuleRef   `json:"rule"`
	Amendment bucket.Amendment `json:"amendment"`
	// InTime says that the bucket's owner still had the hold.
	InTime bool `json:"in_time"`
}

func (s *Service) inquiry() *regions.Inquiry[notice, struct{}] {
	return &regions.Inquiry[notice, struct{}]{Kind: op.AmendUsage, Replica: s.Replica, Peers: s.Peers, Reaches: s.Reaches, Answer: s.take}
}

// Register has a server take other regions' notices.
func (s *Service) Register(server rpc.Server) { s.inquiry().Register(server) }

// Tell tries once. If the region is out of reach, the hold runs out there, and is unconfirmed.
func (s *Service) Tell(ctx context.Context, home bucket.Region, d op.Draw, a bucket.Amendment, inTime bool) {
	s.inquiry().AskOne(ctx, home, notice{d.Key, d.Ref, a, inTime})
}

func (s *Service) take(n notice) (none struct{}) {
	if l := s.Replica.View().Policies.Known(n.Key.Limit); l != nil && s.Leases.Enter() {
		defer s.Leases.Exit()
		rule := l.Resolve(n.Rule)
		if extension, missed := s.missedExtension(n); missed {
			s.Leases.BillAmendment(n.Key, rule, extension)
		}
		s.Leases.BillAmendment(n.Key, rule, n.Amendment)
	}
	return none
}

// missedExtension stands in for one that this region never heard of. There was one if a notice was in
// time for the bucket, and is too late for the book.
func (s *Service) missedExtension(n notice) (extension bucket.Amendment, missed bool) {
	a := n.Amendment
	deadline := s.Replica.Machine.Shard(n.Key.Subject.Partition()).HeldUntil(n.Key, a.Hold)
	return bucket.Amendment{Hold: a.Hold, At: deadline - 1, Deadline: a.At + 1}, n.InTime && deadline != 0 && deadline <= a.At
}
