package extsort

import (
	"fmt"
	"math/rand/v2"
	"os"
	"path/filepath"
	"strings"
	"testing"
)

func TestAnyNumberIsSortedWithinTheBounds(t *testing.T) {
	dir := t.TempDir()
	t.Setenv("TMPDIR", dir)
	// None, a part of a batch, a few runs, and many times the most runs.
	for _, count := range []int{0, 10, 200, 3000} {
		s := Sorter{BatchBytes: 4096, MaxRuns: 4}
		keyOf := func(n int) Key { return Key{int64(n/7 - 5), 0, 0, int64(n)} }
		for _, n := range rand.New(rand.NewPCG(1, 2)).Perm(count) {
			err := s.Add(keyOf(n), fmt.Append(nil, n))
			if err != nil {
				t.Fatal(err)
			}
			if s.held() >= s.BatchBytes || s.scratch != nil && len(s.scratch.runs) > s.MaxRuns {
				t.Fatalf("of %d records, %d bytes are held, beside %+v", count, s.held(), s.scratch)
			}
		}
		visited := 0
		err := s.Each(func(key Key, data []byte) error {
			if key != keyOf(visited) || string(data) != fmt.Sprint(visited) {
				return fmt.Errorf("record %d is %v %q", visited, key, data)
			}
			visited++
			return nil
		})
		s.Close()
		left, _ := os.ReadDir(dir)
		if err != nil || visited != count || len(left) > 0 {
			t.Errorf("%d of %d records, leaving %v: %v", visited, count, left, err)
		}
	}
}

func TestOnlyAFullBatchNeedsAScratchFile(t *testing.T) {
	t.Setenv("TMPDIR", filepath.Join(t.TempDir(), "absent"))
	s := Sorter{BatchBytes: 4096, MaxRuns: 4}
	defer s.Close()
	err := s.Add(Key{}, make([]byte, 4000))
	if err != nil {
		t.Fatal(err)
	}
	err = s.Add(Key{}, make([]byte, 4000))
	if err == nil || !strings.Contains(err.Error(), "set TMPDIR") {
		t.Errorf("got %v", err)
	}
}
