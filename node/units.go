package node

import (
	"slices"

	"github.com/varco-limiter/varco/bucket"
	"github.com/varco-limiter/varco/consensus/state"
	"github.com/varco-limiter/varco/node/internal/ticket"
)

// misnamedUnit refuses a settlement that has a unit which no limit counts, and lacks one
// that is held: a misspelling would be charged as held, without a word. An unknown unit
// alone is no fault, as in a check, since a caller may report more than is limited.
func misnamedUnit(v *state.View, reservation string, used []bucket.Amount) error {
	p := v.Policies.Current
	if p == nil {
		return nil
	}
	unknown := slices.IndexFunc(used, func(a bucket.Amount) bool {
		return !slices.ContainsFunc(p.Limits, func(l *bucket.Limit) bool { return l.Unit == a.Unit })
	})
	if unknown < 0 {
		return nil
	}
	for _, unit := range heldUnits(v, reservation) {
		if !slices.ContainsFunc(used, func(a bucket.Amount) bool { return a.Unit == unit }) {
			return bucket.Invalid("units."+used[unknown].Unit, "no limit counts this unit, and the reservation's own, %q, is left out", unit)
		}
	}
	return nil
}

// heldUnits returns none for a reservation that is not valid, which the router refuses.
func heldUnits(v *state.View, reservation string) (units []string) {
	if t, err := ticket.Open(v.Key, reservation); err == nil {
		for _, part := range t.Parts {
			if l := v.Policies.InForce(part.Key.Limit); l != nil && l.Unit != "" {
				units = append(units, l.Unit)
			}
		}
	}
	return units
}
