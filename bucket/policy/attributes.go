package policy

import (
	"maps"
	"slices"
)

// Attributes returns the names of those that p matches on or counts by, sorted.
func (p *Policy) Attributes() []string { return slices.Sorted(maps.Keys(p.slots)) }
