package journal

import (
	"cmp"
	"context"
	"slices"
	"time"

	"github.com/varco-limiter/varco/bucket/rights"
)

// maxFindings bounds a node's answer, and its gaps too. A subject has more only if its rate keeps changing.
const maxFindings = 500

// Query chooses denials.
type Query struct {
	// Since is the first minute, and Until the first that is too late.
	Since    Minute        `json:"since"`
	Until    Minute        `json:"until"`
	Subjects []Fingerprint `json:"subjects"`
	// Limit is a name, or a pattern as in a Scope. If it is empty, all limits are chosen.
	Limit string `json:"limit,omitempty"`
	// Scope has the limits that the reader may know of.
	Scope rights.Scope `json:"scope,omitempty"`
}

func (q *Query) choosesLimit(name string) bool {
	return q.Scope.Covers(name) && (q.Limit == "" || rights.Scope{q.Limit}.Covers(name))
}

// Tally is a count over some minutes.
type Tally struct {
	Count int64  `json:"count,omitempty"`
	First Minute `json:"first"`
	Last  Minute `json:"last"`
}

func (t *Tally) add(more Tally) {
	*t = Tally{t.Count + more.Count, min(cmp.Or(t.First, more.First), more.First), max(t.Last, more.Last)}
}

// Finding is one subject's denials of one cause.
type Finding struct {
	Subject Fingerprint `json:"subject"`
	Cause
	Tally
}

// GapKind is why a journal may lack denials.
type GapKind string

// The kinds of gap.
const (
	// Flood is a limit that denied more subjects than are kept. The gap counts those denials.
	Flood GapKind = "flood"
	// Damaged is an hour whose file cannot be read in full.
	Damaged GapKind = "damaged"
	// Unwritten is the time that the disk had no room for, or took no writes in.
	Unwritten GapKind = "unwritten"
	// Truncated is the findings that did not fit in the answer.
	Truncated GapKind = "truncated"
)

// Gap is some minutes in which a journal may lack denials.
type Gap struct {
	Kind  GapKind `json:"kind"`
	Limit string  `json:"limit,omitempty"`
	Tally
}

// Excerpt is what one journal has for a query.
type Excerpt struct {
	Findings []Finding `json:"findings,omitempty"`
	Gaps     []Gap     `json:"gaps,omitempty"`
}

// A search is a query under way. Its maps have each finding and gap without its tally.
type search struct {
	Query
	findings map[Finding]*Tally
	gaps     map[Gap]*Tally
}

// Search returns what this node has for a query, up to the last denial before the call.
func (j *Journal) Search(ctx context.Context, q Query) (Excerpt, error) {
	select {
	case j.searching <- struct{}{}:
		defer func() { <-j.searching }()
	case <-ctx.Done():
		return Excerpt{}, ctx.Err()
	}
	q.Since = max(q.Since, MinuteOf(j.cfg.ClockTime().Add(-Keep)))
	s := &search{q, map[Finding]*Tally{}, map[Gap]*Tally{}}
	recent, unwritten := j.recent()
	for _, b := range recent {
		s.read(b)
	}
	s.noteGap(Unwritten, unwritten.First, unwritten.Last)
	s.noteGap(Unwritten, 0, Minute(j.store.yielded.Load())-1)

	hours, err := j.store.hours()
	if err != nil {
		s.noteGap(Damaged, q.Since, q.Until)
	}
	for _, h := range hours {
		if h.start+hour <= q.Since || h.start >= q.Until || ctx.Err() != nil {
			continue
		}
		blocks, damaged := j.store.read(h.start)
		if damaged {
			s.noteGap(Damaged, h.start, h.start+hour-1)
		}
		for _, b := range blocks {
			if !slices.ContainsFunc(recent, func(newer block) bool { return newer.id == b.id }) {
				s.read(b)
			}
		}
	}
	return s.excerpt(), ctx.Err()
}

func (s *search) read(b block) {
	if b.minute < s.Since || b.minute >= s.Until {
		return
	}
	for e := range b.entries {
		tally := Tally{e.count, b.minute, b.minute}
		switch {
		case e.subject != unnamed && !slices.Contains(s.Subjects, e.subject), !s.choosesLimit(e.cause.Limit):
		case e.subject != unnamed:
			addTo(s.findings, Finding{Subject: e.subject, Cause: *e.cause}, tally)
		case e.cause.Indirect: // The same denials are counted under the limit's own subjects.
			addTo(s.gaps, Gap{Kind: Flood, Limit: e.cause.Limit}, Tally{0, b.minute, b.minute})
		default:
			addTo(s.gaps, Gap{Kind: Flood, Limit: e.cause.Limit}, tally)
		}
	}
}

// noteGap notes the part of some minutes that the query is about, if any.
func (s *search) noteGap(kind GapKind, first, last Minute) {
	first, last = max(first, s.Since), min(last, s.Until-1)
	if first <= last {
		addTo(s.gaps, Gap{Kind: kind}, Tally{First: first, Last: last})
	}
}

func addTo[K comparable](tallies map[K]*Tally, k K, more Tally) {
	if tallies[k] == nil {
		tallies[k] = new(Tally)
	}
	tallies[k].add(more)
}

// excerpt returns the largest findings and gaps.
func (s *search) excerpt() (x Excerpt) {
	for f, tally := range s.findings {
		f.Tally = *tally
		x.Findings = append(x.Findings, f)
	}
	slices.SortFunc(x.Findings, func(a, b Finding) int { return cmp.Or(cmp.Compare(b.Count, a.Count), cmp.Compare(a.First, b.First)) })
	kept := min(len(x.Findings), maxFindings)
	for _, f := range x.Findings[kept:] {
		s.noteGap(Truncated, f.First, f.Last)
	}
	for g, tally := range s.gaps {
		g.Tally = *tally
		x.Gaps = append(x.Gaps, g)
	}
	slices.SortFunc(x.Gaps, func(a, b Gap) int { return cmp.Or(cmp.Compare(a.Limit, b.Limit), cmp.Compare(a.Kind, b.Kind)) })
	return Excerpt{x.Findings[:kept], x.Gaps[:min(len(x.Gaps), maxFindings)]}
}

// searchLimit bounds one node's search, with its wait for a turn.
const searchLimit = 6 * time.Second
