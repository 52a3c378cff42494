package history

// confinement checks that the answer to a confined call owes nothing to a limit outside its patterns.
//
// A charge to such a limit that the answer hides needs no check here. No ledger has the draws
// in Outside, so the units are missing without a cause when that bucket next denies someone.
func (v *verifier) confinement(o *Op) {
	for _, d := range o.Outside {
		if d.Denied || d.Shown {
			v.broken(StaysConfined, nil, o.Return, "%v, though %s is outside its patterns", o, d.Limit)
		}
	}
}
