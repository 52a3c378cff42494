package state

import (
	"iter"
	"slices"

	"github.com/varco-limiter/varco/bucket"
	"github.com/varco-limiter/varco/bucket/policy"
)

// KeptRevisions is how much of the policy's history a region keeps.
const KeptRevisions = 32

// RevisionNumber counts the policies that one region has had in force, from 1.
type RevisionNumber uint64

// Revision is one policy that was applied.
type Revision struct {
	// Number and At are when it came into force in this region.
	Number RevisionNumber `json:"number"`
	At     bucket.Instant `json:"at"`
	// Parent is the revision that it was applied over.
	Stamp  Stamp  `json:"stamp"`
	Parent Stamp  `json:"parent"`
	By     string `json:"by"`
	Note   string `json:"note,omitempty"`
	Source []byte `json:"source"`
	// Compiled is what Source meant when it was applied. It is nil in format 1.
	Compiled []byte `json:"compiled,omitempty"`
	// Gone has the regions that the limits' homes are not to wait for.
	Gone []bucket.Region `json:"gone,omitempty"`
}

// Policies is the policy in force and its history. It never changes.
type Policies struct {
	// Current is nil, and Number zero, before the first policy.
	Current *policy.Policy
	Number  RevisionNumber
	// History is oldest first, and ends with the current revision.
	History []Revision
	// Missed has other regions' revisions that were never in force here, in order.
	Missed []Revision
	// retired has the limits that left the policy within History. Their buckets
	// refill as before, so that a rollback forgives nobody.
	retired map[bucket.LimitID]retiredLimit
}

type retiredLimit struct {
	*bucket.Limit
	last RevisionNumber
}

// InForce returns a limit of the current policy, or nil.
func (p *Policies) InForce(id bucket.LimitID) *bucket.Limit {
	if p.Current == nil {
		return nil
	}
	return p.Current.Limit(id)
}

// Known returns a limit that is in force or retired, or nil.
func (p *Policies) Known(id bucket.LimitID) *bucket.Limit {
	if l := p.InForce(id); l != nil {
		return l
	}
	return p.retired[id].Limit
}

// known yields the limits that are in force or retired.
func (p *Policies) known() iter.Seq[*bucket.Limit] {
	var all []*bucket.Limit
	if p.Current != nil {
		all = slices.Clone(p.Current.Limits)
	}
	for _, l := range p.retired {
		all = append(all, l.Limit)
	}
	return slices.Values(all)
}

// allowances adds the current allowances to a ceiling, without changing it.
func (p *Policies) allowances(ceiling map[bucket.LimitID]bucket.Units) map[bucket.LimitID]bucket.Units {
	all := map[bucket.LimitID]bucket.Units{}
	if p.Current != nil {
		for _, l := range p.Current.Limits {
			if l.Allowance > 0 {
				all[l.ID] = l.Allowance
			}
		}
	}
	for id, allowance := range ceiling {
		all[id] = max(all[id], allowance)
	}
	return all
}

// then returns p with r in force.
func (p *Policies) then(r Revision) (*Policies, error) {
	parsed, err := r.Policy()
	if err != nil {
		return nil, err
	}
	kept := p.History[max(0, len(p.History)-KeptRevisions+1):]
	next := &Policies{
		Current: parsed, Number: r.Number, History: append(slices.Clip(kept), r), Missed: p.Missed,
		retired: map[bucket.LimitID]retiredLimit{},
	}
	for _, l := range parsed.Limits {
		if old := p.Known(l.ID); old != nil {
			l.Follow(old, r.At)
		}
	}
	for id, old := range p.retired {
		if parsed.Limit(id) == nil && old.last >= next.History[0].Number {
			next.retired[id] = old
		}
	}
	if p.Current != nil {
		for _, old := range p.Current.Limits {
			if parsed.Limit(old.ID) == nil {
				next.retired[old.ID] = retiredLimit{old, p.Number}
			}
		}
	}
	return next, nil
}
