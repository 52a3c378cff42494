package state

import (
	"fmt"
	"hash/fnv"
	"maps"
	"slices"

	"github.com/varco-limiter/varco/bucket"
)

// Regions agree on each part of the policy by itself. Naming every revision of every part would make
// queries large, so a digest sums each part up, and a query names the revisions of those that differ.

// PartSummary is what a region has of a part.
type PartSummary struct {
	// Stamp is that of its last revision, and Kept a hash of all that it keeps.
	Stamp Stamp  `json:"stamp"`
	Kept  uint64 `json:"kept"`
}

// Holding is the revisions that a region has of one lineage, and the oldest that it would keep.
type Holding struct {
	Revisions []Stamp `json:"revisions,omitempty"`
	Floor     Stamp   `json:"floor,omitzero"`
}

func (l Lineage) holding() Holding {
	h := Holding{Floor: l.floor()}
	for _, r := range l.All() {
		h.Revisions = append(h.Revisions, r.Stamp)
	}
	return h
}

// sumUp returns a hash of l's stamps.
func (l Lineage) sumUp() uint64 {
	sum := fnv.New64a()
	for _, s := range l.holding().Revisions {
		fmt.Fprintln(sum, s.Number, int64(s.At), s.Region)
	}
	return sum.Sum64()
}

// summariesFor returns nil for a region that could not read them.
func (v *View) summariesFor(q *Query) map[string]PartSummary {
	if min(q.Level, v.Level()) < Level2 {
		return nil
	}
	summaries := map[string]PartSummary{}
	for name, line := range v.Policies.parts {
		summaries[name] = line.summary
	}
	return summaries
}

// partsToAsk returns what this region has of the parts that another has otherwise. It waits until
// the two have one main policy, which says whose revisions count.
func (v *View) partsToAsk(of bucket.Region) map[string]Holding {
	a, asked := v.Abroad[of], map[string]Holding{}
	for name, theirs := range a.Parts {
		if a.Policy == v.Policies.Stamp() && v.Policies.keeps(name) && theirs != v.Policies.parts[name].summary {
			asked[name] = v.Policies.Lineage(name).holding()
		}
	}
	return asked
}

// Lacking returns the oldest revisions that q does not have, of the main policy or else of the parts
// that it asks about. It stops at about a policy's greatest size, and at as many as one lineage keeps.
func (v *View) Lacking(q *Query) (lacking []Revision) {
	size := 0
	add := func(line Lineage, has Holding) {
		for _, r := range line.All() {
			if r.Stamp.Compare(has.Floor) <= 0 || slices.Contains(has.Revisions, r.Stamp) {
				continue
			}
			size += len(r.Source) + len(r.Compiled)
			if lacking != nil && size > 4*digestBytes || r.Part != "" && len(lacking) == KeptRevisions {
				return
			}
			lacking = append(lacking, r)
		}
	}
	add(v.Policies.Lineage(""), Holding{q.Revisions, q.Floor})
	if lacking != nil {
		return lacking
	}
	for _, name := range slices.Sorted(maps.Keys(q.Parts)) {
		add(v.Policies.Lineage(name), q.Parts[name])
	}
	return lacking
}

// Stamp returns that of the last revision that a region has of a part, or with no name of the main policy.
func (a Abroad) Stamp(part string) Stamp {
	if part == "" {
		return a.Policy
	}
	return a.Parts[part].Stamp
}

// Agrees reports whether another region has the same last revision of a part, or with no name of the main policy.
func (p *Policies) Agrees(a Abroad, part string) bool {
	return a.Stamp(part) == p.Lineage(part).Stamp()
}

// SameAs reports whether another region has the same policy in force, with every part.
func (p *Policies) SameAs(a Abroad) bool {
	differs := func(part string) bool { return p.Current.Declares(part) != nil && !p.Agrees(a, part) }
	return p.Agrees(a, "") && !slices.ContainsFunc(p.Parts(), differs)
}

// mergeAgreed takes what a digest says of custodies, for the limits of which the sender has the same
// revision. Under another, a custody may be one that has ended here, or begun again. It reports whether
// that was so for every limit.
func (m *Machine) mergeAgreed(v *View, a Abroad, d *Digest) (all bool) {
	p := v.Policies
	if !p.Agrees(a, "") {
		return false
	}
	disputed := func(id bucket.LimitID) bool { return !p.Agrees(a, p.PartOf(id)) }
	custodies := maps.Clone(d.Custody)
	maps.DeleteFunc(custodies, func(id bucket.LimitID, _ Custody) bool { return disputed(id) })
	m.mergeCustodies(v, d.Region, custodies)
	v.handOver(d.Region, slices.DeleteFunc(slices.Clone(d.Copied), disputed))
	return !slices.ContainsFunc(p.Parts(), func(part string) bool { return !p.Agrees(a, part) })
}
