package history

import (
	"cmp"
	"slices"
	"time"
)

// span is a stretch of time, both ends included.
type span struct{ from, until time.Duration }

func (s span) overlaps(o span) bool { return s.from <= o.until && o.from <= s.until }

// within returns the part of s that lies in o. Its from is past its until if there is none.
func (s span) within(o span) span { return span{max(s.from, o.from), min(s.until, o.until)} }

// widened returns s with as much more at either end, unless it has no end there.
func (s span) widened(by time.Duration) span {
	return span{max(s.from-by, -Forever), min(s.until+by, Forever)}
}

// always is all time.
var always = span{-Forever, Forever}

func (e Event) span() span { return span{e.From, max(e.From, e.Until)} }

func (o *Op) span() span { return span{o.Call, o.Return} }

// timeline answers when the cluster was in trouble, and when it was calm.
type timeline struct {
	*History
	// troubles are the faults with their time to recover, in order and merged
	// where the calm between them is too short for a commit.
	troubles []span
	// begin is when the first call was made, and end when the last returned.
	begin, end time.Duration
}

func newTimeline(h *History, kinds ...EventKind) *timeline {
	var faults []span
	for _, e := range h.Events {
		if slices.Contains(kinds, e.Kind) {
			faults = append(faults, span{e.From, e.span().until + h.Recovery})
		}
	}
	slices.SortFunc(faults, func(a, b span) int { return cmp.Compare(a.from, b.from) })
	t := &timeline{History: h, begin: Forever}
	for i := range h.Ops {
		t.begin = min(t.begin, h.Ops[i].Call)
		t.end = max(t.end, h.Ops[i].Return)
	}
	for _, f := range faults {
		if last := len(t.troubles) - 1; last >= 0 && f.from <= t.troubles[last].until+h.Lag {
			t.troubles[last].until = max(t.troubles[last].until, f.until)
		} else {
			t.troubles = append(t.troubles, f)
		}
	}
	return t
}

// trouble returns all the trouble that s touches, as one span.
func (t *timeline) trouble(s span) (all span, found bool) {
	for _, trouble := range t.troubles {
		if trouble.overlaps(s) {
			if !found {
				all, found = trouble, true
			}
			all.until = trouble.until
		}
	}
	return all, found
}

// delivered returns when whatever a call sent has arrived, if it ever does.
func (t *timeline) delivered(o *Op) time.Duration {
	s := span{o.Call, o.Return + t.Lag}
	trouble, _ := t.trouble(s)
	return max(s.until, trouble.until)
}

// nextCall returns the first time from one on at which a call is under way.
func (t *timeline) nextCall(from time.Duration) time.Duration {
	next := Forever
	for i := range t.Ops {
		if o := &t.Ops[i]; o.Return >= from {
			next = min(next, max(o.Call, from))
		}
	}
	return next
}

// happened reports whether an event of one of the kinds touches s. An empty node
// means any.
func (t *timeline) happened(node string, s span, kinds ...EventKind) bool {
	return slices.ContainsFunc(t.Events, func(e Event) bool {
		return slices.Contains(kinds, e.Kind) && (node == "" || e.Node == node) && e.span().overlaps(s)
	})
}

// fewestMembers returns the smallest size that the region has had by a time.
// A node that is cut off divides by the size that it last knew.
func (t *timeline) fewestMembers(by time.Duration) int {
	fewest := t.Members
	for _, leave := range t.Events {
		if leave.Kind != Leave || leave.From > by {
			continue
		}
		n := t.Members
		for _, e := range t.Events {
			switch {
			case e.Kind == Leave && e.From <= leave.From:
				n--
			case e.Kind == Join && e.span().until < leave.From:
				n++
			}
		}
		fewest = min(fewest, n)
	}
	return max(fewest, 1)
}
