package faults

import (
	"fmt"
	"testing"
	"time"

	"github.com/varco-limiter/varco/bucket"
	"github.com/varco-limiter/varco/bucket/usage"
	"github.com/varco-limiter/varco/node"
)

// exported pages through the usage of "l", asking each of some nodes in turn, and sums it up in words.
func (c *cluster) exported(through ...*process) string {
	var rows, final int
	var used bucket.Units
	missing := map[bucket.Region]bool{}
	q := node.UsageQuery{Query: usage.Query{Limit: "l", Size: 3}}
	for i := 0; i == 0 || q.Position != nil; i++ {
		page, err := through[i%len(through)].ExportUsage(c.t.Context(), q)
		c.must(err)
		for _, row := range page.Rows {
			rows, used = rows+1, used+row.Used
			if row.Final {
				final++
			}
		}
		for _, m := range page.Missing {
			missing[m.Region] = true
		}
		q.Position = page.Next
	}
	return fmt.Sprintf("%d rows, %d final, used %d, missing %v", rows, final, used, missing)
}

func TestAnExportSumsTheRegionsAndNamesAMissingOne(t *testing.T) {
	scenario(t, func(c *cluster) {
		far, near := regions[0], regions[1]
		policy := fmt.Sprintf("regions: [%s, %s]\n", far, near) + oneLimit("rate: 100/day, usage: {keep: 40d}")
		c.foundRegions(map[string]int{far: 1, near: 2}, 20*ms, policy)
		there, here := inRegion(c.running(), far)[0], inRegion(c.running(), near)
		names := users("u", 10)
		want(c, "passed there", c.batch(there, names[:7], 10), 7)
		want(c, "passed here", c.batch(here[0], names[3:], 1), 7)
		time.Sleep(3 * time.Second)
		want(c, "today", c.exported(c.running()...), "10 rows, 0 final, used 77, missing map[]")

		c.skip(bucket.Day + usage.FinalAfter)
		want(c, "the day after", c.exported(c.running()...), "10 rows, 10 final, used 77, missing map[]")

		defer c.isolate(there.machine.name)()
		time.Sleep(recovery)
		want(c, "without a region", c.exported(here...), fmt.Sprintf("7 rows, 0 final, used 7, missing map[%s:true]", far))
	})
}
