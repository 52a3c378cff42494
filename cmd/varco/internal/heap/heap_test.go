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

func TestMemoryGoesBackAtRestWheneverTheLoadEnds(t *testing.T) {
	const perSecond = int(time.Second / tick)
	for busyUntil := 30; busyUntil < 50; busyUntil++ {
		var allocated allocations
		var total uint64
		var returned []int
		for i := 1; i <= (busyUntil+40)*perSecond; i++ {
			total += 100 << 10 // A node is never quite idle.
			if i <= busyUntil*perSecond {
				total += 3 << 20
			}
			if allocated.shouldReturn(total) {
				returned = append(returned, i/perSecond-busyUntil)
			}
		}
		if !slices.Equal(returned, []int{19}) {
			t.Errorf("after %d s of load, memory went back %v s later, want once, just before 20", busyUntil, returned)
		}
	}
}
