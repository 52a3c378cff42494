package state

import (
	"slices"
	"time"

	"github.com/varco-limiter/varco/bucket"
)

// Term is how long an owner may act after it sent a renewal.
const Term = 2 * time.Second

// EndAfter is how long a leader sees no renewal before it ends a term. The owner counts from
// before the leader saw anything, and the twentieth covers clocks that run 1% apart, so by then
// the owner has stopped.
const EndAfter = Term + Term/20

// MaxMembers is the size of the largest region.
const MaxMembers = 64

// MemberID is random, and lives in a data directory: a node whose disk was wiped
// is a new member.
type MemberID string

// Incarnation counts the starts of a member's process.
type Incarnation uint64

// Epoch counts the changes of a partition's owner.
type Epoch uint64

// Index is a position in the log.
type Index uint64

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
	// TermsEnded is named in each renewal, so that a late one revives nothing.
	TermsEnded uint64 `json:"terms_ended"`
	// The last renewal and report that were accepted from this incarnation.
	Renewal  Sequence `json:"renewal"`
	Reported Sequence `json:"reported"`
	// Ceiling has the allowances of the revisions that were in force since the
	// member last acknowledged one.
	Ceiling map[bucket.LimitID]bucket.Units `json:"ceiling,omitempty"`
	// Losses is how often it was lost while it owned partitions.
	Losses uint64 `json:"losses,omitempty"`
}

// Eligible reports whether m may be given partitions.
func (m *Member) Eligible() bool { return m.Live && m.Intent == Serving && m.Departure == Staying }

// Ban is a process that has left the region. How is Staying for one that was replaced.
type Ban struct {
	Process
	How Departure `json:"how,omitempty"`
}

// Ownership is who owns a partition. Owner is empty for nobody.
type Ownership struct {
	Owner MemberID `json:"owner,omitempty"`
	Epoch Epoch    `json:"epoch"`
}

// Founding is a region's identity.
type Founding struct {
	Region bucket.Region `json:"region"`
	// Cluster tells this region from another of the same name.
	Cluster string `json:"cluster"`
	// Key signs reservations.
	Key []byte `json:"key"`
}

// View is everything but the buckets, as of one entry. It never changes.
type View struct {
	Founding
	// Index is that entry, and At its stamp.
	Index Index          `json:"index"`
	At    bucket.Instant `json:"at"`
	// Raised is the feature level, or zero at level 1, whose format has no such field.
	Raised Level `json:"level,omitempty"`
	// Members are in order of name.
	Members []Member `json:"members"`
	// Banned has the processes that were drained, removed or replaced. Starting
	// one again makes a later incarnation, which may join.
	Banned []Ban                        `json:"banned,omitempty"`
	Owners [bucket.Partitions]Ownership `json:"owners"`
	// Opened says that every partition has had an owner at once.
	Opened bool `json:"opened"`
	// Restored is the entry of the last [Restore], if any.
	Restored Index `json:"restored,omitempty"`

	// Homed has the limits with a home. Regrouped is the last entry that changed it, or the
	// policy, and Rewritten the last after which other regions need all of its records again.
	Homed     map[bucket.LimitID]*Keeping `json:"homed,omitempty"`
	Regrouped Index                       `json:"regrouped,omitempty"`
	Rewritten Index                       `json:"rewritten,omitempty"`
	// WasHome has the limits that lost their home while it was this region.
	WasHome map[bucket.LimitID]bool `json:"was_home,omitempty"`
	// Turning has the partitions whose owners must release them, and Turned the last entry
	// that changed it.
	Turning [bucket.Partitions]bool  `json:"turning,omitzero"`
	Turned  Index                    `json:"turned,omitempty"`
	Abroad  map[bucket.Region]Abroad `json:"abroad,omitempty"`

	// Tuned has the limits that are adaptive, or were.
	Tuned map[bucket.LimitID]*Tuned `json:"tuned,omitempty"`

	Policies  *Policies `json:"-"`
	overrides *overrides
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

// Owned returns how many partitions a member owns; with no ID, how many have no
// owner.
func (v *View) Owned(id MemberID) (n int) {
	for i := range v.Owners {
		if v.Owners[i].Owner == id {
			n++
		}
	}
	return n
}

// draft returns a copy of v to change and publish.
func (v *View) draft(index Index, at bucket.Instant) *View {
	next := *v
	next.Index, next.At, next.Members = index, at, slices.Clone(v.Members)
	return &next
}
