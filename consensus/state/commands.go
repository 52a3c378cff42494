package state

import (
	"cmp"
	"maps"
	"slices"

	"github.com/varco-limiter/varco/bucket"
)

// Command is a change to a View: exactly one field is set. Records and reports,
// which are many and leave the View alone, are a [Commit] and a [Report].
type Command struct {
	Found    *Founding    `json:"found,omitempty"`
	Renew    *Renew       `json:"renew,omitempty"`
	End      *End         `json:"end,omitempty"`
	Claim    *Claim       `json:"claim,omitempty"`
	Depart   *Depart      `json:"depart,omitempty"`
	Forget   *Forget      `json:"forget,omitempty"`
	Policy   *SetPolicy   `json:"policy,omitempty"`
	Override *SetOverride `json:"override,omitempty"`
	Adopt    *Adopt       `json:"adopt,omitempty"`
	Import   *Import      `json:"import,omitempty"`
	Retire   *Retire      `json:"retire,omitempty"`
	Tune     *Tune        `json:"tune,omitempty"`
	Upload   *Upload      `json:"upload,omitempty"`
	Restore  *Restore     `json:"restore,omitempty"`
	Raise    *Raise       `json:"raise,omitempty"`
}

// Refusal is why a command changed nothing; empty if it was accepted.
type Refusal string

// The refusals.
const (
	Stale      Refusal = "stale"      // late, repeated, or from an old incarnation
	Behind     Refusal = "behind"     // the sender's replica is not keeping up
	Banned     Refusal = "banned"     // the sender has left the region
	NameTaken  Refusal = "name"       // a live member has the sender's name
	Full       Refusal = "full"       // past MaxMembers, MaxOverrides or MaxRegions
	NotFound   Refusal = "not_found"  // no such member or override
	Unchanged  Refusal = "unchanged"  // that policy is in force already
	Unreadable Refusal = "unreadable" // the leader runs an older version
	Elsewhere  Refusal = "elsewhere"  // another region decides that limit
	Needed     Refusal = "needed"     // the last member, or a region in use, cannot go
)

// Result is what became of an entry.
type Result struct {
	Index   Index   `json:"index"`
	Refusal Refusal `json:"refusal,omitempty"`
	// Revision is the policy in force after a SetPolicy.
	Revision RevisionNumber `json:"revision,omitempty"`
	// Disowned has the partitions of a Commit that were no longer the sender's.
	Disowned []bucket.Partition `json:"disowned,omitempty"`
}

func (m *Machine) command(v *View, c *Command) (Refusal, error) {
	m.expireUpload(v.At)
	switch {
	case c.Found != nil:
		if v.Cluster != "" {
			return Stale, nil
		}
		v.Founding = *c.Found
		v.reconcile(&Policies{})
		return "", nil
	case c.Renew != nil:
		return m.renew(v, c.Renew), nil
	case c.End != nil:
		return m.end(v, c.End), nil
	case c.Claim != nil:
		return v.claim(c.Claim), nil
	case c.Depart != nil:
		return v.depart(c.Depart), nil
	case c.Forget != nil:
		return v.forget(c.Forget), nil
	case c.Policy != nil:
		return m.setPolicy(v, c.Policy)
	case c.Adopt != nil:
		return m.adopt(v, c.Adopt)
	case c.Import != nil:
		return m.importDigest(v, c.Import)
	case c.Retire != nil:
		return v.retire(c.Retire), nil
	case c.Upload != nil:
		return m.takePiece(v, c.Upload), nil
	case c.Restore != nil:
		return m.restore(v, c.Restore)
	case c.Raise != nil:
		return m.raise(v, c.Raise)
	case c.Tune != nil:
		return v.tune(c.Tune), nil
	case c.Override != nil:
		return v.setOverride(c.Override), nil
	}
	return "", ErrNewerFormat
}

// Renew starts or extends a member's term; the first one makes it a member. A
// repeated one, or one that arrives after a later one or after the end of its
// term, is refused.
type Renew struct {
	Process
	Contact
	Sequence   Sequence `json:"sequence"`
	TermsEnded uint64   `json:"terms_ended"`
	Intent     Intent   `json:"intent"`
	// Seen is the time of the sender's own view. A member whose replica has
	// stalled cannot serve, so it must not keep its partitions by renewing.
	Seen bucket.Instant `json:"seen"`
	// Flushed is the revision under which all of the sender's unlogged units are
	// within the allowance.
	Flushed RevisionNumber `json:"flushed"`
}

func (m *Machine) renew(v *View, r *Renew) Refusal {
	member := v.Member(r.ID)
	rival := v.Named(r.Name)
	switch {
	case v.IsBanned(r.Process), member != nil && member.Departure == Removing:
		return Banned
	case m.View().At.Sub(r.Seen) > Term:
		return Behind
	case member != nil && r.Incarnation < member.Incarnation:
		return Stale
	case v.Running(r.Process) != nil && (r.Sequence <= member.Renewal || r.TermsEnded != member.TermsEnded):
		return Stale
	case rival != nil && rival != member && rival.Live:
		return NameTaken
	case member == nil && rival == nil && len(v.Members) >= MaxMembers:
		return Full
	}
	if rival != nil && rival != member {
		v.forget(&Forget{ID: rival.ID, Ban: true})
	}
	if member = v.Member(r.ID); member == nil {
		v.Members = append(v.Members, Member{Process: Process{ID: r.ID}})
		member = &v.Members[len(v.Members)-1]
	}
	if r.Incarnation > member.Incarnation {
		// The lock on the data directory shows that the old process is gone, so
		// there is no term to wait out.
		m.lose(v, member)
		member.Incarnation, member.Reported, m.committed[r.ID] = r.Incarnation, 0, 0
		member.TermsEnded = r.TermsEnded
	}
	member.Contact, member.Intent, member.Live, member.Renewal = r.Contact, r.Intent, true, r.Sequence
	if r.Flushed == v.Policies.Number {
		member.Ceiling = nil
	}
	slices.SortFunc(v.Members, func(a, b Member) int { return cmp.Compare(a.Name, b.Name) })
	return ""
}

// End ends a member's term. It names the last renewal that the leader saw, so a
// later one that reaches the log first wins.
type End struct {
	Process
	Renewal Sequence `json:"renewal"`
}

func (m *Machine) end(v *View, e *End) Refusal {
	member := v.Running(e.Process)
	if member == nil || !member.Live || member.Renewal != e.Renewal {
		return Stale
	}
	m.lose(v, member)
	member.Live = false
	member.TermsEnded++
	return ""
}

// lose takes a member's partitions away, and records a loss on each.
func (m *Machine) lose(v *View, member *Member) {
	if v.Owned(member.ID) > 0 {
		member.Losses++
	}
	allowances := v.Policies.allowances(member.Ceiling)
	maps.DeleteFunc(allowances, func(id bucket.LimitID, _ bucket.Units) bool { return !v.owns(id) })
	member.Ceiling, m.noteworthy = nil, true
	for p, o := range v.Owners {
		if o.Owner == member.ID {
			m.shards[p].lose(m.applying, o.Epoch, v.At, allowances)
			v.pass(bucket.Partition(p), "")
		}
	}
}

// Claim takes those of the partitions that have no owner.
type Claim struct {
	Process
	Partitions []bucket.Partition `json:"partitions"`
}

func (v *View) claim(c *Claim) Refusal {
	if member := v.Running(c.Process); member == nil || !member.Eligible() {
		return Stale
	}
	for _, p := range c.Partitions {
		if p < bucket.Partitions && v.Owners[p].Owner == "" {
			v.pass(p, c.ID)
		}
	}
	v.Opened = v.Opened || v.Owned("") == 0
	return ""
}

// Depart starts a drain or a removal. A removal may overtake a drain.
type Depart struct {
	ID  MemberID  `json:"id"`
	How Departure `json:"how"`
}

func (v *View) depart(d *Depart) Refusal {
	member := v.Member(d.ID)
	if member == nil {
		return NotFound
	}
	if !slices.ContainsFunc(v.Members, func(o Member) bool { return o.ID != d.ID && o.Eligible() }) {
		return Needed
	}
	if member.Departure != Removing {
		member.Departure = d.How
	}
	return ""
}

// Forget drops a member that owns nothing.
type Forget struct {
	ID MemberID `json:"id"`
	// Ban keeps its running process from joining again.
	Ban bool `json:"ban,omitempty"`
}

// maxBanned bounds the list. One that falls off it could only join again.
const maxBanned = 256

func (v *View) forget(f *Forget) Refusal {
	member := v.Member(f.ID)
	if member == nil || v.Owned(f.ID) > 0 {
		return Stale
	}
	if f.Ban {
		v.Banned = append(slices.Clip(v.Banned[max(0, len(v.Banned)-maxBanned+1):]), Ban{member.Process, member.Departure})
	}
	v.Members = slices.DeleteFunc(v.Members, func(o Member) bool { return o.ID == f.ID })
	return ""
}

// SetOverride sets a bucket's override, or with none deletes it.
type SetOverride struct {
	Limit    bucket.LimitID   `json:"limit"`
	Subject  [2]uint64        `json:"subject"`
	Override *bucket.Override `json:"override,omitempty"`
}

// OverrideOf returns the command that sets or deletes the override of key.
func OverrideOf(key bucket.Key, o *bucket.Override) *SetOverride {
	return &SetOverride{Limit: key.Limit, Subject: [2]uint64{key.Subject.Hi, key.Subject.Lo}, Override: o}
}

func (s *SetOverride) key() bucket.Key {
	return bucket.Key{Limit: s.Limit, Subject: bucket.Subject{Hi: s.Subject[0], Lo: s.Subject[1]}}
}

func (v *View) setOverride(s *SetOverride) Refusal {
	if !v.Decides(s.Limit) {
		return Elsewhere
	}
	if s.Override == nil && v.Override(s.key(), v.At) == nil {
		return NotFound
	}
	next := v.overrides.with(s.key(), s.Override, v.At, v.Index)
	if next.count > MaxOverrides {
		return Full
	}
	v.overrides = next
	return ""
}
