// Package paging cuts lists of buckets into pages. A list is by limit and then by subject.
package paging

import (
	"cmp"
	"slices"

	"github.com/varco-limiter/varco/bucket"
)

// Position is a place in a list. It needs no item to be there, so a page goes on from it whatever has
// changed since. Zero is the start.
type Position struct {
	Limit   string
	Subject bucket.Subject
}

func (p Position) compare(other Position) int {
	return cmp.Or(cmp.Compare(p.Limit, other.Limit), cmp.Compare(p.Subject.Hi, other.Subject.Hi), cmp.Compare(p.Subject.Lo, other.Subject.Lo))
}

// Query asks for one page of a list.
type Query struct {
	// Of, if set, chooses the limits.
	Of    func(limit string) bool
	After Position
	// Size is the most that the page may have, or zero for all.
	Size int
}

// Item is one entry of a list.
type Item[T any] struct {
	Position
	Value T
}

// Page keeps the first few of what it is offered in any order, so that it costs one pass over the
// list and not a sort of it all.
type Page[T any] struct {
	Query Query
	kept  []Item[T]
	// more says that some were dropped. Nothing after kept[Size-1] is kept from then on.
	more bool
}

// Offer shows p one entry of the list.
func (p *Page[T]) Offer(at Position, value T) {
	if at.compare(p.Query.After) <= 0 || p.more && at.compare(p.kept[p.Query.Size-1].Position) > 0 {
		return
	}
	p.kept = append(p.kept, Item[T]{at, value})
	if len(p.kept) == 2*p.Query.Size {
		p.trim()
	}
}

// Items returns the page in order, and whether more follow it.
func (p *Page[T]) Items() (items []Item[T], more bool) {
	p.trim()
	return p.kept, p.more
}

func (p *Page[T]) trim() {
	slices.SortFunc(p.kept, func(a, b Item[T]) int { return a.compare(b.Position) })
	if size := p.Query.Size; size > 0 && len(p.kept) > size {
		p.kept, p.more = p.kept[:size], true
	}
}
