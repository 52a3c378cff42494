package regions

import (
	"fmt"
	"log/slog"
	"maps"
	"slices"

	"github.com/varco-limiter/varco/bucket"
	"github.com/varco-limiter/varco/consensus/state"
)

// siftParts is sift for the revisions of parts, which come only from a region with the same main policy.
//
// A revision must come through a listed region. It must also be of this cluster, or listing a region
// would let a part that it had applied by itself replace the cluster's. It is if it follows a revision that
// is known here, or was applied under a main policy that is. Otherwise it may only be older than what this
// region remembers. Then it is taken if it replaces nothing, or on the word of the region through which the main
// policy was applied.
func siftParts(v *state.View, sender bucket.Region, revisions []state.Revision) (taken, declined []state.Revision) {
	inForce, main := listInForce(v), v.Policies.Lineage("")
	for _, r := range revisions {
		line := v.Policies.Lineage(r.Part)
		follows := line.Has(r.Parent) || slices.ContainsFunc(taken, func(t state.Revision) bool { return t.Part == r.Part && t.Stamp == r.Parent })
		listed := inForce.names(sender) || inForce.names(r.Stamp.Region)
		related := follows || main.Has(r.Under) || line.Latest == nil || sender == main.Stamp().Region
		if listed && related {
			taken = append(taken, r)
		} else {
			declined = append(declined, r)
		}
	}
	return taken, declined
}

// reissuePart is reissue for the first part that needs it. Only the region through which the main policy was applied does it,
// since the others take its word.
func reissuePart(v *state.View, region bucket.Region, declined []state.Revision) (again state.Revision, due bool) {
	main := v.Policies.Stamp()
	if main.Region != v.Region || !listInForce(v).names(region) {
		return again, false
	}
	for _, theirs := range declined {
		ours := v.Policies.Lineage(theirs.Part).Last()
		if theirs.Part == "" || theirs.Stamp != v.Abroad[region].Stamp(theirs.Part) || theirs.Stamp.Compare(ours.Stamp) <= 0 {
			continue
		}
		ours.Note, ours.Gone = fmt.Sprintf("revision %d again, for region %s to take", ours.Stamp.Number, region), nil
		ours.Stamp, ours.Parent, ours.Under = state.Stamp{Number: theirs.Stamp.Number + 1, At: v.At, Region: v.Region}, ours.Stamp, main
		return ours, true
	}
	return again, false
}

// partAttr names a part in a log, and adds nothing for the main policy.
func partAttr(part string) slog.Attr {
	if part == "" {
		return slog.Attr{}
	}
	return slog.String("part", part)
}

// partsIfChanged leaves out of an Import the parts that the log has already.
func partsIfChanged(d *state.Digest, known state.Abroad) map[string]state.PartSummary {
	if d.Cluster == known.Cluster && maps.Equal(d.Parts, known.Parts) {
		return nil
	}
	return d.Parts
}

// partDispute says why another region has a part otherwise, if it has had the time to take this region's
// revision, and this region to take its.
func partDispute(v *state.View, region bucket.Region, part string) string {
	a, ours := v.Abroad[region], v.Policies.Lineage(part).Last()
	theirs := a.Stamp(part)
	switch order := theirs.Compare(ours.Stamp); {
	case order > 0 && !listInForce(v).admits(region):
		return fmt.Sprintf("revision %d of part %s in region %s is refused, because only the policy's regions (%s) can change it", theirs.Number, part, region, listInForce(v))
	case order < 0 && a.Follows[v.Region].Sub(max(ours.At, latest(v).At)) > state.Term:
		return fmt.Sprintf("region %s does not have revision %d of part %s: if that lasts, apply the part again", region, ours.Stamp.Number, part)
	}
	return ""
}
