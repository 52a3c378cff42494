// Package rollout puts policies in force: the main policy and its parts, as an operator applies them or
// rolls them back, and the node's own policy file.
package rollout

import (
	"context"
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

// Change is a new text for the main policy, or for a part.
type Change struct {
	// Part is empty for the main policy.
	Part   string
	Source []byte
	Note   string
	// Force lets a limit leave a region that is not heard from.
	Force bool
	// IfRevision, if set, is the revision that must be in force in this region. Zero is none.
	IfRevision *uint64
}

// Applied is what became of a policy.
type Applied struct {
	Revision Revision
	// Changed is false if it was in force already.
	Changed   bool
	Takeovers []regions.Takeover
	// Changes is how it differs from the revision that it replaced. It is set too if the outcome is unknown.
	Changes []policy.Change
}

// Apply puts a main policy or a part in force.
func (s *Service) Apply(ctx context.Context, c Change) (Applied, error) {
	parsed, err := parse(c.Part, c.Source)
	if err != nil {
		return Applied{}, err
	}
	if len(c.Note) > replica.MaxNoteBytes {
		return Applied{}, bucket.Invalid("note", "has %d bytes; the most is %d", len(c.Note), replica.MaxNoteBytes)
	}
	return s.apply(ctx, actionApply, parsed, c)
}

func parse(part string, source []byte) (*policy.Policy, error) {
	if part == "" {
		return policy.Parse(source)
	}
	return policy.ParsePart(part, source)
}

// apply makes a change whose source means p. It judges the change by one view, and the log takes it
// only while that judgement holds.
func (s *Service) apply(ctx context.Context, action state.Action, p *policy.Policy, c Change) (Applied, error) {
	for {
		if err := s.Replica.Writable(); err != nil {
			return Applied{}, err
		}
		v, now := s.Replica.View(), s.Replica.Time()
		if err := regions.MayApply(v, now, c.Force); err != nil {
			return Applied{}, fail.Unchanged(err)
		}
		if err := fits(v.Policies, p); err != nil {
			return Applied{}, err
		}
		before := v.Policies.Lineage(p.Part)
		if want, is := c.IfRevision, before.Stamp().Number; want != nil && *want != is {
			return Applied{}, fail.Unchanged(fail.OtherRevision("%s is at revision %d, not %d, so nothing changed", title(p.Part), is, *want))
		}
		takeovers, err := regions.Takeovers(v, now, p.Limits, c.Force)
		if err != nil {
			return Applied{}, err
		}
		set, err := s.command(v, p, c.Note)
		if err != nil {
			return Applied{}, err
		}
		set.Gone = regions.Gone(takeovers)
		changes := policy.Diff(before.Latest, p)
		result, err := s.Replica.Change(ctx, state.Command{Policy: set}, auditEntry(action, v, changes, set))
		if err != nil {
			return Applied{Changes: changes}, err
		}
		if result.Refusal == state.Stale {
			continue // Another policy was applied meanwhile, so this one is judged again.
		}
		revision := inForceAt(s.Replica.View().Policies.Lineage(p.Part), result.Revision)
		// The log calls a repeated text unchanged, whoever applied it first.
		if want := c.IfRevision; want != nil && result.Refusal == state.Unchanged && revision.Number != *want {
			continue
		}
		s.awaitOthers(p.Part, result.Revision)
		return Applied{Revision: revision, Changed: result.Refusal == "", Takeovers: takeovers, Changes: changes}, nil
	}
}

// inForceAt returns the revision that a lineage had at some point, or else the nearest that is kept.
func inForceAt(line state.Lineage, n state.RevisionNumber) Revision {
	var found state.Revision
	for i, r := range line.History {
		if i == 0 || r.Number <= n {
			found = r
		}
	}
	return describe(&found)
}

// command returns the command that puts p in force over the policy of a view.
func (s *Service) command(v *state.View, p *policy.Policy, note string) (*state.SetPolicy, error) {
	compiled, err := s.Upgrade.Compile(p)
	if err != nil {
		return nil, err
	}
	return &state.SetPolicy{Part: p.Part, Source: p.Source, Compiled: compiled, By: s.Replica.Name, Note: note, Over: v.Policies.Number}, nil
}

// awaitOthers waits for the members and the regions in reach, so that the operator's next check
// meets the new policy wherever it is sent.
func (s *Service) awaitOthers(part string, revision state.RevisionNumber) {
	behind := func(m state.Member) bool {
		theirs, heard := s.Peers.Revision(m.ID)
		return m.Live && heard && theirs < revision
	}
	s.Replica.Await(replica.Courtesy, func(v *state.View) bool { return !slices.ContainsFunc(v.Members, behind) })
	s.Replica.Await(state.Term, func(v *state.View) bool { return regions.HavePolicy(v, part, s.Replica.Time()) })
}
