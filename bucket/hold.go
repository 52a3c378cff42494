package bucket

import "slices"

// MaxHolds is how many holds a bucket may have. Past it checks are denied until
// one ends. It is also the most slots that a concurrency limit may have.
const MaxHolds = 10_000

// HoldID names the holds of one attempt at one check.
type HoldID uint64

// Hold sets units aside until a deadline. They are unavailable from the grant,
// and are charged only when it ends: charged at the grant, they would refill
// while still out.
type Hold struct {
	ID       HoldID
	Units    Units
	Deadline Instant

	// The rest lives only in the memory of the owner that granted the hold.

	// rule is set until the check is concluded.
	rule *Rule
	// short holds stand in for a charge, and end when the check is concluded.
	short bool
	// tentative holds wait for other owners, who may yet deny the check.
	tentative bool
	// logged says that a record shows the hold, so its end needs one too.
	logged bool
}

// Held returns how many units b's holds set aside.
func (b *Bucket) Held() (held Units) {
	for i := range b.Holds {
		held = held.plus(b.Holds[i].Units)
	}
	return held
}

// Unconcluded reports whether a check is still waiting on one of b's holds.
func (b *Bucket) Unconcluded() bool {
	return slices.ContainsFunc(b.Holds, func(h Hold) bool { return h.rule != nil })
}

func (b *Bucket) tentative() (held Units) {
	for i := range b.Holds {
		if b.Holds[i].tentative {
			held += b.Holds[i].Units
		}
	}
	return held
}

func (b *Bucket) hold(h Hold) {
	i := len(b.Holds)
	for i > 0 && b.Holds[i-1].Deadline > h.Deadline {
		i--
	}
	b.Holds = slices.Insert(b.Holds, i, h)
}

func (b *Bucket) find(id HoldID) int {
	for i := range b.Holds {
		if b.Holds[i].ID == id {
			return i
		}
	}
	return -1
}

// Ending is how a check that placed holds came out.
type Ending uint8

// The endings.
const (
	Admitted  Ending = iota
	Denied           // by another owner
	Abandoned        // it is tried again, or answered from a lease
)

func (e Ending) charges(l *Limit) bool { return e == Admitted || e == Denied && l.ChargeAlways }

// Conclude ends the wait of a check's hold. If the check was admitted, a short
// hold is charged and a reservation stays; if not, either is given back. It
// reports whether b's record is now wrong. Repeated or late, it does nothing.
func (b *Bucket) Conclude(id HoldID, e Ending, now Instant) (outdated bool) {
	i := b.find(id)
	if i < 0 || b.Holds[i].rule == nil {
		return false
	}
	r := b.Holds[i].rule
	b.pass(r, now)
	if i = b.find(id); i < 0 {
		return false
	}
	h := b.Holds[i]
	if e == Admitted && !h.short {
		b.Holds[i].rule, b.Holds[i].tentative = nil, false
		return false
	}
	b.Holds = slices.Delete(b.Holds, i, i+1)
	if e.charges(r.Limit) {
		b.Charge(r, h.Units)
		return !h.short
	}
	return h.logged
}

// pool adds n units to the one hold that all checks waiting for a commit share,
// so that a hot bucket's list does not grow with them. It has no deadline, and so
// is last: its owner ends every such wait itself.
func (b *Bucket) pool(r *Rule, n Units) {
	if last := len(b.Holds) - 1; last < 0 || b.Holds[last].Deadline != Never {
		b.Holds = append(b.Holds, Hold{Deadline: Never, short: true})
	}
	h := &b.Holds[len(b.Holds)-1]
	h.Units, h.rule = h.Units+n, r
}

// Unpool is Conclude for the n units that one check put in the shared hold.
func (b *Bucket) Unpool(n Units, e Ending, now Instant) (outdated bool) {
	h := b.Holds[len(b.Holds)-1]
	b.pass(h.rule, now)
	if last := len(b.Holds) - 1; h.Units == n {
		b.Holds = b.Holds[:last]
	} else {
		b.Holds[last].Units -= n
	}
	if e.charges(h.rule.Limit) {
		b.Charge(h.rule, n)
		return false
	}
	return h.logged
}

// Recorded returns b as a record shows it: with its short holds charged, since
// whoever reads the record cannot learn how their checks ended.
func (b *Bucket) Recorded() Bucket {
	out := Bucket{Tally: b.Tally, Holds: b.Holds, Credits: b.Credits, Conduct: b.Conduct, Past: b.Past}
	out.Log = slices.Clip(out.Log)
	if b.Past != nil && len(b.Past.Periods) > 0 {
		for i := range out.edit().Periods {
			out.Past.Periods[i].Log = slices.Clip(out.Past.Periods[i].Log)
		}
	}
	var rule *Rule
	var units Units
	short := 0
	for i := range b.Holds {
		if h := &b.Holds[i]; h.short {
			rule, units, short = h.rule, units.plus(h.Units), short+1
		}
	}
	if short == 0 {
		return out
	}
	if out.Holds = nil; short < len(b.Holds) {
		out.Holds = slices.DeleteFunc(slices.Clone(b.Holds), func(h Hold) bool { return h.short })
	}
	out.Charge(rule, units)
	return out
}

// MarkLogged notes that a record now shows each of b's holds.
func (b *Bucket) MarkLogged() {
	for i := range b.Holds {
		b.Holds[i].logged = true
	}
}

// AsHeld is the Used of an amendment that charges what was held.
const AsHeld Units = -1

// Amendment settles a reservation's hold, or with a Deadline extends it.
type Amendment struct {
	Hold     HoldID
	Used     Units
	Deadline Instant
	// At is when it was asked for. One that reaches the owner through the log is
	// applied as of then, so an outage does not make it late.
	At Instant
}

// Amend applies a, and reports whether the hold was there. A hold settles once:
// late or repeated, a settlement finds nothing.
func (b *Bucket) Amend(r *Rule, a Amendment) bool {
	if b.find(a.Hold) >= 0 {
		b.pass(r, a.At)
	}
	i := b.find(a.Hold)
	if i < 0 {
		return false
	}
	h := b.Holds[i]
	b.Holds = slices.Delete(b.Holds, i, i+1)
	switch {
	case a.Deadline != 0:
		h.Deadline = max(a.Deadline, b.At+1)
		b.hold(h)
		b.keepPeriodsForHolds(r)
	case a.Used == AsHeld:
		b.Charge(r, h.Units)
	default:
		b.Charge(r, a.Used)
	}
	return true
}
