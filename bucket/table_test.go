package bucket_test

import (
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
				from, value := rapid.IntRange(0, 300).Draw(t, "from"), rapid.IntRange(1, 99).Draw(t, "value")
				for n := range rapid.IntRange(1, 100).Draw(t, "count") {
					b := bucket.Bucket{Holds: make([]bucket.Hold, value%2)}
					b.Used = bucket.Units(value)
					*table.Note(table.Put(key(from+n), &b)), model[key(from+n)] = value, value
				}
			},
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
				for n := range 400 {
					var b bucket.Bucket
					note := 0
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
