package usage

import (
	"math/rand/v2"
	"runtime"
	"slices"
	"testing"
	"time"

	"github.com/varco-limiter/varco/bucket"
)

// BenchmarkMemory reports the heap that 100,000 subjects take once each has used something on each of
// 400 days. On one day in ten it is also denied, and spends credit. It then reads a month in pages, and
// reports how long that locks one partition at a time.
func BenchmarkMemory(b *testing.B) {
	for name, mostInADay := range map[string]int64{"requests": 100_000, "money": 5_000_000_000} {
		b.Run(name, func(b *testing.B) {
			for b.Loop() {
				before := heapInUse()
				books := fill(b, 100_000, 400, mostInADay)
				b.ReportMetric(float64(heapInUse()-before)/1e6, "MB")
				exportMonth(b, &books)
			}
			b.ReportMetric(0, "ns/op")
		})
	}
}

func fill(b *testing.B, subjects, days int, mostInADay int64) (books [bucket.Partitions]*region) {
	dice := rand.New(rand.NewPCG(1, 2))
	for p := range books {
		books[p] = newRegion(b, "2027-01-01T12:00:00Z", "algorithm: fixed_window, rate: 1000/month, usage: {keep: 400d}")
		books[p].partition = bucket.Partition(p)
	}
	for range days {
		for p, r := range books {
			for user := 1 + p; user <= subjects; user += bucket.Partitions {
				c := Counts{Used: bucket.Units(dice.Int64N(mostInADay))}
				if dice.IntN(10) == 0 {
					c.FromCredit, c.Denied = c.Used/2, dice.Int64N(1000)
				}
				r.tabs.Count(r.tab(user), r.rule(), r.At, c)
			}
			r.commit()
			r.wait(bucket.Day)
		}
	}
	for _, r := range books {
		r.tabs, r.policy = Tabs{}, nil
	}
	return books
}

func exportMonth(b *testing.B, books *[bucket.Partitions]*region) {
	from := bucket.DateOf(instant("2028-01-01T00:00:00Z").Time())
	q, rows := Query{Limit: "l", From: from, Until: from + 30, Size: 1000}, 0
	var locked []time.Duration
	for began := time.Now(); ; {
		reading := Read(q, books[0].Meters, books[0].At)
		var longest time.Duration
		for p, r := range books {
			lockedAt := time.Now()
			reading.Add(bucket.Partition(p), &r.Book)
			longest = max(longest, time.Since(lockedAt))
		}
		page := reading.Page()
		q.After, rows, locked = page.Next, rows+len(page.Rows), append(locked, longest)
		if page.Next == nil {
			slices.Sort(locked)
			b.ReportMetric(float64(rows), "rows")
			b.ReportMetric(time.Since(began).Seconds(), "export-s")
			b.ReportMetric(locked[len(locked)*99/100].Seconds()*1000, "p99-lock-ms")
			return
		}
	}
}

func heapInUse() int64 {
	runtime.GC()
	var stats runtime.MemStats
	runtime.ReadMemStats(&stats)
	return int64(stats.HeapInuse)
}
