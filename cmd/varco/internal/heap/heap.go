// Package heap paces the garbage collector for a node.
//
// Go's default lets the heap double between collections. That is wrong for a node
// both ways: with few buckets it collects every few megabytes of gRPC's garbage, and with many
// it doubles the memory of tables that have no pointers, and so cost nothing to keep.
//
// The runtime also keeps the pages that garbage took, up to its next goal. A node that has come to
// rest gives them back.
package heap

import (
	"context"
	"os"
	"runtime/debug"
	"runtime/metrics"
	"time"
)

const (
	// minHeadroom is the garbage that may gather between collections, at least.
	minHeadroom = 16 << 20
	// runtimeFloor is the heap below which the runtime does not collect at 100 percent.
	// It scales with the percentage.
	runtimeFloor = 4 << 20
	// restAfter is how long a node at rest takes to allocate minHeadroom, at least. By then
	// the log's cache has let go of the last large entries too.
	restAfter = 20 * time.Second
)

// Pace keeps the collector paced until ctx ends, unless GOGC says how to.
func Pace(ctx context.Context) {
	if os.Getenv("GOGC") != "" {
		return
	}
	samples := []metrics.Sample{{Name: "/gc/heap/live:bytes"}, {Name: "/gc/scan/total:bytes"}, {Name: "/gc/heap/allocs:bytes"}}
	quiet := lull{since: time.Now()}
	ticker := time.NewTicker(200 * time.Millisecond)
	defer ticker.Stop()
	for last := 0; ; {
		metrics.Read(samples)
		if next := percent(samples[0].Value.Uint64(), samples[1].Value.Uint64()); next != last {
			debug.SetGCPercent(next)
			last = next
		}
		if quiet.becomesRest(samples[2].Value.Uint64(), time.Now()) {
			debug.FreeOSMemory()
		}
		select {
		case <-ctx.Done():
			return
		case <-ticker.C:
		}
	}
}

// percent returns the GOGC to set. The heap may grow by as much as a collection has to scan, which
// costs the CPU that Go's default does, or by a sixteenth, since a collection also sweeps the pointer-free rest.
func percent(live, scanned uint64) int {
	headroom := max(minHeadroom, scanned, live/16)
	return int(100 * headroom / max(live, runtimeFloor))
}

// A lull is a time in which less than minHeadroom was allocated.
type lull struct {
	since time.Time
	// allocated is the process's total when it began.
	allocated uint64
	rested    bool
}

// becomesRest takes the bytes allocated so far, and reports true once in each lull that lasts.
func (l *lull) becomesRest(allocated uint64, now time.Time) bool {
	if allocated-l.allocated >= minHeadroom {
		*l = lull{since: now, allocated: allocated}
	}
	if l.rested || now.Sub(l.since) < restAfter {
		return false
	}
	l.rested = true
	return true
}
