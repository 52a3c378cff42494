package state

import (
	"bytes"
	"maps"
	"slices"

	"github.com/varco-limiter/varco/bucket"
	"github.com/varco-limiter/varco/bucket/policy"
)

// SetPolicy puts a main policy in force, or a part. The proposer has parsed it.
type SetPolicy struct {
	// Part is empty for the main policy.
	Part   string `json:"part,omitempty"`
	Source []byte `json:"source"`
	// Compiled is as in a Revision.
	Compiled []byte `json:"compiled,omitempty"`
	By       string `json:"by"`
	Note     string `json:"note,omitempty"`
	// Over is the Policies.Number that the proposer saw. The command is Stale if its lineage has changed
	// since, so one that is sent twice, or arrives late, cannot undo a later change. A change to another
	// lineage makes it Stale only if the two no longer fit together.
	Over RevisionNumber  `json:"over"`
	Gone []bucket.Region `json:"gone,omitempty"`

	// These are set by Machine.Prepare. same says whether loaded means what compared does.
	loaded, compared *policy.Policy
	same             bool
}

func (s *SetPolicy) revision() Revision {
	return Revision{Part: s.Part, By: s.By, Note: s.Note, Source: s.Source, Compiled: s.Compiled, Gone: s.Gone, loaded: s.loaded}
}

// mayRepeat reports whether s has the text of a lineage's last revision, and asks for nothing more.
func (s *SetPolicy) mayRepeat(line Lineage) bool {
	return line.Latest != nil && bytes.Equal(line.Latest.Source, s.Source) && len(s.Gone) == 0
}

func (m *Machine) setPolicy(v *View, s *SetPolicy, token string) (Refusal, error) {
	old, r := v.Policies, s.revision()
	if s.Part != "" && (old.Current == nil || old.Current.Declares(s.Part) == nil) {
		return Stale, nil
	}
	line := old.Lineage(s.Part)
	meant, err := m.load(&r)
	if err != nil {
		return "", err
	}
	// The same text may mean something new to a later parser.
	if s.mayRepeat(line) {
		if s.compared != line.Latest {
			s.same = bytes.Equal(s.Compiled, line.Last().Compiled) || meant.SameMeaning(line.Latest)
		}
		if s.same {
			return Unchanged, nil
		}
	}
	if s.Over < line.number() || s.Over > old.Number || len(old.ConflictsWith(meant)) > 0 {
		return Stale, nil
	}
	r.Stamp, r.Parent, r.Token = Stamp{Number: v.NextRevision(s.Part), At: v.At, Region: v.Region}, line.Stamp(), token
	if s.Part != "" {
		r.Under = old.Stamp()
	}
	m.putInForce(v, r, meant)
	m.takeOverFromGone(v, v.Policies.Lineage(s.Part))
	return "", nil
}

// NextRevision returns the number that operators will see for the next revision of a part, or with no name of
// the main policy. It skips those that a restore took back: whoever reviewed one of them may still send a change
// on the condition that it is in force.
func (v *View) NextRevision(part string) uint64 {
	return max(v.Policies.Lineage(part).Stamp().Number, v.Undone[part]) + 1
}

// noteUndone keeps the numbers that the policies had reached before a restore.
func (v *View) noteUndone(before *Policies) {
	for _, line := range before.lineages() {
		if reached := line.Stamp().Number; reached >= v.NextRevision(line.Part) {
			v.Undone = editable(v.Undone)
			v.Undone[line.Part] = reached
		}
	}
}

// Adopt takes revisions that another region has, in order. Each that wins over the last of its
// lineage replaces it. Going through those that were missed tells a region where each limit's
// buckets were last. One of a part that no kept main policy declares is ignored.
type Adopt struct {
	Revisions []Revision `json:"revisions"`
}

func (m *Machine) adopt(v *View, a *Adopt) (Refusal, error) {
	before, homed := v.Policies, maps.Clone(v.Homed)
	for _, r := range a.Revisions {
		switch line := v.Policies.Lineage(r.Part); {
		case !v.Policies.keeps(r.Part), line.Has(r.Stamp):
		case r.Stamp.Compare(line.Stamp()) > 0:
			meant, err := m.load(&r)
			if err != nil {
				return "", err
			}
			m.putInForce(v, r, meant)
		case line.Latest != nil:
			v.Policies = v.Policies.with(line.missing(r))
		}
	}
	if v.Policies.Number == before.Number {
		return Unchanged, nil // but for its history
	}
	v.keepCopies(homed)
	for _, line := range v.Policies.lineages() {
		if line.number() > before.Number {
			m.takeOverFromGone(v, line)
		}
	}
	return "", nil
}

// putInForce puts a revision, which means meant, in force from now.
func (m *Machine) putInForce(v *View, r Revision, meant *policy.Policy) {
	old := v.Policies
	r.Number, r.At = old.Number+1, v.At
	next := old.then(r, meant)
	next.compose()
	v.raiseCeilings(old)
	homed := maps.Clone(v.Homed)
	v.Policies = next
	v.syncCustodies(old)
	if v.Level() >= Level2 {
		// This looks at every override, which most revisions need not wait for.
		if slices.ContainsFunc(old.known(), func(l *bucket.Limit) bool { return next.Known(l.ID) == nil }) {
			v.dropOrphanedOverrides()
		}
		m.noteLostHomes(v, homed)
	}
	for id, k := range v.Homed {
		// Until they hear of new numbers, the others refill and drop their copies by the old.
		if k.Own && next.Known(id).ChangedAt(v.At) {
			v.Rewritten = v.Index
		}
	}
}
