package usage

import (
	"fmt"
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
	for name, daily := range map[string]struct{ most, unit int64 }{
		"requests":  {100_000, 1},
		"money":     {5e9, 150}, // up to 5.00, in tokens at 0.15 a million
		"odd-money": {5e9, 1},
	} {
		b.Run(name, func(b *testing.B) {
			for b.Loop() {
				before := heapInUse()
				books := fill(b, 100_000, 400, daily.most, daily.unit)
				b.ReportMetric(float64(heapInUse()-before)/1e6, "MB")
				exportMonth(b, &books)
			}
			b.ReportMetric(0, "ns/op")
		})
	}
}

func fill(b *testing.B, subjects, days int, most, unit int64) (books [bucket.Partitions]*region) {
	dice := rand.New(rand.NewPCG(1, 2))
	for p := range books {
		r := newRegion(b, "2027-01-01T12:00:00Z", "algorithm: fixed_window, rate: 1000/month, usage: {keep: 400d}")
		r.partition, books[p] = bucket.Partition(p), r
		s := r.sheet(r.key(0).Limit, r.Meters)
		var names [][]byte
		for user := p; user < subjects; user += bucket.Partitions {
			names = append(names, AppendValue(nil, "tenant", fmt.Sprint("customer-", user)))
		}
		for range days {
			r.At = r.At.Add(bucket.Day)
			for i, name := range names {
				e := Entry{Key: r.key(1 + i), At: r.At, Counts: Counts{Used: bucket.Units(unit + dice.Int64N(most/unit)*unit)}}
				if dice.IntN(10) == 0 {
					e.FromCredit, e.Denied = e.Used/2, dice.Int64N(1000)
				}
				s.post(&e, name, &r.Arrival)
			}
		}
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
