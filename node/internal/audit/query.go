package audit

import (
	"cmp"
	"slices"
	"strings"

	"github.com/varco-limiter/varco/bucket"
	"github.com/varco-limiter/varco/bucket/rights"
	"github.com/varco-limiter/varco/consensus/state"
)

const (
	// MaxPage is the most entries in a page.
	MaxPage = 1000
	// maxPageBytes ends a region's page early, so that even escaped it fits in a frame.
	maxPageBytes = 512 << 10
)

// Query chooses entries. A field that is zero chooses all.
type Query struct {
	// Since is the earliest time, and Until the first that is too late.
	Since bucket.Instant `json:"since,omitempty"`
	Until bucket.Instant `json:"until,omitempty"`
	// Before is the position that the page is to follow.
	Before state.AuditPosition `json:"before,omitzero"`
	// By is an actor's name, in any case, and with or without its brackets.
	By string `json:"by,omitempty"`
	// Action is a whole action or one of its words, in any case.
	Action string `json:"action,omitempty"`
	// Limit is a name, or a pattern as in a Scope.
	Limit string `json:"limit,omitempty"`
	// Subjects has hashes, of which an entry must be about one: see [state.AuditEntry.About].
	Subjects []string `json:"subjects,omitempty"`
	// Scope has the limits that the reader may know of.
	Scope rights.Scope `json:"scope,omitempty"`
	// Size is the most entries to return, up to MaxPage.
	Size int `json:"size,omitempty"`
}

func (q *Query) size() int {
	if q.Size < 1 {
		return MaxPage
	}
	return min(q.Size, MaxPage)
}

// excerpt is one region's answer to a query.
type excerpt struct {
	// Entries are newest first, and More says that the query chooses older ones too.
	Entries []*state.AuditEntry `json:"entries"`
	More    bool                `json:"more,omitempty"`
	Gaps    []Gap               `json:"gaps,omitempty"`
}

// search answers q from a region's trail.
func (q *Query) search(region bucket.Region, trail state.Trail) (found excerpt) {
	for lane, kept := range trail {
		if kept.DroppedUntil != 0 && kept.DroppedUntil >= q.Since {
			found.Gaps = append(found.Gaps, Gap{Region: region, Lane: state.Lane(lane), Until: kept.DroppedUntil})
		}
	}
	before, bytes := state.AuditPosition{At: cmp.Or(q.Until, bucket.Never)}, 0
	if q.Before != (state.AuditPosition{}) && q.Before.Compare(before) < 0 {
		before = q.Before
	}
	for e := range trail.Before(before) {
		if e.At < q.Since {
			break
		}
		e = within(q.Scope, e)
		if e != nil && len(q.Subjects) > 0 {
			e = e.About(q.Subjects)
		}
		if e == nil || !q.chooses(e) {
			continue
		}
		bytes += e.Bytes()
		if len(found.Entries) == q.size() || bytes > maxPageBytes && len(found.Entries) > 0 {
			found.More = true
			break
		}
		found.Entries = append(found.Entries, e)
	}
	return found
}

func (q *Query) chooses(e *state.AuditEntry) bool {
	aboutLimit := func(d state.AuditDetail) bool { return q.choosesLimit(d.Limit) }
	switch {
	case q.By != "" && !strings.EqualFold(strings.Trim(q.By, "()"), strings.Trim(e.By.Name, "()")):
	case !q.choosesAction(e.Action):
	case q.Limit != "" && !q.choosesLimit(e.Limit) && !slices.ContainsFunc(e.Details, aboutLimit):
	default:
		return true
	}
	return false
}

func (q *Query) choosesLimit(name string) bool {
	return name != "" && rights.Scope{q.Limit}.Covers(name)
}

// within returns as much of e as a reader with a scope may see, or nil. Of a change to many limits,
// such as a new policy, that is the lines about the reader's own, without the note on the whole.
// A change to a part of the policy that is wholly the reader's keeps its note.
func within(scope rights.Scope, e *state.AuditEntry) *state.AuditEntry {
	if !scope.Confined() {
		return e
	}
	covers := func(limit string) bool { return limit != "" && scope.Covers(limit) }
	if covers(e.Limit) {
		return e
	}
	if e.Limit != "" {
		return nil
	}
	shown := *e
	shown.Details = slices.DeleteFunc(slices.Clone(e.Details), func(d state.AuditDetail) bool { return !covers(d.Limit) })
	ownPart := strings.HasPrefix(string(e.Action), "policy ") && e.Target != "" && scope.Covers(e.Target+".*")
	if ownPart {
		return &shown
	}
	if len(shown.Details) == 0 {
		return nil
	}
	shown.Target, shown.Note = "", ""
	return &shown
}

// merge makes one page of the regions' excerpts.
func (q *Query) merge(excerpts []excerpt) (page Page) {
	// Past the end of an excerpt that was cut short, that region's entries would be missing.
	var floor state.AuditPosition
	more := false
	for _, x := range excerpts {
		page.Entries = append(page.Entries, x.Entries...)
		page.Gaps = append(page.Gaps, x.Gaps...)
		if !x.More || len(x.Entries) == 0 {
			continue
		}
		more = true
		if last := x.Entries[len(x.Entries)-1].Position(); last.Compare(floor) > 0 {
			floor = last
		}
	}
	page.Entries = slices.DeleteFunc(page.Entries, func(e *state.AuditEntry) bool { return e.Position().Compare(floor) < 0 })
	slices.SortStableFunc(page.Entries, func(a, b *state.AuditEntry) int { return b.Position().Compare(a.Position()) })
	// Two regions have the same entry if one was restored from the other's backup.
	page.Entries = slices.CompactFunc(page.Entries, func(a, b *state.AuditEntry) bool { return a.Position() == b.Position() })
	if len(page.Entries) > q.size() {
		page.Entries, more = page.Entries[:q.size()], true
	}
	if more {
		page.Next = page.Entries[len(page.Entries)-1].Position()
	}
	return page
}
