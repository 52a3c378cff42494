package bucket

import "slices"

// Settled returns what a settlement charges under r, given the units that were used. It is AsHeld
// if they do not name the limit's unit.
func (r *Rule) Settled(used []Amount) (Units, error) {
	l := r.Limit
	i := slices.IndexFunc(used, func(a Amount) bool { return a.Unit == l.Unit })
	if i < 0 {
		return AsHeld, nil
	}
	units, fits := used[i].Units.Times(r.Cost)
	if !fits {
		return 0, Invalid("units."+l.Unit, "is more than %d at the cost of limit %q", MaxUnits, l.Name)
	}
	return units, nil
}
