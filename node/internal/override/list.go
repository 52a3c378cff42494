package override

import (
	"github.com/varco-limiter/varco/bucket"
	"github.com/varco-limiter/varco/node/internal/paging"
)

type (
	// Position is a place in the list of overrides.
	Position = paging.Position
	// Query asks for one page of it.
	Query = paging.Query
)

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
	first := paging.Page[*bucket.Override]{Query: q}
	for key, o := range v.Overrides() {
		if name, wanted := names[key.Limit]; wanted && o.At(now) != nil {
			first.Offer(Position{Limit: name, Subject: key.Subject}, o)
		}
	}
	items, more := first.Items()
	for _, each := range items {
		page = append(page, Info{Limit: each.Limit, Subject: each.Subject, Override: *Postponed(each.Value.At(now), -lead)})
	}
	return page, more
}
