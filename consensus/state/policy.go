package state

import (
	"cmp"
	"fmt"
	"maps"
	"slices"

	"github.com/varco-limiter/varco/bucket"
	"github.com/varco-limiter/varco/bucket/policy"
)

// policyFeature is the policy in force and its history. A snapshot has the revisions, and
// loading puts them in force again one by one, so that each limit knows what it was before. From
// level 2 it also sums up each limit's changes from before the oldest of them.
var policyFeature = feature{
	saved: []string{"Policies"},
	local: []string{"Undone"},
	apply: func(m *Machine, v *View, c *Command) (Refusal, error) {
		switch {
		case c.Policy != nil:
			return m.setPolicy(v, c.Policy, c.Audit.actorName())
		case c.Adopt != nil:
			return m.adopt(v, c.Adopt)
		}
		return "", errNotMine
	},
	needs: func(c *Command) (Level, error) {
		switch {
		case c.Policy != nil:
			return revisionsNeed(c.Policy.revision())
		case c.Adopt != nil:
			return revisionsNeed(c.Adopt.Revisions...)
		}
		return Level1, nil
	},
	save: savePolicies,
	load: loadPolicies,
	afterRestore: func(v, before *View) {
		v.Policies.startAfter(before.Policies.Number)
		if before.Level() >= Level2 {
			v.noteUndone(before.Policies)
		}
	},
}

// KeptRevisions is how much history a region keeps of the main policy, and of each part.
const KeptRevisions = 32

// RevisionNumber counts the changes of policy in one region, those of its parts included, from 1.
type RevisionNumber uint64

// Policies is the policy in force and its history. It never changes.
type Policies struct {
	// Current has the limits of the main policy and of its parts. It is nil, and Number zero, before the first policy.
	Current *policy.Policy
	Number  RevisionNumber
	// History and Missed are those of the main policy's Lineage.
	History []Revision
	Missed  []Revision
	// Conflicts has the ways in which parts do not fit the main policy.
	Conflicts []policy.Conflict

	retired map[bucket.LimitID]retiredLimit
	// parts has the lineage of each part that has a revision.
	parts map[string]Lineage
	// declared has each part that a revision in History declares, with the last that does.
	declared map[string]RevisionNumber
	// ofParts has every limit that the lineage of a part knows.
	ofParts map[bucket.LimitID]partLimit
}

type partLimit struct {
	*bucket.Limit
	part string
}

// InForce returns a limit of the current policy, or nil.
func (p *Policies) InForce(id bucket.LimitID) *bucket.Limit {
	if p.Current == nil {
		return nil
	}
	return p.Current.Limit(id)
}

// Known returns a limit that is in force or may come back, or nil. Such a one is retired, or is a part's
// that the main policy keeps out.
func (p *Policies) Known(id bucket.LimitID) *bucket.Limit {
	if l := p.InForce(id); l != nil {
		return l
	}
	return cmp.Or(p.retired[id].Limit, p.ofParts[id].Limit)
}

// known returns the limits that are in force or may come back.
func (p *Policies) known() (all []*bucket.Limit) {
	for _, line := range p.lineages() {
		all = append(all, line.known()...)
	}
	return all
}

// PartOf returns the name of the part that a known limit belongs to, or nothing.
func (p *Policies) PartOf(id bucket.LimitID) string { return p.ofParts[id].part }

// Parts returns, in order, the names of the parts that the main policy declares, or that a rollback could declare again.
func (p *Policies) Parts() []string { return slices.Sorted(maps.Keys(p.declared)) }

// Lineage returns that of a part, or with no name that of the main policy. It is empty if there is no revision.
func (p *Policies) Lineage(part string) Lineage {
	if part != "" {
		line := p.parts[part]
		line.Part = part
		return line
	}
	line := Lineage{History: p.History, Missed: p.Missed, retired: p.retired}
	if p.Current != nil {
		line.Latest = p.Current.Main()
	}
	return line
}

// lineages returns the main policy's, and then in order those of the parts that have a revision.
func (p *Policies) lineages() []Lineage {
	all := []Lineage{p.Lineage("")}
	for _, name := range slices.Sorted(maps.Keys(p.parts)) {
		all = append(all, p.parts[name])
	}
	return all
}

// Stamp returns that of the main policy in force, or zero.
func (p *Policies) Stamp() Stamp { return p.Lineage("").Stamp() }

// All returns every revision of the main policy that is kept, the one in force last.
func (p *Policies) All() []Revision { return p.Lineage("").All() }

// every returns what All does, and then the same of each part.
func (p *Policies) every() (all []Revision) {
	for _, line := range p.lineages() {
		all = append(all, line.All()...)
	}
	return all
}

// allowances returns, for each limit, the larger of its allowance in force and the one in a Member's
// Ceiling.
func (p *Policies) allowances(ceiling map[bucket.LimitID]bucket.Units) map[bucket.LimitID]bucket.Units {
	all := map[bucket.LimitID]bucket.Units{}
	if p.Current != nil {
		for _, l := range p.Current.Limits {
			if allowance := l.BucketAllowance(); allowance > 0 {
				all[l.ID] = allowance
			}
		}
	}
	for id, allowance := range ceiling {
		all[id] = max(all[id], allowance)
	}
	return all
}

// with returns p with one lineage replaced. If that has another Latest, compose must follow.
func (p *Policies) with(line Lineage) *Policies {
	next := *p
	if line.Part == "" {
		next.History, next.Missed, next.retired = line.History, line.Missed, line.retired
	} else {
		line.summary = PartSummary{line.Stamp(), line.sumUp()}
		next.parts = editable(p.parts)
		next.parts[line.Part] = line
	}
	return &next
}

// then returns p with one more revision, which means meant. Compose must follow.
func (p *Policies) then(r Revision, meant *policy.Policy) *Policies {
	next := p.with(p.Lineage(r.Part).then(r, meant))
	next.Number = max(p.Number, r.Number)
	if r.Part != "" {
		return next
	}
	next.Current, next.declared, next.parts = meant, editable(p.declared), maps.Clone(p.parts)
	for _, d := range meant.Parts {
		next.declared[d.Name] = r.Number
	}
	for name, last := range next.declared {
		if last < next.History[0].Number {
			delete(next.declared, name)
			delete(next.parts, name)
		}
	}
	return next
}

// compose puts the main policy and the parts together, before p is published. The result depends on
// the latest revision of each, and not on the order in which they came. So regions that have the same
// revisions have the same limits.
func (p *Policies) compose() {
	var parts []*policy.Policy
	p.ofParts = map[bucket.LimitID]partLimit{}
	for _, line := range p.lineages()[1:] {
		parts = append(parts, line.Latest)
		for _, l := range line.known() {
			p.ofParts[l.ID] = partLimit{l, line.Part}
		}
	}
	p.Current, p.Conflicts = p.Current.With(parts...)
}

// ConflictsWith returns the conflicts that bar a new main policy, or a new revision of a declared part. A
// part must mend all of its own. The main policy may leave those that it did not make.
func (p *Policies) ConflictsWith(next *policy.Policy) []policy.Conflict {
	main, parts := next, []*policy.Policy(nil)
	if next.Part != "" {
		main, parts = p.Current, []*policy.Policy{next}
	} else {
		for _, line := range p.parts {
			parts = append(parts, line.Latest)
		}
	}
	_, conflicts := main.With(parts...)
	return slices.DeleteFunc(conflicts, func(c policy.Conflict) bool { return next.Part == "" && slices.Contains(p.Conflicts, c) })
}

// startAfter renumbers the history of a backup, before it is published, so that the latest number of each
// lineage is above n. Members notice a new policy only by a higher number, and so does a SetPolicy that is on its way.
func (p *Policies) startAfter(n RevisionNumber) {
	var raise RevisionNumber
	for _, line := range p.lineages() {
		raise = max(raise, max(n+1, line.number())-line.number())
	}
	p.Number += raise
	for _, line := range p.lineages() {
		line.renumber(raise)
	}
	for name := range p.declared {
		p.declared[name] += raise
	}
}

func savePolicies(head *snapshotHead) {
	head.OldChanges = map[bucket.LimitID]*bucket.OldChanges{}
	for _, line := range head.View.Policies.lineages() {
		head.Revisions, head.Missed = append(head.Revisions, line.History...), append(head.Missed, line.Missed...)
		if head.View.Level() >= Level2 {
			maps.Copy(head.OldChanges, line.oldChanges())
		}
	}
}

func loadPolicies(head *snapshotHead) error {
	p := &Policies{}
	for _, r := range head.Revisions {
		meant, err := r.Policy()
		if err != nil {
			return err
		}
		if !p.keeps(r.Part) {
			return fmt.Errorf("%w: no policy declares the part %s", ErrDamaged, r.Part)
		}
		p = p.then(r, meant)
	}
	for _, r := range head.Missed {
		line := p.Lineage(r.Part)
		if line.Latest == nil {
			return fmt.Errorf("%w: a revision was missed of a policy that has none", ErrDamaged)
		}
		p = p.with(line.missing(r))
	}
	if p.Current != nil {
		p.compose()
	}
	head.View.Policies = p
	for id, old := range head.OldChanges {
		if l := p.Known(id); l != nil && (old == nil || !l.Recall(old)) {
			return fmt.Errorf("%w: the old changes of limit %s", ErrDamaged, l.Name)
		}
	}
	return nil
}

// keeps reports whether p has a place for the revisions of a part, or with no name of the main policy.
func (p *Policies) keeps(part string) bool {
	_, declared := p.declared[part]
	return declared || part == ""
}
