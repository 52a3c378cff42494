package display

import (
	"cmp"
	"fmt"
	"maps"
	"slices"
	"strings"

	"github.com/varco-limiter/varco/api/varcov1"
	"github.com/varco-limiter/varco/bucket"
	"github.com/varco-limiter/varco/node"
)

// Bearable completes a sentence that starts with "The region can lose".
func Bearable(losses int) string {
	switch {
	case losses > 0:
		return Plural(losses, "more node")
	case losses == 0:
		return "no more nodes"
	}
	return fmt.Sprintf("nothing: %s must come back", Plural(-losses, "voter"))
}

// Versions says which version the members run, and during an upgrade who runs which.
func Versions(members []*varcov1.Member) string {
	running := map[string][]string{}
	for _, m := range members {
		if m.Version != "" {
			running[m.Version] = append(running[m.Version], m.Name)
		}
	}
	versions := slices.Sorted(maps.Keys(running))
	for i := 0; i < len(versions) && len(versions) > 1; i++ {
		versions[i] += " on " + strings.Join(running[versions[i]], ", ")
	}
	return strings.Join(versions, "; ")
}

// Level says how far an upgrade has come. A node of the first release reports no level.
func Level(u *varcov1.Upgrade) string {
	switch {
	case u == nil:
		return "1, the only one that this node's version knows"
	case u.Level < u.Newest:
		return fmt.Sprintf("%d, not yet %d", u.Level, u.Newest)
	case u.Shared < u.Level:
		return fmt.Sprintf("%d here, %d across regions", u.Level, u.Shared)
	}
	return fmt.Sprint(u.Level)
}

// Behind says why a feature level waits for a member or a region.
func Behind(b *varcov1.Behind) string {
	return node.Behind{Name: b.Name, Region: bucket.Region(b.Region), Reason: b.Reason}.String()
}

// Role is a member's part in its region's log.
func Role(m *varcov1.Member) string {
	switch {
	case m.Leader:
		return "leader"
	case m.Voter:
		return "voter"
	}
	return "non-voter"
}

// Lane says what a lane of the audit trail keeps.
func Lane(name string) string { return cmp.Or(laneContents[name], name) }

var laneContents = map[string]string{
	"region":  "changes to the main policy, tokens, nodes and snapshots",
	"limits":  "overrides, grants, resets and freezes",
	"refunds": "refunds",
	"parts":   "changes to parts of the policy",
}
