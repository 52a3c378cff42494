package bucket

import "slices"

// MaxHolds is how many holds a bucket may have. Past it checks are denied until
// one ends. It is also the most slots that a concurrency limit may have.
const MaxHolds = 10_000

// HoldID names the holds of one attempt at one check.
type HoldID uint64

// Hold sets units aside until a deadline. They are unavailable from the grant, and are charged only when
// the hold ends. If they were charged at the grant, the bucket would refill them while their holder could
// still spend them.
type Hold struct {
	ID       HoldID
	Units    Units
	Deadline Instant

	// The rest lives only in the memory of the owner that granted the hold.

	// rule is the check's, and is set until the check is concluded.
	rule *Rule
	// provisional marks the hold of a plain check that waits for its answer. It then becomes a charge or is
	// given back, where a reservation's hold stays.
	provisional bool
	// tentative holds wait for other owners, who may yet deny the check.
	tentative bool
	// logged says that a record in the log shows the hold. If it is given back, the owner must log that too.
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
	return slices.IndexFunc(b.Holds, func(h Hold) bool { return h.ID == id })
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

// Conclude tells b how the check that placed a hold came out. If it was admitted, a plain check's hold is
// charged and a reservation's stays. If not, either is given back. It reports whether the log's record of
// b is now wrong, so that the owner must write another. Repeated or late, it does nothing.
func (b *Bucket) Conclude(id HoldID, e Ending, now Instant) (outdated bool) {
	i := b.find(id)
	if i < 0 || b.Holds[i].rule == nil {
		return false
	}
	r := b.Holds[i].rule
	b.advanceKeepingRule(r, now)
	i = b.find(id)
	if i < 0 {
		return false
	}
	h := b.Holds[i]
	if e == Admitted && !h.provisional {
		b.Holds[i].rule, b.Holds[i].tentative = nil, false
		return false
	}
	b.Holds = slices.Delete(b.Holds, i, i+1)
	if e.charges(r.Limit) {
		b.Charge(r, h.Units)
		return !h.provisional
	}
	return h.logged
}

// pool adds n units to the one hold that the checks under r share while they wait for a commit, so that a
// hot bucket's list does not grow with them. Each rule has its own, because the rule decides whether units
// come out of credit. Such a hold has no deadline, since the owner ends it for every check, and so sorts last.
func (b *Bucket) pool(r *Rule, n Units) {
	i := b.poolOf(r)
	if i < 0 {
		i = len(b.Holds)
		b.Holds = append(b.Holds, Hold{Deadline: Never, provisional: true})
	}
	h := &b.Holds[i]
	h.Units, h.rule = h.Units+n, r
}

// poolOf returns the index of the hold that waiting checks under r share, or -1.
func (b *Bucket) poolOf(r *Rule) int {
	for i := len(b.Holds) - 1; i >= 0 && b.Holds[i].Deadline == Never; i-- {
		if pooled := b.Holds[i].rule; pooled == r || pooled != nil && pooled.params() == r.params() {
			return i
		}
	}
	return -1
}

// Unpool is UnpoolUnder for a bucket whose waiting checks are all under one rule.
func (b *Bucket) Unpool(n Units, e Ending, now Instant) (outdated bool) {
	return b.UnpoolUnder(b.Holds[len(b.Holds)-1].rule, n, e, now)
}

// UnpoolUnder is Conclude for the n units that one check under r put in a shared hold.
func (b *Bucket) UnpoolUnder(r *Rule, n Units, e Ending, now Instant) (outdated bool) {
	b.advanceKeepingRule(b.Holds[b.poolOf(r)].rule, now)
	i := b.poolOf(r)
	h := b.Holds[i]
	if h.Units == n {
		b.Holds = slices.Delete(b.Holds, i, i+1)
	} else {
		b.Holds[i].Units -= n
	}
	if e.charges(h.rule.Limit) {
		b.Charge(h.rule, n)
		return false
	}
	return h.logged
}

// Recorded returns b as the log should show it. The holds of plain checks that still wait are charged in
// it: if the owner dies, the next one cannot learn how they came out, and must assume that they passed.
func (b *Bucket) Recorded() Bucket {
	out := *b
	out.Log = slices.Clip(out.Log)
	if b.Past != nil && len(b.Past.Periods) > 0 {
		for i := range out.editPast().Periods {
			out.Past.Periods[i].Log = slices.Clip(out.Past.Periods[i].Log)
		}
	}
	return out.PeekRecorded()
}

// PeekRecorded is Recorded for a caller that is done with the result before b is next used. It spares
// the copy of a long log: as in Advance, what is charged goes into the room behind b's entries.
func (b *Bucket) PeekRecorded() Bucket {
	out := *b
	first := b.firstProvisional()
	if first == len(b.Holds) {
		return out
	}
	// The holds that waiting checks share come last, so most often the rest need no copy either.
	out.Holds = nil
	if first > 0 {
		out.Holds = slices.Clip(b.Holds[:first])
	}
	for i := first; i < len(b.Holds); i++ {
		if h := &b.Holds[i]; !h.provisional {
			out.Holds = append(slices.Grow(out.Holds, len(b.Holds)-i), *h)
		}
	}
	for i := first; i < len(b.Holds); i++ {
		if h := &b.Holds[i]; h.provisional {
			out.Charge(h.rule, h.Units)
		}
	}
	return out
}

// firstProvisional returns the index of the first hold of a plain check, or else how many holds b has.
func (b *Bucket) firstProvisional() (i int) {
	for i < len(b.Holds) && !b.Holds[i].provisional {
		i++
	}
	return i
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
		b.advanceKeepingRule(r, a.At)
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
		b.chargeHold(r, h, h.Units, b.roomUnder(r))
	default:
		b.chargeHold(r, h, a.Used, b.roomUnder(r))
	}
	return true
}
