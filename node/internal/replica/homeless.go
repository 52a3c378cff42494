package replica

import (
	"fmt"

	"github.com/varco-limiter/varco/bucket"
)

// OnlyHere ends a message that something was not found under a limit. It is empty unless another region
// may have that thing.
func (r *Replica) OnlyHere(l *bucket.Limit) string {
	if l.Home != "" || len(r.View().Abroad) == 0 {
		return ""
	}
	return fmt.Sprintf(" in the region %s; the limit has no home, so each region has its own: ask a node of the one where it was made", r.Region)
}
