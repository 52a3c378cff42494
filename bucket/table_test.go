package bucket_test

import (
	"runtime"
	"testing"

	"pgregory.net/rapid"

	"github.com/varco-limiter/varco/bucket"
)

func TestATableIsAMap(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		var table bucket.Table[int]
		model := map[bucket.Key]int{}
		key := func(n int) bucket.Key {
			return bucket.Key{Limit: bucket.LimitID(n % 3), Subject: bucket.Subject{Hi: uint64(n / 3)}}
		}
		t.Repeat(map[string]func(*rapid.T){
			"put a run": func(t *rapid.T) {
				from, value := rapid.IntRange(0, 600).Draw(t, "from"), rapid.IntRange(1, 99).Draw(t, "value")
				for n := range rapid.IntRange(1, 600).Draw(t, "count") {
					b := bucket.Bucket{Holds: make([]bucket.Hold, value%2)}
					b.Used = bucket.Units(value)
					*table.Note(table.Put(key(from+n), &b)), model[key(from+n)] = value, value
				}
			},
			"trim": func(*rapid.T) { table.Trim() },
			"sweep": func(t *rapid.T) {
				keep := uint64(rapid.IntRange(1, 9).Draw(t, "keep one in"))
				for s := bucket.Slot(table.Len() - 1); s >= 0; s-- {
					if k := table.Key(s); k.Subject.Hi%keep != 1 {
						table.Delete(s)
						delete(model, k)
					}
				}
			},
			"": func(t *rapid.T) {
				for n := range 1200 {
					var b bucket.Bucket
					note := 0
					table.Prefetch([]bucket.Key{key(n)})
					if s, ok := table.Find(key(n)); ok {
						table.Load(s, &b)
						note = *table.Note(s)
					}
					if want := model[key(n)]; note != want || int(b.Used) != want || len(b.Holds) != want%2 || table.Len() != len(model) {
						t.Fatalf("key %d has %d and %+v, want %d", n, note, b, want)
					}
				}
			},
		})
	})
}

func TestATableKeepsEachRowsRuleAsRulesComeAndGo(t *testing.T) {
	var table bucket.Table[struct{}]
	level := func(n int) bucket.Level {
		return bucket.Level{At: start, Rate: bucket.Rate{Count: bucket.Units(n), Period: second}, Under: bucket.Mark{Variant: bucket.VariantID(n)}}
	}
	const rows = 10
	for n := range 1000 {
		table.Put(bucket.Key{Limit: bucket.LimitID(n % rows)}, &bucket.Bucket{Tally: bucket.Tally{Level: level(n)}})
		for earlier := max(n-rows+1, 0); earlier <= n; earlier++ {
			var b bucket.Bucket
			slot, _ := table.Find(bucket.Key{Limit: bucket.LimitID(earlier % rows)})
			table.Load(slot, &b)
			equal(t, "level", b.Level, level(earlier))
		}
	}
}

func numbered(n int) bucket.Key {
	return bucket.Key{Subject: bucket.Subject{Hi: uint64(n) * 0x9e3779b97f4a7c15, Lo: uint64(n)}}
}

func TestATableGrowsWithoutGarbageAndGivesItsMemoryBack(t *testing.T) {
	const rows = 100_000
	measure := func() (allocated, live int64) {
		var m runtime.MemStats
		runtime.GC()
		runtime.ReadMemStats(&m)
		return int64(m.TotalAlloc), int64(m.HeapAlloc)
	}
	var table bucket.Table[uint64]
	allocatedBefore, liveBefore := measure()
	for n := range rows {
		table.Insert(numbered(n))
	}
	allocated, live := measure()
	if allocated, live := (allocated-allocatedBefore)/rows, (live-liveBefore)/rows; allocated > 90 || live > 76 {
		t.Errorf("a row allocated %d bytes, and keeps %d", allocated, live)
	}
	for table.Len() > 0 {
		table.Delete(0)
	}
	if _, live := measure(); live-liveBefore > 100<<10 {
		t.Errorf("an empty table keeps %d bytes", live-liveBefore)
	}
	table.Insert(numbered(0))
	_, untrimmed := measure()
	table.Trim()
	table.Trim()
	if _, live := measure(); untrimmed-live < 12<<10 {
		t.Errorf("trimming a table of one row freed %d bytes", untrimmed-live)
	}
	runtime.KeepAlive(&table)
}

func TestBucketsThatComeAndGoAllocateNothing(t *testing.T) {
	var table bucket.Table[uint64]
	var b bucket.Bucket
	allocations := testing.AllocsPerRun(10, func() {
		for n := range 200 {
			b.Rate.Count = bucket.Units(n % 10)
			table.Put(numbered(n), &b)
		}
		for table.Len() > 0 {
			table.Delete(0)
		}
	})
	equal(t, "allocations", allocations, 0)
}
