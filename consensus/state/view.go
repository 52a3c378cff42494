package state

import (
	"maps"
	"slices"
	"time"

	"github.com/varco-limiter/varco/bucket"
	"github.com/varco-limiter/varco/bucket/usage"
	"github.com/varco-limiter/varco/bucket/warning"
)

// Term is how long an owner may act after it sent a renewal.
const Term = 2 * time.Second

// EndAfter is how long a leader sees no renewal before it ends a term. The owner counts from
// before the leader saw anything, and the twentieth covers clocks that run 1% apart, so by then
// the owner has stopped.
const EndAfter = Term + Term/20

// Index is a position in the log.
type Index uint64

// View is everything but the buckets, as of one entry. A published View is never written to, so it is read
// without a lock: a command changes a draft, which then takes its place. The one exception is that the
// limits in Policies are shared between views, and are told of a new pace or level in place.
//
// Each field belongs to one feature: see feature.go.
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
	// Undone has, for each part, and under no name for the main policy, the highest Stamp.Number that a restore
	// has taken back. It is empty at level 1.
	Undone map[string]uint64 `json:"undone,omitempty"`

	// Homed says, for each limit with a home, which region decides it.
	Homed map[bucket.LimitID]*Keeping `json:"homed,omitempty"`
	// Regrouped is the last entry that changed Homed or the policy. Another region that has
	// merged the custodies as of that entry is not sent them again.
	Regrouped Index `json:"regrouped,omitempty"`
	// Rewritten is the last entry that changed records without noting them in the journals, as
	// a restore does. A region whose copies are older than that gets every record again.
	Rewritten Index `json:"rewritten,omitempty"`
	// WasHome has the limits that lost their home while it was this region.
	WasHome map[bucket.LimitID]bool `json:"was_home,omitempty"`
	// Turning has the partitions whose owners must flush, by releasing them, because this region has stopped
	// deciding some limit. Its records go to the next home only once none is left. Turned is the last entry
	// that changed Turning.
	Turning [bucket.Partitions]bool `json:"turning,omitzero"`
	Turned  Index                   `json:"turned,omitempty"`
	// Abroad has what each other region last said.
	Abroad map[bucket.Region]Abroad `json:"abroad,omitempty"`

	// Tuned has the limits that are adaptive, or were.
	Tuned map[bucket.LimitID]*Tuned `json:"tuned,omitempty"`

	// Tokens has the named tokens, and TokensChanged is the last entry that changed them.
	Tokens        Tokens `json:"tokens,omitzero"`
	TokensChanged Index  `json:"tokens_changed,omitempty"`

	// Notifying has the limits in force that have thresholds.
	Notifying map[bucket.LimitID]Thresholds `json:"notifying,omitempty"`
	// Warnings has those that have fired. Couriers has the channels that each member can deliver them
	// to, and Channels how each of those stands.
	Warnings Warnings                         `json:"warnings,omitzero"`
	Couriers map[MemberID][]warning.Channel   `json:"couriers,omitempty"`
	Channels map[warning.Channel]ChannelState `json:"channels,omitempty"`

	// Meters has the limits that have usage, or whose usage is still kept.
	Meters usage.Meters `json:"meters,omitempty"`

	Policies  *Policies `json:"-"`
	overrides *overrides
}

// draft returns a copy of v for a command to change and publish. Its maps are still v's: see editable.
func (v *View) draft(index Index, at bucket.Instant) *View {
	next := *v
	next.Index, next.At, next.Members = index, at, slices.Clone(v.Members)
	return &next
}

// editable returns a copy of one of a view's maps, which is not nil, for a draft to change.
func editable[K comparable, V any](m map[K]V) map[K]V {
	own := make(map[K]V, len(m)+1)
	maps.Copy(own, m)
	return own
}
