package regions

import (
	"cmp"
	"fmt"
	"slices"
	"strings"

	"github.com/varco-limiter/varco/bucket"
	"github.com/varco-limiter/varco/consensus/state"
)

// A list is a policy's regions: those through which it may be changed. An empty one is open to all.
//
// The leader judges by it before it proposes anything, and replicas do not. So the rule needs no
// feature level.
type list []bucket.Region

func listInForce(v *state.View) list {
	if v.Policies.Current == nil {
		return nil
	}
	return v.Policies.Current.Regions
}

// listOf returns a revision's list. One that this version cannot read counts as open, which
// leaves it to the log to refuse the revision and say why.
func listOf(r *state.Revision) list {
	parsed, err := r.Policy()
	if err != nil {
		return nil
	}
	return parsed.Regions
}

func (l list) names(region bucket.Region) bool  { return slices.Contains(l, region) }
func (l list) admits(region bucket.Region) bool { return len(l) == 0 || l.names(region) }

func (l list) String() string {
	var names []string
	for _, region := range l {
		names = append(names, string(region))
	}
	return strings.Join(names, ", ")
}

// sift splits revisions that another region has, oldest first, into those that may be adopted
// and those that may not.
//
// A revision must have been applied through a region that is listed, by the policy in force or by
// one that is adopted on the way. It must also be of this cluster: it follows a revision that is
// known here, or lists both regions. Otherwise listing a region would let whatever it had
// applied by itself replace the policy. A region that is new to the cluster cannot tell that,
// and takes the word of those that its policy lists.
func sift(v *state.View, sender bucket.Region, revisions []state.Revision) (taken, declined []state.Revision) {
	inForce := listInForce(v)
	if len(inForce) == 0 || len(revisions) == 0 {
		return revisions, nil
	}
	if revisions[0].Part != "" { // A reply has those of the main policy, or those of parts.
		return siftParts(v, sender, revisions)
	}
	winner, winners := v.Policies.Stamp(), inForce
	newcomer := winner.Number == 1 || !inForce.names(v.Region)
	known := v.Policies.All()
	for _, r := range revisions {
		// A first revision has no origin if it came before its region's founding was in the log.
		origin, own := cmp.Or(r.Stamp.Region, sender), listOf(&r)
		listed := inForce.names(origin) || winners.admits(origin)
		related := has(known, r.Parent) || own.names(origin) && own.names(v.Region)
		if !listed || !related && !newcomer {
			declined = append(declined, r)
			continue
		}
		taken, known = append(taken, r), append(known, r)
		if r.Stamp.Compare(winner) > 0 {
			winner, winners = r.Stamp, own
		}
	}
	return taken, declined
}

func has(revisions []state.Revision, stamp state.Stamp) bool {
	return slices.ContainsFunc(revisions, func(r state.Revision) bool { return r.Stamp == stamp })
}

// reissue returns the policy in force as a new revision that wins over another region's, and
// whether that is called for. A region never gives its revision up for one that loses to it, so
// without this the two would differ for ever.
//
// It is for a region that is listed, or is being added with a first revision of its own. One
// that is neither has most likely joined by mistake, and keeps its policy.
func reissue(v *state.View, region bucket.Region, theirs state.Stamp, declined []state.Revision) (again state.Revision, due bool) {
	inForce, ours := listInForce(v), v.Policies.Stamp()
	declined = slices.DeleteFunc(slices.Clone(declined), func(r state.Revision) bool { return r.Part != "" })
	i := slices.IndexFunc(declined, func(r state.Revision) bool { return r.Stamp == theirs })
	if i < 0 || theirs.Compare(ours) <= 0 || !inForce.names(v.Region) || !inForce.names(region) && theirs.Number > 1 {
		return again, false
	}
	// After more revisions than a region keeps, it may be this one that is out of date.
	oldest, own := declined[0].Parent, listOf(&declined[i])
	missedTooMany := oldest.Number > 0 && !has(v.Policies.All(), oldest) && own.names(v.Region)
	if missedTooMany || !own.admits(v.Region) {
		return again, false
	}
	again = *latest(v)
	again.Stamp, again.Parent = state.Stamp{Number: theirs.Number + 1, At: v.At, Region: v.Region}, ours
	again.Note, again.Gone = fmt.Sprintf("revision %d again, for region %s to take", ours.Number, region), nil
	return again, true
}

// MayApply refuses to change the policy through a region that it does not list, since those
// that it lists would not follow. If none of those was ever heard from, the list is more likely
// misspelt. Force is for when they are gone for good.
func MayApply(v *state.View, now bucket.Instant, force bool) error {
	inForce := listInForce(v)
	if inForce.admits(v.Region) {
		return nil
	}
	for _, region := range inForce {
		a, heard := v.Abroad[region]
		if heard && (!force || now.Sub(a.Heard) <= state.Term) {
			return bucket.Invalid("policy", "can be changed only through its regions (%s), and this is %s: apply it there, or with --force once all of those are gone for good",
				inForce, v.Region)
		}
	}
	return nil
}

// Dispute says why another region's policy stays apart from this one's, or nothing if it does not.
func Dispute(v *state.View, region bucket.Region) string {
	a, inForce, ours := v.Abroad[region], listInForce(v), v.Policies.Stamp()
	switch order := a.Policy.Compare(ours); {
	case order == 0 && v.Policies.Current != nil:
		for _, part := range v.Policies.Current.Parts {
			if dispute := partDispute(v, region, part.Name); dispute != "" {
				return dispute
			}
		}
	case order > 0 && len(inForce) > 0:
		return fmt.Sprintf("revision %d of region %s is refused, because only the policy's regions (%s) can change it: if %[2]s joined by mistake, give it a secret of its own; otherwise list it in the policies of both",
			a.Policy.Number, region, inForce)
	// A region judges the revisions that come with a digest before it takes the digest.
	case order < 0 && a.Follows[v.Region].Sub(latest(v).At) > state.Term:
		return fmt.Sprintf("region %s does not take revision %d, and keeps its own revision %d: its status says why", region, ours.Number, a.Policy.Number)
	}
	return ""
}
