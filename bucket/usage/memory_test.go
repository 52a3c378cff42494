package usage

import (
	"math/rand/v2"
	"runtime"
	"testing"

	"github.com/varco-limiter/varco/bucket"
)

// BenchmarkMemory reports the heap that 100,000 subjects take once each has used something on each of
// 400 days. On one day in ten it is also denied, and spends credit.
func BenchmarkMemory(b *testing.B) {
	for name, mostInADay := range map[string]int64{"requests": 100_000, "money": 5_000_000_000} {
		b.Run(name, func(b *testing.B) {
			for b.Loop() {
				before := heapInUse()
				books := fill(b, 100_000, 400, mostInADay)
				b.ReportMetric(float64(heapInUse()-before)/1e6, "MB")
				runtime.KeepAlive(books)
			}
			b.ReportMetric(0, "ns/op")
		})
	}
}

func fill(b *testing.B, subjects, days int, mostInADay int64) (books [bucket.Partitions]*region) {
	dice := rand.New(rand.NewPCG(1, 2))
	for p := range books {
		books[p] = newRegion(b, "2027-01-01T12:00:00Z", "algorithm: fixed_window, rate: 1000/month, usage: {keep: 400d}")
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

func heapInUse() int64 {
	runtime.GC()
	var stats runtime.MemStats
	runtime.ReadMemStats(&stats)
	return int64(stats.HeapInuse)
}
