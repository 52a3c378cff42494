package state

import (
	"bytes"
	"cmp"
	"maps"
	"slices"

	"github.com/varco-limiter/varco/bucket"
)

// Stamp names a revision in every region.
type Stamp struct {
	// Number is one more than that of the revision which it was applied over. It is
	// the one that operators see.
	Number uint64         `json:"number"`
	At     bucket.Instant `json:"at"`
	Region bucket.Region  `json:"region"`
}

// Compare orders revisions so that the last wins: by number, then by time. Among first
// revisions the earliest wins, so that a new region's file replaces nothing.
func (s Stamp) Compare(other Stamp) int {
	byTime := cmp.Compare(s.At, other.At)
	if s.Number == 1 {
		byTime = -byTime
	}
	return cmp.Or(cmp.Compare(s.Number, other.Number), byTime, cmp.Compare(s.Region, other.Region))
}

func byStamp(a, b Revision) int { return a.Stamp.Compare(b.Stamp) }

// Stamp returns that of the policy in force, or zero.
func (p *Policies) Stamp() Stamp {
	if len(p.History) == 0 {
		return Stamp{}
	}
	return p.History[len(p.History)-1].Stamp
}

// All returns every revision that is kept, the one in force last.
func (p *Policies) All() []Revision {
	all := slices.Concat(p.History, p.Missed)
	slices.SortFunc(all, byStamp)
	return all
}

// floor returns a stamp below which no revision would be kept.
func (p *Policies) floor() (floor Stamp) {
	for _, list := range [][]Revision{p.History, p.Missed} {
		if len(list) == KeptRevisions && list[0].Stamp.Compare(floor) > 0 {
			floor = list[0].Stamp
		}
	}
	return floor
}

// SetPolicy puts a policy in force. The proposer has parsed it.
type SetPolicy struct {
	Source []byte `json:"source"`
	// Compiled is as in a Revision.
	Compiled []byte `json:"compiled,omitempty"`
	By       string `json:"by"`
	Note     string `json:"note,omitempty"`
	// Over is the revision that this one follows. So one that is sent twice, or
	// arrives late, cannot undo a later change.
	Over RevisionNumber  `json:"over"`
	Gone []bucket.Region `json:"gone,omitempty"`
}

func (m *Machine) setPolicy(v *View, s *SetPolicy) (Refusal, error) {
	old := v.Policies
	stamp := Stamp{Number: old.Stamp().Number + 1, At: v.At, Region: v.Region}
	r := Revision{Stamp: stamp, Parent: old.Stamp(), By: s.By, Note: s.Note, Source: s.Source, Compiled: s.Compiled, Gone: s.Gone}
	if old.Current != nil && bytes.Equal(old.Current.Source, s.Source) && len(s.Gone) == 0 {
		// The same text may mean something new to a later parser.
		if p, err := r.Policy(); err != nil || p.SameMeaning(old.Current) {
			return Unchanged, err
		}
	}
	if s.Over != old.Number {
		return Stale, nil
	}
	err := m.enact(v, r)
	if err == nil {
		m.seize(v)
	}
	return "", err
}

// Adopt takes revisions that another region has, in order. Each that wins over the
// policy in force replaces it. Going through those that were missed tells a region
// where each limit's buckets were last.
type Adopt struct {
	Revisions []Revision `json:"revisions"`
}

func (m *Machine) adopt(v *View, a *Adopt) (Refusal, error) {
	before, homed := v.Policies.Stamp(), maps.Clone(v.Homed)
	for _, r := range a.Revisions {
		switch p := v.Policies; {
		case slices.ContainsFunc(p.All(), func(known Revision) bool { return known.Stamp == r.Stamp }):
		case r.Stamp.Compare(p.Stamp()) > 0:
			if err := m.enact(v, r); err != nil {
				return "", err
			}
		default:
			next := *p
			next.Missed = append(slices.Clip(p.Missed), r)
			slices.SortFunc(next.Missed, byStamp)
			next.Missed = next.Missed[max(0, len(next.Missed)-KeptRevisions):]
			v.Policies = &next
		}
	}
	if v.Policies.Stamp() == before {
		return Unchanged, nil // but for its history
	}
	v.keepCopies(homed)
	m.seize(v)
	return "", nil
}

// enact puts a revision in force from now.
func (m *Machine) enact(v *View, r Revision) error {
	old := v.Policies
	r.Number, r.At = old.Number+1, v.At
	next, err := old.then(r)
	if err != nil {
		return err
	}
	for i := range v.Members {
		if member := &v.Members[i]; member.Live {
			member.Ceiling = old.allowances(member.Ceiling)
		}
	}
	homed := maps.Clone(v.Homed)
	v.Policies = next
	v.reconcile(old)
	if v.Level() >= Level2 {
		v.dropOrphanedOverrides()
		m.noteLostHomes(v, homed)
	}
	for id, k := range v.Homed {
		// Until they hear of new numbers, the others refill and drop their copies by the old.
		if k.Own && next.Known(id).ChangedAt(v.At) {
			v.Rewritten = v.Index
		}
	}
	return nil
}
