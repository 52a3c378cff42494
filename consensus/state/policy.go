package state

import (
	"bytes"
	"cmp"
	"fmt"
	"maps"
	"slices"

	"github.com/varco-limiter/varco/bucket"
	"github.com/varco-limiter/varco/bucket/policy"
	"github.com/varco-limiter/varco/bucket/policy/format1"
)

// policyFeature is the policy in force and its history. A snapshot has the revisions, and
// loading puts them in force again one by one, so that each limit knows what it was before. From
// level 2 it also sums up each limit's changes from before the oldest of them.
var policyFeature = feature{
	saved: []string{"Policies"},
	apply: func(m *Machine, v *View, c *Command) (Refusal, error) {
		switch {
		case c.Policy != nil:
			return m.setPolicy(v, c.Policy, c.Audit.actorName())
		case c.Adopt != nil:
			return m.adopt(v, c.Adopt)
		}
		return "", errNotMine
	},
	needs: func(c *Command) (Level, error) {
		switch {
		case c.Policy != nil:
			return revisionsNeed(Revision{Source: c.Policy.Source, Compiled: c.Policy.Compiled})
		case c.Adopt != nil:
			return revisionsNeed(c.Adopt.Revisions...)
		}
		return Level1, nil
	},
	save: func(head *snapshotHead) {
		head.Revisions, head.Missed = head.View.Policies.History, head.View.Policies.Missed
		if head.View.Level() >= Level2 {
			head.OldChanges = head.View.Policies.oldChanges()
		}
	},
	load: func(head *snapshotHead) (err error) {
		p := &Policies{}
		for _, revision := range head.Revisions {
			p, err = p.then(revision)
			if err != nil {
				return err
			}
		}
		p.Missed, head.View.Policies = head.Missed, p
		for id, old := range head.OldChanges {
			if l := p.Known(id); l != nil && (old == nil || !l.Recall(old)) {
				return fmt.Errorf("%w: the old changes of limit %s", ErrDamaged, l.Name)
			}
		}
		return nil
	},
	afterRestore: func(v, before *View) { v.Policies.startAfter(before.Policies.Number) },
}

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
	// Token is who applied it, as the audit trail has it. It is empty in format 1.
	Token string `json:"token,omitempty"`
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

// known returns the limits that are in force or retired.
func (p *Policies) known() (all []*bucket.Limit) {
	if p.Current != nil {
		all = slices.Clone(p.Current.Limits)
	}
	for _, l := range p.retired {
		all = append(all, l.Limit)
	}
	return all
}

// oldChanges returns the changes of each limit that History is too short to show.
func (p *Policies) oldChanges() map[bucket.LimitID]*bucket.OldChanges {
	all := map[bucket.LimitID]*bucket.OldChanges{}
	for _, l := range p.known() {
		if old := l.ChangesUntil(p.History[0].At); old != nil {
			all[l.ID] = old
		}
	}
	return all
}

// allowances returns, for each limit, the larger of its allowance in force and the one in a Member's
// Ceiling.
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

func (m *Machine) setPolicy(v *View, s *SetPolicy, token string) (Refusal, error) {
	old := v.Policies
	stamp := Stamp{Number: old.Stamp().Number + 1, At: v.At, Region: v.Region}
	r := Revision{Stamp: stamp, Parent: old.Stamp(), By: s.By, Token: token, Note: s.Note, Source: s.Source, Compiled: s.Compiled, Gone: s.Gone}
	if old.Current != nil && bytes.Equal(old.Current.Source, s.Source) && len(s.Gone) == 0 {
		// The same text may mean something new to a later parser.
		if p, err := r.Policy(); err != nil || p.SameMeaning(old.Current) {
			return Unchanged, err
		}
	}
	if s.Over != old.Number {
		return Stale, nil
	}
	err := m.putInForce(v, r)
	if err == nil {
		m.takeOverFromGone(v)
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
			if err := m.putInForce(v, r); err != nil {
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
	m.takeOverFromGone(v)
	return "", nil
}

// putInForce puts a revision in force from now.
func (m *Machine) putInForce(v *View, r Revision) error {
	old := v.Policies
	r.Number, r.At = old.Number+1, v.At
	next, err := old.then(r)
	if err != nil {
		return err
	}
	v.raiseCeilings(old)
	homed := maps.Clone(v.Homed)
	v.Policies = next
	v.syncCustodies(old)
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

// startAfter renumbers the history of a backup, before it is published, so that its policy's number is
// above n. Members notice a new policy only by a higher number.
func (p *Policies) startAfter(n RevisionNumber) {
	raise := max(n+1, p.Number) - p.Number
	p.Number += raise
	for i := range p.History {
		p.History[i].Number += raise
	}
	for id, l := range p.retired {
		l.last += raise
		p.retired[id] = l
	}
}

// Policy returns what r means, with new limits on every call. The parser of the day has no
// part in that: a revision has its compiled form, or else is one of format 1.
func (r *Revision) Policy() (_ *policy.Policy, err error) {
	compiled := r.Compiled
	if compiled == nil {
		compiled, err = format1.Compile(r.Source)
	}
	var p *policy.Policy
	if err == nil {
		p, err = policy.Load(compiled, r.Source)
	}
	if err != nil {
		return nil, fmt.Errorf("%w: revision %d of the policy: %w", ErrNewerFormat, r.Stamp.Number, err)
	}
	return p, nil
}

// PolicyLevel returns the level that a policy needs: level 1 if its source alone means the same
// in format 1.
func PolicyLevel(p *policy.Policy) Level {
	if old, err := (&Revision{Source: p.Source}).Policy(); err == nil && old.SameMeaning(p) {
		return Level1
	}
	return Level2
}

// inFormat1 returns r without its token, and without its compiled form unless it would then mean
// something else.
func (r Revision) inFormat1() Revision {
	r.Token = ""
	if r.Compiled == nil {
		return r
	}
	if p, err := r.Policy(); err == nil && PolicyLevel(p) == Level1 {
		r.Compiled = nil
	}
	return r
}

func revisionsNeed(revisions ...Revision) (level Level, _ error) {
	for _, r := range revisions {
		if _, err := r.Policy(); err != nil {
			return 0, err
		}
		if r.Compiled != nil || r.Token != "" {
			level = Level2
		}
	}
	return level, nil
}
