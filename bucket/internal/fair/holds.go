package fair

import (
	"maps"
	"slices"
)

// HoldID names one of the bucket's holds.
type HoldID uint64

// A hold counts against its tenant as a debt does. But no refill repays it before it ends.
type hold struct {
	account *account
	units   int64
	// outlasts says that it stays when its check is admitted, as a reservation's does.
	outlasts bool
}

// Hold notes that a caller holds n units. With reserved false, they are held only until its check is concluded.
func (p *Pool) Hold(c Caller, id HoldID, n int64, reserved bool) {
	p.Release(id, 0)
	a := p.open(c)
	a.holds++
	a.held += n
	a.class.held += n
	if p.holds == nil {
		p.holds = map[HoldID]hold{}
	}
	p.holds[id] = hold{a, n, reserved}
}

// Held returns the units of a hold and whether it is a reservation's, if p knows of it.
func (p *Pool) Held(id HoldID) (units int64, reserved, known bool) {
	h, known := p.holds[id]
	return h.units, h.outlasts, known
}

// Holds reports whether a hold is a caller's.
func (p *Pool) Holds(c Caller, id HoldID) bool {
	a := p.holds[id].account
	return a != nil && a.tenant == c.Tenant
}

// Release ends a hold, and charges its tenant what was used.
func (p *Pool) Release(id HoldID, used int64) {
	h, known := p.holds[id]
	if !known {
		return
	}
	delete(p.holds, id)
	a := h.account
	a.holds--
	a.held -= h.units
	a.class.held -= h.units
	a.owe(float64(used))
	p.closeIfClear(a)
}

// Keep ends every hold but the given ones, and charges each in full, as one that runs out is.
func (p *Pool) Keep(ids []HoldID) {
	gone := maps.Clone(p.holds)
	for _, id := range ids {
		delete(gone, id)
	}
	// In order, so that a replay rounds the same way each time.
	for _, id := range slices.Sorted(maps.Keys(gone)) {
		p.Release(id, gone[id].units)
	}
}
