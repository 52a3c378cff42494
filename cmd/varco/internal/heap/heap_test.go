package heap

import "testing"

func TestHeadroomFollowsWhatMustBeScanned(t *testing.T) {
	const mib = 1 << 20
	for name, c := range map[string]struct {
		live, scanned uint64
		want          int
	}{
		"before the first collection": {0, 0, 400},
		"a small node":                {8 * mib, 4 * mib, 200},
		"ten million plain buckets":   {900 * mib, 8 * mib, 12},
		"a heap full of pointers":     {900 * mib, 900 * mib, 100},
	} {
		if got := percent(c.live, c.scanned); got != c.want {
			t.Errorf("%s: got %d, want %d", name, got, c.want)
		}
	}
}
