package override

import (
	"cmp"
	"slices"

	"github.com/varco-limiter/varco/bucket"
)

// Position is a place in the list of overrides, which is by limit and then by subject. It needs no
// override to be there, so a page goes on from it whatever has changed since. Zero is the start.
type Position struct {
	Limit   string
	Subject bucket.Subject
}

func (p Position) compare(other Position) int {
	return cmp.Or(cmp.Compare(p.Limit, other.Limit), cmp.Compare(p.Subject.Hi, other.Subject.Hi), cmp.Compare(p.Subject.Lo, other.Subject.Lo))
}

// Query asks for one page of the list.
type Query struct {
	// Of, if set, chooses the limits.
	Of    func(limit string) bool
	After Position
	// Size is the most that the page may have, or zero for all.
	Size int
}

// List returns the overrides in force, by limit and then subject.
func (s *Service) List() []Info {
	all, _ := s.Page(Query{})
	return all
}

// Page returns the overrides in force that come next after a position, and whether more follow.
func (s *Service) Page(q Query) (page []Info, more bool) {
	v, now, lead := s.Replica.View(), s.Replica.Time(), s.Replica.Lead()
	if v.Policies.Current == nil {
		return nil, false
	}
	names := map[bucket.LimitID]string{}
	for _, l := range v.Policies.Current.Limits {
		if q.Of == nil || q.Of(l.Name) {
			names[l.ID] = l.Name
		}
	}
	first := earliest{size: q.Size}
	for key, o := range v.Overrides() {
		name, wanted := names[key.Limit]
		at := Position{name, key.Subject}
		if wanted && at.compare(q.After) > 0 && o.At(now) != nil {
			first.offer(listed{at, o})
		}
	}
	first.trim()
	for _, each := range first.kept {
		page = append(page, Info{Limit: each.Limit, Subject: each.Subject, Override: *Postponed(each.override.At(now), -lead)})
	}
	return page, first.more
}

type listed struct {
	Position
	override *bucket.Override
}

// earliest keeps the first few of what it is offered in any order, so that a page costs one pass over
// the overrides and not a sort of them all.
type earliest struct {
	size int
	kept []listed
	// more says that some were dropped. Nothing after kept[size-1] is kept from then on.
	more bool
}

func (e *earliest) offer(l listed) {
	if e.more && l.compare(e.kept[e.size-1].Position) > 0 {
		return
	}
	e.kept = append(e.kept, l)
	if len(e.kept) == 2*e.size {
		e.trim()
	}
}

func (e *earliest) trim() {
	slices.SortFunc(e.kept, func(a, b listed) int { return a.compare(b.Position) })
	if e.size > 0 && len(e.kept) > e.size {
		e.kept, e.more = e.kept[:e.size], true
	}
}
