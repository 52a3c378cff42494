package override_test

import (
	"fmt"
	"strings"
	"testing"
	"time"

	"github.com/varco-limiter/varco/bucket"
	"github.com/varco-limiter/varco/consensus/state"
	"github.com/varco-limiter/varco/node/internal/fail"
	"github.com/varco-limiter/varco/node/internal/override"
	"github.com/varco-limiter/varco/node/internal/rig"
)

// rows gives the users from u<from> to below u<to> one override.
func rows(from, to int, o bucket.Override) (all []override.Row) {
	for i := from; i < to; i++ {
		all = append(all, override.Row{Line: i + 2, Attributes: rig.User(fmt.Sprint("u", i)), Override: o})
	}
	return all
}

func sync(t *testing.T, n *rig.Node, s override.Sync) string {
	t.Helper()
	s.Limit = "plan"
	synced, err := service(n).Sync(t.Context(), s)
	if err != nil {
		return err.Error()
	}
	return synced.String()
}

func TestASyncSaysWhatItDid(t *testing.T) {
	rig.Run(t, plan, func(t *testing.T, n *rig.Node) {
		rig.Equal(t, "at first", sync(t, n, override.Sync{Rows: rows(0, 5, bucket.Override{Rate: six})}), "5 added, 0 changed, 0 removed, 0 unchanged")
		set(t, n, "u0", bucket.Override{Block: true})
		set(t, n, "u1", bucket.Override{Block: true})
		set(t, n, "abuser", bucket.Override{Block: true})
		next := override.Sync{Prune: true, DryRun: true, Rows: append(rows(1, 4, bucket.Override{Rate: six}), rows(4, 7, bucket.Override{Capacity: 9})...)}
		const counts = "2 added, 1 changed, 1 removed, 3 unchanged"
		rig.Equal(t, "a dry run", sync(t, n, next), counts)
		next.DryRun = false
		rig.Equal(t, "the sync", sync(t, n, next), counts)
		rig.Equal(t, "again", sync(t, n, next), "0 added, 0 changed, 0 removed, 6 unchanged")
		for user, passes := range map[string]int{"u0": 0, "u1": 0, "abuser": 0, "u2": 6, "u4": 9, "u6": 9} {
			rig.Equal(t, user, n.Passes(user, 10), passes)
		}
	})
}

func TestOneBadRowChangesNothing(t *testing.T) {
	rig.Run(t, plan, func(t *testing.T, n *rig.Node) {
		for want, bad := range map[string]override.Row{
			"file: line 9: starts_on: only a fixed window":                       {Attributes: rig.User("x"), Override: bucket.Override{StartsOn: 3}},
			"file: line 9: attributes: limit \"plan\" counts per user":           {Override: bucket.Override{Rate: six}},
			"file: line 9: names the same subject as line 3, and says otherwise": {Attributes: rig.User("u1"), Override: bucket.Override{Capacity: 1}},
		} {
			bad.Line = 9
			if got := sync(t, n, override.Sync{Rows: append(rows(0, 5, bucket.Override{Rate: six}), bad)}); !strings.HasPrefix(got, want) {
				t.Errorf("got %q, want %q", got, want)
			}
		}
		rig.Equal(t, "listed", len(service(n).List()), 0)
		twice := append(rows(0, 2, bucket.Override{Rate: six}), rows(0, 2, bucket.Override{Rate: six})...)
		rig.Equal(t, "duplicates that agree", sync(t, n, override.Sync{Rows: twice}), "2 added, 0 changed, 0 removed, 0 unchanged")
	})
}

func TestPruningMostOfALimitNeedsForce(t *testing.T) {
	rig.Run(t, plan, func(t *testing.T, n *rig.Node) {
		o := bucket.Override{Rate: six}
		sync(t, n, override.Sync{Rows: rows(0, 30, o)})
		for _, file := range [][]override.Row{nil, rows(100, 200, o), rows(0, 14, o)} {
			_, err := service(n).Sync(t.Context(), override.Sync{Limit: "plan", Rows: file, Prune: true})
			rig.Is(t, err, fail.ErrNeedsForce)
		}
		rig.Equal(t, "half", sync(t, n, override.Sync{Rows: rows(0, 15, o), Prune: true}), "0 added, 0 changed, 15 removed, 15 unchanged")
		rig.Equal(t, "by force", sync(t, n, override.Sync{Prune: true, Force: true}), "0 added, 0 changed, 15 removed, 0 unchanged")
	})
}

func TestASyncMovesBucketsAtItsOwnTime(t *testing.T) {
	for _, ahead := range []bool{false, true} {
		rig.Run(t, plan, func(t *testing.T, n *rig.Node) {
			fast := bucket.Override{Rate: bucket.Rate{Count: 1, Period: time.Second}, Capacity: 3}
			set(t, n, "pruned", fast)
			n.Passes("pruned", 3)
			n.Passes("u0", 3)
			time.Sleep(time.Second)
			sync(t, n, override.Sync{Rows: rows(0, 1, fast), Prune: true, Force: true})
			time.Sleep(time.Second)
			if ahead {
				n.Owner.RetuneAll(t.Context())
			}
			time.Sleep(time.Second)
			rig.Equal(t, "passed after two seconds at 1/s", n.Passes("u0", 3), 2)
			rig.Equal(t, "passed after one second at 1/s", n.Passes("pruned", 3), 1)
		})
	}
}

func TestASyncOutlastsLostAnswersAndIsMadeOnce(t *testing.T) {
	rig.Run(t, plan, func(t *testing.T, n *rig.Node) {
		for i, fault := range []rig.Fault{rig.Lost, rig.Unanswered} {
			n.Log.Fail(fault)
			time.AfterFunc(state.Term/4, func() { n.Log.Fail(rig.Healthy) })
			got := sync(t, n, override.Sync{Rows: rows(i*10, i*10+10, bucket.Override{Rate: six})})
			rig.Equal(t, "counts", got, "10 added, 0 changed, 0 removed, 0 unchanged")
		}
	})
}

func TestNoEntryOfASyncIsLarge(t *testing.T) {
	rig.Run(t, plan, func(t *testing.T, n *rig.Node) {
		before := n.Log.Proposals()
		sync(t, n, override.Sync{Rows: rows(0, 20_000, bucket.Override{Rate: six})})
		if entries := n.Log.Proposals() - before; entries < 8 || entries > 20 {
			t.Errorf("20,000 rows took %d entries", entries)
		}
	})
}

func TestPagesMissNothingWhileOverridesChange(t *testing.T) {
	rig.Run(t, plan, func(t *testing.T, n *rig.Node) {
		s := service(n)
		sync(t, n, override.Sync{Rows: rows(0, 100, bucket.Override{Rate: six, Note: "lasting"})})
		seen := map[bucket.Subject]int{}
		for q, more := (override.Query{Size: 7}), true; more; {
			var page []override.Info
			page, more = s.Page(q)
			for _, info := range page {
				if info.Note == "lasting" {
					seen[info.Subject]++
				}
				q.After = override.Position{Limit: info.Limit, Subject: info.Subject}
			}
			rig.Equal(t, "a page is full unless it is the last", len(page) == q.Size || !more, true)
			rig.Must(t, s.Delete(t.Context(), "plan", q.After.Subject))
			set(t, n, "new "+q.After.Subject.String(), bucket.Override{Rate: six})
		}
		rig.Equal(t, "seen", len(seen), 100)
		for _, times := range seen {
			rig.Equal(t, "times seen", times, 1)
		}
	})
}
