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
	"slices"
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
	tick      = 200 * time.Millisecond
)

// Pace keeps the collector paced until ctx ends, unless GOGC says how to.
func Pace(ctx context.Context) {
	if os.Getenv("GOGC") != "" {
		return
	}
	samples := []metrics.Sample{{Name: "/gc/heap/live:bytes"}, {Name: "/gc/scan/total:bytes"}, {Name: "/gc/heap/allocs:bytes"}}
	var allocated allocations
	ticker := time.NewTicker(tick)
	defer ticker.Stop()
	for last := 0; ; {
		metrics.Read(samples)
		if next := percent(samples[0].Value.Uint64(), samples[1].Value.Uint64()); next != last {
			debug.SetGCPercent(next)
			last = next
		}
		if allocated.shouldReturn(samples[2].Value.Uint64()) {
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

// allocations follows how much a process allocates.
type allocations struct {
	// totals has the bytes allocated so far, at each tick of the last restAfter.
	totals []uint64
	// returned is the total when memory last went back.
	returned uint64
}

// shouldReturn takes the total at a tick. It reports true if the process is at rest, and has
// allocated enough since the last time for that to be worth a collection.
func (a *allocations) shouldReturn(total uint64) bool {
	a.totals = append(a.totals, total)
	if len(a.totals) <= int(restAfter/tick) {
		return false
	}
	recent := total - a.totals[0]
	a.totals = slices.Delete(a.totals, 0, 1)
	if recent >= minHeadroom || total-a.returned < minHeadroom {
		return false
	}
	a.returned = total
	return true
}
