package bucket

import "slices"

// SettledAt is Settled for a reservation that may have a quote, which then decides in r's place.
func (r *Rule) SettledAt(q *Quote, used []Amount) (Units, error) {
	if q != nil {
		return q.Settled(r.Limit, used)
	}
	return r.Settled(used)
}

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
