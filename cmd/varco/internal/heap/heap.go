// Package heap paces the garbage collector for a node.
//
// Go's default lets the heap double between collections. That is wrong for a node
// both ways: with few buckets it collects every few megabytes of gRPC's garbage, and with many
// it doubles the memory of tables that have no pointers, and so cost nothing to keep.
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
)

// Pace keeps the collector paced until ctx ends, unless GOGC says how to.
func Pace(ctx context.Context) {
	if os.Getenv("GOGC") != "" {
		return
	}
	samples := []metrics.Sample{{Name: "/gc/heap/live:bytes"}, {Name: "/gc/scan/total:bytes"}}
	ticker := time.NewTicker(200 * time.Millisecond)
	defer ticker.Stop()
	for last := 0; ; {
		metrics.Read(samples)
		if next := percent(samples[0].Value.Uint64(), samples[1].Value.Uint64()); next != last {
			debug.SetGCPercent(next)
			last = next
		}
		select {
		case <-ctx.Done():
			return
		case <-ticker.C:
		}
	}
}

// percent returns the GOGC to set. The heap may grow by as much as a collection has to scan, which
// costs the CPU that Go's default does, plus an eighth of the pointer-free rest, for growing tables.
func percent(live, scanned uint64) int {
	headroom := max(minHeadroom, scanned, live/8)
	return int(100 * headroom / max(live, runtimeFloor))
}
