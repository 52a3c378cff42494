package heap

import (
	"slices"
	"testing"
	"time"
)

func TestHeadroomFollowsWhatMustBeScanned(t *testing.T) {
	const mib = 1 << 20
	for name, c := range map[string]struct {
		live, scanned uint64
		want          int
	}{
		"before the first collection": {0, 0, 400},
		"a small node":                {8 * mib, 4 * mib, 200},
		"ten million plain buckets":   {900 * mib, 8 * mib, 6},
		"a heap full of pointers":     {900 * mib, 900 * mib, 100},
	} {
		if got := percent(c.live, c.scanned); got != c.want {
			t.Errorf("%s: got %d, want %d", name, got, c.want)
		}
	}
}

func TestMemoryGoesBackOnceInEachLull(t *testing.T) {
	start := time.Now()
	quiet := lull{since: start}
	var allocated uint64
	var returned []int
	for second := 1; second <= 200; second++ {
		allocated += 100 << 10
		if second <= 60 || second == 120 {
			allocated += minHeadroom
		}
		if quiet.becomesRest(allocated, start.Add(time.Duration(second)*time.Second)) {
			returned = append(returned, second)
		}
	}
	if want := []int{80, 140}; !slices.Equal(returned, want) {
		t.Errorf("memory went back at seconds %v, want %v", returned, want)
	}
}
