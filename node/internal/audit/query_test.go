package audit

import (
	"fmt"
	"math/rand/v2"
	"slices"
	"strings"
	"testing"

	"github.com/varco-limiter/varco/bucket"
	"github.com/varco-limiter/varco/bucket/rights"
	"github.com/varco-limiter/varco/consensus/state"
)

func add(trail *state.Trail, at bucket.Instant, e state.AuditEntry) *state.AuditEntry {
	e.ID, e.At = state.NewAuditID(), at
	trail[e.Lane()].Entries = append(trail[e.Lane()].Entries, &e)
	return &e
}

func TestWhatAQueryChooses(t *testing.T) {
	var trail state.Trail
	admin, desk := state.Actor{Name: "(admin token)"}, state.Actor{Name: "desk"}
	add(&trail, 1, state.AuditEntry{By: admin, Action: "policy apply", Note: "n", Details: []state.AuditDetail{{Limit: "plan"}, {Limit: "login"}, {Text: "identify"}}})
	add(&trail, 2, state.AuditEntry{By: admin, Action: "token create", Target: "desk"})
	add(&trail, 3, state.AuditEntry{By: desk, Action: state.ActionGrant, Limit: "plan", Subject: "aa"})
	add(&trail, 4, state.AuditEntry{By: desk, Action: state.ActionRefund, Limit: "login", Subject: "bb"})
	add(&trail, 5, state.AuditEntry{By: admin, Action: "policy apply", Target: "pay", Note: "n"})
	for _, c := range []struct {
		query Query
		want  string
	}{
		{Query{}, "5:pay,n,0 4 3 2:desk,,0 1:,n,3"},
		{Query{Since: 3, Until: 5}, "4 3"},
		{Query{By: "DESK"}, "4 3"},
		{Query{By: "admin token", Until: 3}, "2:desk,,0 1:,n,3"},
		{Query{Action: "Bucket"}, "3"},
		{Query{Action: "refund"}, "4"},
		{Query{Action: "Grant"}, "3"},
		{Query{Limit: "pl*"}, "3 1:,n,3"},
		{Query{Limit: "*"}, "4 3 1:,n,3"},
		{Query{Limit: "plan"}, "3 1:,n,3"},
		{Query{Subjects: []string{"bb", "cc"}}, "4"},
		{Query{Scope: rights.Scope{"pl*"}}, "3 1:,,1"},
		{Query{Scope: rights.Scope{"pl*"}, Limit: "login"}, ""},
		{Query{Scope: rights.Scope{"pay.*"}}, "5:pay,n,0"},
		{Query{Scope: rights.Scope{"*"}, Until: 3}, "1:,,2"},
	} {
		var got []string
		for _, e := range c.query.search("here", trail).Entries {
			text := fmt.Sprint(int64(e.At))
			if e.Limit == "" {
				text += fmt.Sprintf(":%s,%s,%d", e.Target, e.Note, len(e.Details))
			}
			got = append(got, text)
		}
		if strings.Join(got, " ") != c.want {
			t.Errorf("%+v chose %q, want %q", c.query, got, c.want)
		}
	}
}

func TestAGapIsToldOnlyIfItIsWithinTheQuery(t *testing.T) {
	var trail state.Trail
	trail[state.RefundLane].DroppedUntil = 10
	for since, want := range map[bucket.Instant][]Gap{0: {{"here", state.RefundLane, 10}}, 10: {{"here", state.RefundLane, 10}}, 11: nil} {
		if got := (&Query{Since: since}).search("here", trail).Gaps; !slices.Equal(got, want) {
			t.Errorf("since %d: %v", since, got)
		}
	}
}

// Some entries are so large that a region's excerpt ends early, and regions share times.
func TestPagesHaveEachEntryOnceWhileTrailsChange(t *testing.T) {
	random := rand.New(rand.NewPCG(1, 2))
	trails := make([]state.Trail, 3)
	var want []*state.AuditEntry
	for at := range bucket.Instant(300) {
		for i := range trails {
			e := state.AuditEntry{Action: []state.Action{state.ActionRefund, state.ActionGrant}[random.IntN(2)], Limit: "l"}
			if i == 0 && random.IntN(3) == 0 {
				e.Note = strings.Repeat("x", maxPageBytes/3)
			}
			if random.IntN(2) == 0 {
				want = append(want, add(&trails[i], at+100, e))
			}
		}
	}
	slices.SortFunc(want, func(a, b *state.AuditEntry) int { return b.Position().Compare(a.Position()) })

	var got []*state.AuditEntry
	for q, now := (Query{Size: 40}), bucket.Instant(1000); ; now++ {
		var excerpts []excerpt
		for i := range trails {
			excerpts = append(excerpts, q.search("r", trails[i]))
			add(&trails[i], now, state.AuditEntry{Action: state.ActionRefund})
		}
		page := q.merge(excerpts)
		got, q.Before = append(got, page.Entries...), page.Next
		if len(page.Entries) > q.Size {
			t.Fatalf("a page has %d", len(page.Entries))
		}
		if page.Next == (state.AuditPosition{}) {
			break
		}
		// The entry that the next page starts from is dropped, with all that was read before it.
		for i := range trails {
			lane := &trails[i][state.LimitLane]
			lane.Entries = slices.DeleteFunc(lane.Entries, func(e *state.AuditEntry) bool { return slices.Contains(page.Entries, e) })
		}
	}
	if !slices.Equal(got, want) {
		t.Errorf("the pages have %d entries, want %d, or another order", len(got), len(want))
	}
}
