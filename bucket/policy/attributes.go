package policy

import (
	"maps"
	"slices"

	"github.com/varco-limiter/varco/bucket/policy/internal/filter"
)

// normalised has the attributes whose values a request may spell in several ways. Stored
// policies hold values in those spellings, so to normalise another attribute, or one of
// these another way, needs a field in the compiled form that says so.
var normalised = map[string]filter.Slot{"ip": filter.IP, "method": filter.Method, "path": filter.Path}

// maxSlotted is how many attributes a request has room for.
const maxSlotted = filter.MaxSlots - int(filter.Path) - 1

// Attributes returns the names of those that p matches on or counts by, sorted.
func (p *Policy) Attributes() []string { return slices.Sorted(maps.Keys(p.slots)) }

// slotted returns an attribute of a policy that is being built, and gives it a slot if
// it has none yet.
func (p *Policy) slotted(name string) attribute {
	slot, known := p.slots[name]
	if !known {
		slot, known = normalised[name]
	}
	if !known {
		slot = filter.Path + 1 + filter.Slot(len(p.slots))
	}
	p.slots[name] = slot
	return attribute{name: name, slot: slot}
}
