package bucket

import "slices"

// When a limit loses its home, every region goes on from a copy of the same count. If it gets a
// home again, their counts are added up, and what they started with must be in the sum once.
// The old home's bucket has all of it. So each copy notes how many of its units are shared, and
// gives those up when it meets that bucket, or is sent to the new home.
//
// The copies have the home's holds too, and only the region that granted one hears how it ends.
// In the others it runs out, and is charged as held. The old home's bucket answers for each such
// hold, so what a copy charges for it is shared as well, up to what was held.

// MarkShared notes that all of b's units and holds came from its limit's home. b has been advanced under r.
func (b *Bucket) MarkShared(r *Rule) {
	p := b.editPast()
	p.Current.Shared = b.Counted(r)
	for i := range p.Periods {
		p.Periods[i].Shared = r.counter().used(p.Periods[i].Tally, r)
	}
	p.SharedHolds = nil
	// A slot is never charged, and Merge keeps a hold that both sides have only once.
	if r.Limit.Algorithm != Concurrency {
		for _, h := range b.Holds {
			p.SharedHolds = append(p.SharedHolds, h.ID)
		}
	}
	b.dropEmptyPast()
}

// chargeHold charges n units for a hold that has just been taken out of b, given the room that the
// limit has.
func (b *Bucket) chargeHold(r *Rule, h Hold, n, room Units) {
	if b.Past == nil || !slices.Contains(b.Past.SharedHolds, h.ID) {
		b.spend(r, n, room)
		return
	}
	before := b.Counted(r)
	b.spend(r, n, room)
	shared := min(max(b.Counted(r)-before, 0), h.Units) // What credit paid for is in no count.
	p := b.editPast()
	p.SharedHolds = slices.DeleteFunc(slices.Clone(p.SharedHolds), func(id HoldID) bool { return id == h.ID })
	p.Current.Shared += shared
	for i := range p.Periods {
		p.Periods[i].Shared += shared
	}
	b.dropEmptyPast()
}

// MarkWhole notes that b is the old home's. A bucket that it is merged into drops its own
// shared units.
func (b *Bucket) MarkWhole() { b.editPast().Whole = true }

// DropShared takes the shared units and holds out of b.
func (b *Bucket) DropShared(r *Rule) {
	if b.Past == nil {
		return
	}
	p, c := b.editPast(), r.counter()
	b.Tally = c.dropOldest(b.Tally, r, p.Current.Shared)
	p.Excess.addTokens(-p.Current.Shared)
	p.Current.Shared = 0
	for i := range p.Periods {
		period := &p.Periods[i]
		period.Tally = c.dropOldest(period.Tally, r, period.Shared)
		period.Shared = 0
	}
	if len(p.SharedHolds) > 0 {
		b.Holds = slices.DeleteFunc(slices.Clone(b.Holds), func(h Hold) bool { return slices.Contains(p.SharedHolds, h.ID) })
		p.SharedHolds = nil
	}
	b.dropEmptyPast()
}

// fade notes that some units have stopped counting. The shared ones are the oldest, and go first.
func (n *PeriodNotes) fade(expired Units) { n.Shared = max(n.Shared-max(expired, 0), 0) }
