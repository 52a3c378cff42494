// Package rollout puts policies in force: those that an operator applies or rolls back to, and the
// node's own policy file.
package rollout

import (
	"context"
	"fmt"
	"slices"

	"github.com/varco-limiter/varco/bucket"
	"github.com/varco-limiter/varco/bucket/policy"
	"github.com/varco-limiter/varco/consensus/state"
	"github.com/varco-limiter/varco/node/internal/fail"
	"github.com/varco-limiter/varco/node/internal/regions"
	"github.com/varco-limiter/varco/node/internal/replica"
	"github.com/varco-limiter/varco/node/internal/upgrade"
)

// Peers is what the other members say of themselves.
type Peers interface {
	// Revision returns the policy in a member's last heartbeat, and whether it sent one lately.
	Revision(of state.MemberID) (state.RevisionNumber, bool)
}

// Service changes the policy through one node.
type Service struct {
	Replica *replica.Replica
	Upgrade *upgrade.Tracker
	Peers   Peers
}

// Applied is what became of a policy.
type Applied struct {
	Revision Revision
	// Changed is false if it was in force already.
	Changed   bool
	Takeovers []regions.Takeover
}

// Apply puts a policy in force. With force, a limit may leave a region that is not heard from.
func (s *Service) Apply(ctx context.Context, source []byte, note string, force bool) (Applied, error) {
	parsed, err := policy.Parse(source)
	if err != nil {
		return Applied{}, err
	}
	if len(note) > replica.MaxNoteBytes {
		return Applied{}, bucket.Invalid("note", "has %d bytes; the most is %d", len(note), replica.MaxNoteBytes)
	}
	return s.apply(ctx, actionApply, parsed, note, force)
}

// Rollback applies an earlier revision again, as a new one. Zero is the one before the current.
func (s *Service) Rollback(ctx context.Context, to uint64) (Applied, error) {
	policies := s.Replica.View().Policies
	if to == 0 {
		current := policies.Stamp().Number
		if current < 2 {
			return Applied{}, fail.NotFound("there is no earlier revision to roll back to")
		}
		to = current - 1
	}
	old, err := find(policies, to)
	if err != nil {
		return Applied{}, err
	}
	// It comes back as it was meant then, whatever its text would mean today.
	meant, err := old.Policy()
	if err != nil {
		return Applied{}, err
	}
	return s.apply(ctx, actionRollback, meant, fmt.Sprintf("rollback to revision %d", to), false)
}

func (s *Service) apply(ctx context.Context, action state.Action, p *policy.Policy, note string, force bool) (Applied, error) {
	for {
		if err := s.Replica.Writable(); err != nil {
			return Applied{}, err
		}
		v, now := s.Replica.View(), s.Replica.Time()
		if err := regions.MayApply(v, now, force); err != nil {
			return Applied{}, fail.Unchanged(err)
		}
		takeovers, err := regions.Takeovers(v, now, p.Limits, force)
		if err != nil {
			return Applied{}, err
		}
		set, err := s.command(v, p, note)
		if err != nil {
			return Applied{}, err
		}
		set.Gone = regions.Gone(takeovers)
		result, err := s.Replica.Change(ctx, state.Command{Policy: set}, auditEntry(action, v, p, set))
		if err != nil {
			return Applied{}, err
		}
		if result.Refusal == state.Stale {
			continue // Another policy was applied meanwhile, so this one is judged again.
		}
		kept := s.Replica.View().Policies.History
		i := max(slices.IndexFunc(kept, func(r state.Revision) bool { return r.Number == result.Revision }), 0)
		s.awaitOthers(result.Revision)
		return Applied{Revision: describe(&kept[i]), Changed: result.Refusal == "", Takeovers: takeovers}, nil
	}
}

// command returns the command that replaces the policy of a view with p.
func (s *Service) command(v *state.View, p *policy.Policy, note string) (*state.SetPolicy, error) {
	compiled, err := s.Upgrade.Compile(p)
	if err != nil {
		return nil, err
	}
	return &state.SetPolicy{Source: p.Source, Compiled: compiled, By: s.Replica.Name, Note: note, Over: v.Policies.Number}, nil
}

// awaitOthers waits for the members and the regions in reach, so that the operator's next check
// meets the new policy wherever it is sent.
func (s *Service) awaitOthers(revision state.RevisionNumber) {
	behind := func(m state.Member) bool {
		theirs, heard := s.Peers.Revision(m.ID)
		return m.Live && heard && theirs < revision
	}
	s.Replica.Await(replica.Courtesy, func(v *state.View) bool { return !slices.ContainsFunc(v.Members, behind) })
	s.Replica.Await(state.Term, func(v *state.View) bool { return regions.HavePolicy(v, s.Replica.Time()) })
}
