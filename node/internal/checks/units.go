package checks

import (
	"slices"

	"github.com/varco-limiter/varco/bucket"
	"github.com/varco-limiter/varco/bucket/policy"
	"github.com/varco-limiter/varco/consensus/state"
	"github.com/varco-limiter/varco/node/internal/ticket"
)

// countedUnits is the units that one policy's limits count.
type countedUnits struct {
	policy *policy.Policy
	names  map[string]bool
}

// counts reports whether a limit of the policy in force counts a unit.
func (s *Service) counts(unit string) bool {
	p, known := s.Replica.Policy(), s.units.Load()
	if p == nil {
		return false
	}
	if known == nil || known.policy != p {
		known = &countedUnits{policy: p, names: map[string]bool{}}
		for _, l := range p.Limits {
			for _, name := range l.UnitNames() {
				known.names[name] = true
			}
		}
		s.units.Store(known)
	}
	return known.names[unit]
}

// nameUnknownUnits tells the caller, and the meter, of each unit that no limit counts. That is no
// error, since a caller may report more than is limited. But a misspelt unit would otherwise skip
// its budget without a word.
func (s *Service) nameUnknownUnits(c *bucket.Check, d *bucket.Decision) {
	for _, a := range c.Units {
		if !s.counts(a.Unit) {
			d.UnknownUnits = append(d.UnknownUnits, a.Unit)
			s.Meter.CountUnknownUnit(a.Unit)
		}
	}
}

// misnamedUnit refuses a settlement that has a unit which no limit counts, and lacks one
// that is held: a misspelling would be charged as held, without a word.
func (s *Service) misnamedUnit(reservation string, used []bucket.Amount) error {
	if !slices.ContainsFunc(used, func(a bucket.Amount) bool { return !s.counts(a.Unit) }) {
		return nil
	}
	held, priced := heldUnits(s.Replica.View(), reservation)
	unknown := slices.IndexFunc(used, func(a bucket.Amount) bool { return !s.counts(a.Unit) && !slices.Contains(priced, a.Unit) })
	if unknown < 0 {
		return nil
	}
	for _, unit := range held {
		if !slices.ContainsFunc(used, func(a bucket.Amount) bool { return a.Unit == unit }) {
			return bucket.Invalid("units."+used[unknown].Unit, "no limit counts this unit, and the reservation's own, %q, is left out", unit)
		}
	}
	return nil
}

// heldUnits returns the units that a reservation holds, and those that it has prices for, which the
// policy may since have dropped. It returns none for one that is not valid, which the router refuses.
func heldUnits(v *state.View, reservation string) (held, priced []string) {
	t, err := ticket.Open(v.Key, reservation)
	if err != nil {
		return nil, nil
	}
	for _, part := range t.Parts {
		if l := v.Policies.InForce(part.Key.Limit); l != nil && l.Unit != "" {
			held = append(held, l.Unit)
		}
		if part.Quote == nil {
			continue
		}
		for i, price := range part.Quote.Prices.All() {
			priced = append(priced, price.Unit)
			if part.Quote.Reserved[i] > 0 {
				held = append(held, price.Unit)
			}
		}
	}
	return held, priced
}
