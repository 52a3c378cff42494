package bucket

// When a limit loses its home, every region goes on from a copy of the same count. If it gets a
// home again, their counts are added up, and what they started with must be in the sum once.
// The old home's bucket has all of it. So each copy notes how many of its units are shared, and
// gives those up when it meets that bucket, or is sent to the new home.

// MarkShared notes that all of b's units came from its limit's home. b has been advanced under r.
func (b *Bucket) MarkShared(r *Rule) {
	p := b.editPast()
	p.Current.Shared = b.Counted(r)
	for i := range p.Periods {
		p.Periods[i].Shared = r.counter().used(p.Periods[i].Tally, r)
	}
	b.dropEmptyPast()
}

// MarkWhole notes that b is the old home's. A bucket that it is merged into drops its own
// shared units.
func (b *Bucket) MarkWhole() { b.editPast().Whole = true }

// DropShared takes the shared units out of b.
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
	b.dropEmptyPast()
}

// fade notes that some units have stopped counting. The shared ones are the oldest, and go first.
func (n *PeriodNotes) fade(expired Units) { n.Shared = max(n.Shared-max(expired, 0), 0) }
