package export

import (
	"encoding/json"
	"fmt"
	"maps"
	"math/rand/v2"
	"reflect"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/varco-limiter/varco/bucket"
	"github.com/varco-limiter/varco/bucket/usage"
	"github.com/varco-limiter/varco/node/internal/regions"
)

func day(n int) time.Time { return time.Date(2027, time.January, n, 0, 0, 0, 0, time.UTC) }

func rowOf(subject, date int, used bucket.Units, padding int) usage.Row {
	return usage.Row{
		Subject: bucket.Subject{Hi: uint64(subject) * 97}, Start: day(date), End: day(date + 1), Counts: usage.Counts{Used: used},
		Attributes: []bucket.Attribute{{Name: "tenant", Value: fmt.Sprint(subject, strings.Repeat("x", padding))}},
	}
}

// viaJSON is what the way between two nodes, or through a page token, does to a value.
func viaJSON[T any](t *testing.T, value T) (arrived T) {
	text, err := json.Marshal(value)
	if err == nil {
		err = json.Unmarshal(text, &arrived)
	}
	if err != nil {
		t.Fatal(err)
	}
	return arrived
}

// regionPage pages sorted rows as a region does: by whole subjects.
func regionPage(rows []usage.Row, q usage.Query) (page usage.Page) {
	for i, row := range rows {
		if q.After != nil && usage.CompareSubjects(row.Subject, *q.After) <= 0 {
			continue
		}
		page.Rows = append(page.Rows, row)
		if len(page.Rows) >= q.Size && (i+1 == len(rows) || rows[i+1].Subject != row.Subject) {
			page.Next = &row.Subject
			break
		}
	}
	return packed(page)
}

func TestPagesOfAnySizeHaveEachSumOnce(t *testing.T) {
	for _, c := range []struct{ size, padding int }{{1, 0}, {2, 0}, {7, 0}, {MaxPage, 0}, {MaxPage, 40 << 10}} {
		random := rand.New(rand.NewPCG(uint64(c.size), 0))
		shares, sums := make([][]usage.Row, 3), map[[2]int]usage.Row{}
		for region := range shares {
			for _, n := range random.Perm(60)[:20*region+5] {
				subject, date, used := n/5, 1+n%5, bucket.Units(1+random.IntN(9))
				shares[region] = append(shares[region], rowOf(subject, date, used, c.padding))
				sums[[2]int{subject, date}] = rowOf(subject, date, sums[[2]int{subject, date}].Used+used, c.padding)
			}
			slices.SortFunc(shares[region], usage.CompareRows)
		}

		var got []usage.Row
		q := Query{Query: usage.Query{Size: c.size}}
		for pages := 1; ; pages++ {
			var replies []regions.Reply[usage.Page]
			for _, share := range shares {
				replies = append(replies, regions.Reply[usage.Page]{Answer: viaJSON(t, regionPage(share, q.Query))})
			}
			page := merge(&q, "", replies)
			if len(page.Rows) > c.size || len(page.Rows)*c.padding > maxTextBytes+c.padding || pages > 200 {
				t.Fatalf("%+v: page %d has %d rows", c, pages, len(page.Rows))
			}
			got = append(got, page.Rows...)
			if page.Next == nil {
				break
			}
			q.Position = viaJSON(t, page.Next)
			q.After = q.Position.After
		}
		if want := slices.SortedFunc(maps.Values(sums), usage.CompareRows); !reflect.DeepEqual(got, want) {
			t.Errorf("%+v: the %d rows are not the %d sums", c, len(got), len(want))
		}
	}
}

func TestARowIsFinalOnlyOnceItIsInEveryRegion(t *testing.T) {
	for name, c := range map[string]struct {
		other   regions.Reply[usage.Page]
		final   []bool
		missing int
	}{
		"as far":       {regions.Reply[usage.Page]{Answer: usage.Page{FinalUntil: day(3)}}, []bool{true, true}, 0},
		"behind":       {regions.Reply[usage.Page]{Answer: usage.Page{FinalUntil: day(2)}}, []bool{true, false}, 0},
		"cut off":      {regions.Reply[usage.Page]{Answer: usage.Page{FinalUntil: day(2)}, Stale: true}, []bool{true, false}, 1},
		"out of reach": {regions.Reply[usage.Page]{Err: regions.ErrOutOfReach}, []bool{false, false}, 1},
	} {
		own := usage.Page{Rows: []usage.Row{rowOf(1, 1, 5, 0), rowOf(1, 2, 5, 0)}, FinalUntil: day(3)}
		c.other.Region = "us"
		page := merge(&Query{Query: usage.Query{Size: 10}}, "eu", []regions.Reply[usage.Page]{{Region: "eu", Answer: own}, c.other})
		if final := []bool{page.Rows[0].Final, page.Rows[1].Final}; !slices.Equal(final, c.final) || len(page.Missing) != c.missing {
			t.Errorf("with a region that is %s: final %v, missing %v", name, final, page.Missing)
		}
	}
}
