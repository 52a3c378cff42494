package bucket

// Book is every bucket of a policy in one process, with no cluster around it:
// what a replay decides with.
type Book struct {
	// Each bucket's note is its limit's place in limits.
	table  Table[int32]
	limits []*Limit
	places map[LimitID]int32
	now    Instant
	// sweepAt is the size at which refilled buckets are next dropped.
	sweepAt int

	cells    []Cell
	verdicts []Verdict
}

// NewBook returns a book of full buckets.
func NewBook() *Book { return &Book{places: map[LimitID]int32{}} }

// Len returns how many buckets b keeps.
func (b *Book) Len() int { return b.table.Len() }

// Decide answers a check. A time earlier than one before it counts as that one.
func (b *Book) Decide(draws []Draw, now Instant, d *Decision) {
	b.now = max(b.now, now)
	b.cells, b.verdicts = b.cells[:0], b.verdicts[:0]
	for i := range draws {
		b.cells = append(b.cells, Cell{Draw: draws[i]})
		if c := &b.cells[i]; !c.Rule.Bucketless() {
			if s, ok := b.table.Find(c.Key()); ok {
				b.table.Load(s, &c.Bucket)
			}
			c.Bucket.Advance(c.Rule, b.now)
		}
	}
	passed := Judge(b.cells)
	for i := range b.cells {
		if c := &b.cells[i]; c.Rule.Limit.Reputation != nil {
			c.Observe(true)
		}
	}
	Apply(b.cells, passed, &Act{})
	for i := range b.cells {
		c := &b.cells[i]
		if !c.Rule.Bucketless() {
			*b.table.Note(b.table.Put(c.Key(), &c.Bucket)) = b.place(c.Rule.Limit)
		}
		b.verdicts = append(b.verdicts, c.Verdict)
	}
	d.Combine(draws, b.verdicts)
	if b.table.Len() >= b.sweepAt {
		b.sweep()
	}
}

// Cells returns those of the last check, until the next.
func (b *Book) Cells() []Cell { return b.cells }

func (b *Book) place(l *Limit) int32 {
	place, ok := b.places[l.ID]
	if !ok {
		place, b.limits = int32(len(b.limits)), append(b.limits, l)
		b.places[l.ID] = place
	}
	b.limits[place] = l
	return place
}

// sweep runs each time the book has doubled, so it costs a constant per check.
func (b *Book) sweep() {
	var rule Rule
	var bucket Bucket
	for s := Slot(b.table.Len() - 1); s >= 0; s-- {
		b.table.Load(s, &bucket)
		b.limits[*b.table.Note(s)].Resting(&bucket, nil, &rule)
		bucket.Advance(&rule, b.now)
		if bucket.Full(&rule) {
			b.table.Delete(s)
		}
	}
	b.sweepAt = max(2*b.table.Len(), 64)
}
