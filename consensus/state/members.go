package state

import (
	"cmp"
	"maps"
	"slices"

	"github.com/varco-limiter/varco/bucket"
)

// membersFeature is who belongs to the region, and whose term is running.
var membersFeature = feature{
	local: []string{"Members", "Banned"},
	apply: func(m *Machine, v *View, c *Command) (Refusal, error) {
		switch {
		case c.Renew != nil:
			return m.renew(v, c.Renew), nil
		case c.End != nil:
			return m.end(v, c.End), nil
		case c.Depart != nil:
			return v.depart(c.Depart), nil
		case c.Forget != nil:
			return v.forget(c.Forget), nil
		}
		return "", errNotMine
	},
	afterCommand: func(m *Machine, v, _ *View) {
		maps.DeleteFunc(m.committed, func(id MemberID, _ Sequence) bool { return v.Member(id) == nil })
	},
}

// MaxMembers is the size of the largest region.
const MaxMembers = 64

// MemberID is random, and lives in a data directory: a node whose disk was wiped
// is a new member.
type MemberID string

// Incarnation counts the starts of a member's process.
type Incarnation uint64

// Sequence numbers the messages of one kind from one incarnation.
type Sequence uint64

// Process is one incarnation of one member.
type Process struct {
	ID          MemberID    `json:"id"`
	Incarnation Incarnation `json:"incarnation"`
}

// Intent is what a member says that it wants, in each renewal.
type Intent string

// The intents. Only a serving member is given partitions.
const (
	Serving  Intent = "serving"
	Stopping Intent = "stopping"
	Aside    Intent = "aside" // its clock is off
)

// Departure is what an operator asked of a member.
type Departure string

// The departures.
const (
	Staying  Departure = ""
	Draining Departure = "draining"
	Removing Departure = "removing" // its renewals are refused
)

// Contact is a member's name and where it listens.
type Contact struct {
	Name       string `json:"name"`
	PeerAddr   string `json:"peer_addr"`
	GossipAddr string `json:"gossip_addr"`
}

// Member is one node of the region.
type Member struct {
	Process
	Contact
	Intent    Intent    `json:"intent"`
	Departure Departure `json:"departure,omitempty"`
	// Live says that its term has not been ended. The term may have lapsed.
	Live bool `json:"live"`
	// TermsEnded counts the times that its term was ended. Each renewal must repeat the number, so one that
	// was sent before the end and arrives after it is refused.
	TermsEnded uint64 `json:"terms_ended"`
	// The last renewal and report that were accepted from this incarnation.
	Renewal  Sequence `json:"renewal"`
	Reported Sequence `json:"reported"`
	// Ceiling has each limit's largest allowance among the earlier policies that the member may still be
	// using. If a policy lowers an allowance from 25 to 5, the member can have 25 units unlogged until a
	// renewal says that it has flushed (Renew.Flushed). If it is lost before that, it is charged 25.
	Ceiling map[bucket.LimitID]bucket.Units `json:"ceiling,omitempty"`
	// Losses is how often it was lost while it owned partitions.
	Losses uint64 `json:"losses,omitempty"`
}

// Eligible reports whether m may be given partitions.
func (m *Member) Eligible() bool { return m.Live && m.Intent == Serving && m.Departure == Staying }

// Ban is a process that has left the region, and may not renew. How is Staying for one that a new node of
// its name replaced. This has nothing to do with subjects.
type Ban struct {
	Process
	How Departure `json:"how,omitempty"`
}

// Member returns the member with an ID, or nil.
func (v *View) Member(id MemberID) *Member {
	for i := range v.Members {
		if v.Members[i].ID == id {
			return &v.Members[i]
		}
	}
	return nil
}

// Named returns the member with a name, or nil.
func (v *View) Named(name string) *Member {
	for i := range v.Members {
		if v.Members[i].Name == name {
			return &v.Members[i]
		}
	}
	return nil
}

// Running returns p's member if p is its current incarnation, or nil.
func (v *View) Running(p Process) *Member {
	if m := v.Member(p.ID); m != nil && m.Incarnation == p.Incarnation {
		return m
	}
	return nil
}

// IsBanned reports whether p may no longer take part.
func (v *View) IsBanned(p Process) bool {
	return slices.ContainsFunc(v.Banned, func(b Ban) bool { return b.ID == p.ID && b.Incarnation >= p.Incarnation })
}

// Drained reports whether p is being drained, or has left that way.
func (v *View) Drained(p Process) bool {
	m := v.Running(p)
	return m != nil && m.Departure == Draining || slices.Contains(v.Banned, Ban{Process: p, How: Draining})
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
	// Flushed is a revision whose allowances none of the sender's buckets exceeds in unlogged units. If that
	// is the policy in force, the member's Ceiling is cleared.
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
	member = v.Member(r.ID)
	if member == nil {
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
