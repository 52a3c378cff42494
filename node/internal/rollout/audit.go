package rollout

import (
	"fmt"

	"github.com/varco-limiter/varco/bucket/policy"
	"github.com/varco-limiter/varco/consensus/state"
)

// The ways in which a policy comes into force.
const (
	actionApply    state.Action = "policy apply"
	actionRollback state.Action = "policy rollback"
)

// fileActor applies a node's policy file.
var fileActor = state.Actor{Name: "(policy file)"}

// maxDescribed is how many differences an entry describes. Of the rest it names only the limits.
const maxDescribed = 200

// auditEntry describes a command that replaces the last revision of a lineage. The log accepts that
// command only over that revision, so the changes are the true ones.
func auditEntry(action state.Action, v *state.View, changes []policy.Change, set *state.SetPolicy) state.AuditEntry {
	number := v.Policies.Lineage(set.Part).Stamp().Number
	entry := state.AuditEntry{Action: action, Target: set.Part, After: fmt.Sprintf("revision %d", v.NextRevision(set.Part)), Note: set.Note}
	if number > 0 {
		entry.Before = fmt.Sprintf("revision %d", number)
	}
	for _, region := range set.Gone {
		entry.Details = append(entry.Details, state.AuditDetail{Text: fmt.Sprintf("forced, without the region %s", region)})
	}
	named := map[string]bool{}
	for i, change := range changes {
		switch {
		case i < maxDescribed:
			entry.Details = append(entry.Details, state.AuditDetail{Limit: change.Limit, Text: policy.Outline([]policy.Change{change})})
		case !named[change.Limit]:
			entry.Details = append(entry.Details, state.AuditDetail{Limit: change.Limit})
		}
		named[change.Limit] = true
	}
	return entry
}
