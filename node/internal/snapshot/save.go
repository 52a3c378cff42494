// Package snapshot saves a running region's state as a file, and restores one into it. Package
// consensus/backup has the file's format.
package snapshot

import (
	"context"
	"errors"
	"fmt"
	"io"
	"sync"
	"sync/atomic"
	"time"

	"github.com/varco-limiter/varco/bucket"
	"github.com/varco-limiter/varco/consensus/backup"
	"github.com/varco-limiter/varco/consensus/state"
	"github.com/varco-limiter/varco/node/internal/build"
	"github.com/varco-limiter/varco/node/internal/fail"
	"github.com/varco-limiter/varco/node/internal/op"
	"github.com/varco-limiter/varco/node/internal/replica"
	"github.com/varco-limiter/varco/node/internal/rpc"
	"github.com/varco-limiter/varco/node/internal/upgrade"
)

// flushLimit bounds the wait for an owner that is in reach to log all of its buckets.
const flushLimit = time.Minute

// flush is answered once the log has all that the member admitted before. It may be repeated.
var flush = rpc.Method[rpc.None, rpc.None]{Kind: op.Flush}

// Owner holds this node's buckets.
type Owner interface {
	// LogAll reports whether the log has all that was admitted before the call.
	LogAll(context.Context) bool
}

// Heartbeats is what the other members say of themselves.
type Heartbeats interface {
	// Revision returns the policy in a member's last heartbeat, and whether it sent one lately.
	Revision(of state.MemberID) (state.RevisionNumber, bool)
}

// Service saves and restores through one node.
type Service struct {
	Replica    *replica.Replica
	Owner      Owner
	Upgrade    *upgrade.Tracker
	Peers      rpc.Client
	Heartbeats Heartbeats

	saving atomic.Bool
}

// Save writes the region's state, while checks go on. Each owner is first asked to log what it has
// admitted. One that does not counts as lost in the file, and only there.
func (s *Service) Save(ctx context.Context, to io.Writer, allowStale bool) error {
	if err := s.Replica.Answering(); err != nil {
		return err
	}
	if s.Replica.Policy() == nil {
		return fail.NotFound("%w, and so nothing to save", fail.ErrNoPolicy)
	}
	if busy := s.saving.Swap(true); busy {
		return fail.Unavailable("this node is saving a snapshot already")
	}
	defer s.saving.Store(false)

	logged, current := s.logAll(ctx)
	if !current && !allowStale {
		return fail.Unavailable("this node is cut off from a majority of its region: ask another, or save what it last knew with --allow-stale")
	}
	if current { // A node that is cut off can only log it.
		if err := s.Replica.Record(ctx, state.AuditEntry{Action: "snapshot save"}); err != nil {
			return err
		}
	}
	return untilOfOnePolicy(to, func(w io.Writer) error { return s.write(w, logged, current) })
}

// write is one attempt at a save.
func (s *Service) write(to io.Writer, logged map[state.MemberID]bool, current bool) error {
	snapshot, err := s.Replica.Machine.Backup(logged)
	if err != nil {
		return fail.Unavailable("%w", err)
	}
	v := snapshot.View()
	summary := backup.Summary{
		Region: string(s.Replica.Region), Node: s.Replica.Name, Version: build.Version(), At: v.At.Time().UTC(), Stale: !current,
		PolicyRevision: v.Policies.Stamp().Number, Charged: bucket.Partitions - v.Owned(""),
	}
	summary.Buckets, summary.Overrides = s.Replica.Machine.Holdings()
	err = backup.WriteFormat(to, v.Level(), summary, func(w io.Writer) error {
		if err := snapshot.Write(w); err != nil {
			return err
		}
		if snapshot.Outdated() {
			return errOutdated
		}
		return nil
	})
	if errors.Is(err, backup.ErrTooLarge) {
		return fmt.Errorf("the region is %w", err)
	}
	return err
}

// logAll asks every member to log what it has admitted, and returns those that did. It reports
// whether this node's replica is current, with their commits and all earlier ones. If it is not,
// no member counts as logged.
func (s *Service) logAll(ctx context.Context) (logged map[state.MemberID]bool, current bool) {
	if s.Replica.Stale() {
		return nil, false
	}
	ctx, cancel := context.WithTimeout(ctx, flushLimit)
	defer cancel()
	members := s.Replica.View().Members
	did := make([]bool, len(members))
	var asks sync.WaitGroup
	for i, m := range members {
		asks.Go(func() { did[i] = s.askToLog(ctx, m.ID) })
	}
	asks.Wait()

	if hasTheirCommits := s.Replica.CatchUp(); !hasTheirCommits {
		return nil, false
	}
	logged = map[state.MemberID]bool{}
	for i, m := range members {
		logged[m.ID] = did[i]
	}
	return logged, true
}

func (s *Service) askToLog(ctx context.Context, id state.MemberID) bool {
	if id == s.Replica.Self.ID {
		return s.Owner.LogAll(ctx)
	}
	_, err := flush.Call(ctx, s.Peers, id, rpc.None{})
	return err == nil
}

// Register has a server log this node's buckets for a peer that saves.
func (s *Service) Register(server rpc.Server) {
	flush.Handle(server, func(ctx context.Context, _ rpc.None) (rpc.None, error) {
		if logged := s.Owner.LogAll(ctx); !logged {
			return rpc.None{}, &rpc.Error{Outcome: op.Uncommitted}
		}
		return rpc.None{}, nil
	})
}
