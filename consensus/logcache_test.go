package consensus

import (
	"errors"
	"testing"

	"github.com/hashicorp/raft"
	"pgregory.net/rapid"
)

// refusing is a store whose writes can be made to fail.
type refusing struct {
	raft.LogStore
	err error
}

func (s *refusing) StoreLogs(entries []*raft.Log) error {
	if s.err != nil {
		return s.err
	}
	return s.LogStore.StoreLogs(entries)
}

func TestTheCacheAnswersAsTheLogDoesWithinItsBounds(t *testing.T) {
	data := make([]byte, cachedBytes+1)
	sizes := rapid.SampledFrom([]int{0, 10, 10, 10, cachedBytes / 5, len(data)})
	rapid.Check(t, func(t *rapid.T) {
		store := &refusing{LogStore: raft.NewInmemStore()}
		cache := &logCache{LogStore: store}
		var last, highest, term uint64
		t.Repeat(map[string]func(*rapid.T){
			"append": func(t *rapid.T) {
				term++
				store.err = rapid.SampledFrom([]error{nil, nil, errors.New("full")}).Draw(t, "fault")
				size, entries := sizes.Draw(t, "size"), make([]*raft.Log, rapid.IntRange(1, 40).Draw(t, "entries"))
				for i := range entries {
					entries[i] = &raft.Log{Index: last + 1 + uint64(i), Term: term, Data: data[:size]}
				}
				highest = max(highest, last+uint64(len(entries)))
				if err := cache.StoreLogs(entries); !errors.Is(err, store.err) {
					t.Fatalf("got %v, want %v", err, store.err)
				}
				if store.err != nil {
					return
				}
				last += uint64(len(entries))
				if size <= cachedBytes && cache.find(last) == nil {
					t.Fatal("the last entry is not cached")
				}
			},
			"skip": func(*rapid.T) { last += 3 },
			"cut": func(t *rapid.T) {
				kept := rapid.Uint64Max(last).Draw(t, "kept")
				if err := cache.DeleteRange(kept+1, last); err != nil {
					t.Fatal(err)
				}
				last = kept
			},
			"": func(t *rapid.T) {
				for index := range highest + 2 {
					var got, want raft.Log
					if err, wanted := cache.GetLog(index, &got), store.GetLog(index, &want); !errors.Is(err, wanted) || got.Index != want.Index || got.Term != want.Term {
						t.Fatalf("entry %d is of term %d, %v; want %d, %v", index, got.Term, err, want.Term, wanted)
					}
				}
				var bytes int
				for _, entry := range cache.last {
					bytes += len(entry.Data)
				}
				if len(cache.last) > cachedEntries || bytes > cachedBytes {
					t.Fatalf("it keeps %d entries, of %d bytes", len(cache.last), bytes)
				}
			},
		})
	})
}
