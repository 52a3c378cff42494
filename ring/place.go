// Package ring says who is there and proposes who should own what.
//
// Neither is binding. Two nodes may see different members at one time, and a
// crash takes seconds to show here, so nothing that must be right may rest on
// this package: only the region's log makes an owner.
package ring

import (
	"slices"

	"github.com/buraksezer/consistent"
	"github.com/cespare/xxhash/v2"
)

const (
	// pointsPerName is enough that a join moves little more than the share of
	// the newcomer.
	pointsPerName = 200
	// maxLoad bounds a name's partitions, as a multiple of the mean.
	maxLoad = 1.10
)

// Place returns, for each partition, the index in names of its proposed owner,
// or nil if there are no names. The order of names does not change who gets
// what, and a repeated name counts once, at its first index.
func Place(names []string, partitions int) []int {
	if len(names) == 0 {
		return nil
	}
	var places []consistent.Member
	for _, name := range slices.Compact(slices.Sorted(slices.Values(names))) {
		places = append(places, place{name: name, index: slices.Index(names, name)})
	}
	ring := consistent.New(places, consistent.Config{
		Hasher: hasher{}, PartitionCount: partitions, ReplicationFactor: pointsPerName, Load: maxLoad,
	})
	owners := make([]int, partitions)
	for p := range owners {
		owners[p] = ring.GetPartitionOwner(p).(place).index
	}
	return owners
}

type place struct {
	name  string
	index int
}

func (p place) String() string { return p.name }

type hasher struct{}

func (hasher) Sum64(b []byte) uint64 { return xxhash.Sum64(b) }
