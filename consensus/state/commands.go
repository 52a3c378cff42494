package state

import (
	"github.com/varco-limiter/varco/bucket"
)

// Command is a change to a View: exactly one field is set. Records and reports,
// which are many and leave the View alone, are a [Commit] and a [Report].
type Command struct {
	// Audit is no command of its own: it goes beside one, and is kept if that is accepted.
	Audit *AuditEntry `json:"audit,omitempty"`

	Found    *Founding    `json:"found,omitempty"`
	Renew    *Renew       `json:"renew,omitempty"`
	End      *End         `json:"end,omitempty"`
	Claim    *Claim       `json:"claim,omitempty"`
	Depart   *Depart      `json:"depart,omitempty"`
	Forget   *Forget      `json:"forget,omitempty"`
	Policy   *SetPolicy   `json:"policy,omitempty"`
	Override *SetOverride `json:"override,omitempty"`
	Sync     *SyncPiece   `json:"sync,omitempty"`
	Adopt    *Adopt       `json:"adopt,omitempty"`
	Import   *Import      `json:"import,omitempty"`
	Retire   *Retire      `json:"retire,omitempty"`
	Tune     *Tune        `json:"tune,omitempty"`
	Upload   *Upload      `json:"upload,omitempty"`
	Restore  *Restore     `json:"restore,omitempty"`
	Raise    *Raise       `json:"raise,omitempty"`

	Tokens *ChangeTokens `json:"tokens,omitempty"`
	Warn   *Warn         `json:"warn,omitempty"`
}

// Refusal is why a command changed nothing; empty if it was accepted.
type Refusal string

// The refusals.
const (
	Stale      Refusal = "stale"      // late, repeated, or from an old incarnation
	Behind     Refusal = "behind"     // the sender's replica is not keeping up
	Banned     Refusal = "banned"     // the sender has left the region
	NameTaken  Refusal = "name"       // a live member has the sender's name, or a token the new one's
	Full       Refusal = "full"       // past MaxMembers, MaxOverrides, MaxRegions or MaxTokens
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
