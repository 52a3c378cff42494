package rollout

import (
	"strings"
	"time"

	"github.com/varco-limiter/varco/bucket"
	"github.com/varco-limiter/varco/consensus/state"
	"github.com/varco-limiter/varco/node/internal/problem"
)

// overrulingShown is how long the status tells of a policy file that replaced an operator's policy. That may
// have been meant, so it is no problem for ever.
const overrulingShown = time.Hour

// Problems says what is amiss with the policy in force.
func Problems(policies *state.Policies, now bucket.Instant) (all problem.List) {
	for _, c := range policies.Conflicts {
		if kind := "part " + c.Part; !all.Has(kind) {
			all.Add(kind, "%s, after changes in two regions at once: %s; apply the part or the main policy so that they fit", c.Text, c.Outcome)
		}
	}
	if r := policies.Lineage("").Last(); strings.HasPrefix(r.Note, overrulingNote) && now.Sub(r.At) < overrulingShown {
		all.Add("policy file", "the --policy file of %s changed, and replaced revision %d, which was applied since that file was last read: if the file is out of date, run 'varco policy rollback %[2]d'",
			r.By, r.Parent.Number)
	}
	return all
}
