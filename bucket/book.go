package bucket

import (
	"slices"
	"time"
)

// Book is every bucket of a policy in one process, with no cluster around it:
// what a replay decides with.
type Book struct {
	// Gate, if set, may deny the judged cells of a check for those that wait. It returns whether the
	// check still passes.
	Gate func(cells []Cell, passed bool) bool
	// MayWait says that a denial would only begin a wait, and so counts for nothing.
	MayWait bool

	// Each bucket's note is its limit's place in limits.
	table  Table[int32]
	limits []*Limit
	places map[LimitID]int32
	now    Instant
	// sweepAt is the size at which refilled buckets are next dropped.
	sweepAt int
	// lastHold is the ID of the last reservation.
	lastHold HoldID
	shares   Shares
	accounts Accounts

	cells    []Cell
	verdicts []Verdict
}

// NewBook returns a book of full buckets.
func NewBook() *Book { return &Book{places: map[LimitID]int32{}} }

// Len returns how many buckets b keeps.
func (b *Book) Len() int { return b.table.Len() }

// Decide answers a check. A time earlier than one before it counts as that one.
func (b *Book) Decide(draws []Draw, now Instant, d *Decision) {
	b.load(draws, now)
	b.apply(draws, b.gate(b.judge()), &Act{}, d)
}

// Charge takes usage after the fact, or refunds it.
func (b *Book) Charge(draws []Draw, now Instant, d *Decision) {
	b.load(draws, now)
	b.judge()
	Waive(b.cells)
	b.apply(draws, true, &Act{}, d)
}

// A Reservation is what a Book needs to settle one.
type Reservation struct {
	hold  HoldID
	draws []Draw
	// units are the check's, for the limits with prices.
	units []Amount
}

// Of returns r with the units of the check that made it. Under prices, a settlement charges those that it leaves out.
func (r Reservation) Of(c *Check) Reservation {
	r.units = slices.Clone(c.Units)
	return r
}

// Reserve answers a check whose units are held until it is settled, or for ttl.
func (b *Book) Reserve(draws []Draw, now Instant, ttl time.Duration, d *Decision) Reservation {
	b.load(draws, now)
	b.lastHold += HoldIDStep
	b.apply(draws, b.gate(b.judge()), &Act{Hold: b.lastHold, ReserveUntil: b.now.Add(ttl)}, d)
	return Reservation{hold: b.lastHold, draws: slices.Clone(draws)}
}

// Settle ends a reservation with the units that were used. One that was denied, or has run out,
// changes nothing.
func (b *Book) Settle(r Reservation, used []Amount, now Instant) error {
	b.now = max(b.now, now)
	for _, d := range r.draws {
		units, err := d.Rule.SettledAt(d.Rule.Prices.Quote(r.units), used)
		if err != nil {
			return err
		}
		if s, ok := b.table.Find(d.Key()); ok {
			var bucket Bucket
			b.table.Load(s, &bucket)
			a := Amendment{Hold: r.hold, Used: units, At: b.now}
			if bucket.Amend(d.Rule, a) {
				b.shares.Amend(d.Key(), a)
			}
			b.table.Store(s, &bucket)
		}
	}
	return nil
}

// load gives each draw a cell with its bucket.
func (b *Book) load(draws []Draw, now Instant) {
	b.now = max(b.now, now)
	b.cells, b.verdicts = b.cells[:0], b.verdicts[:0]
	for i := range draws {
		b.cells = append(b.cells, Cell{Draw: draws[i]})
		b.Load(&b.cells[i], now)
	}
}

// Load gives a new cell a copy of its draw's bucket, as it is at a time.
func (b *Book) Load(c *Cell, now Instant) {
	if c.Rule.Bucketless() {
		return
	}
	if s, ok := b.table.Find(c.Key()); ok {
		b.table.Load(s, &c.Bucket)
	}
	c.Bucket.Advance(c.Rule, max(b.now, now))
}

// Shares returns what the tenants of its fair buckets owe.
func (b *Book) Shares() (*Shares, *Accounts) { return &b.shares, &b.accounts }

func (b *Book) gate(passed bool) bool {
	if b.Gate == nil {
		return passed
	}
	return b.Gate(b.cells, passed)
}

// judge gives the cells their verdicts, by their buckets and then by their shares.
func (b *Book) judge() (passed bool) {
	passed = Judge(b.cells)
	for i := range b.cells {
		c := &b.cells[i]
		b.shares.Judge(c, &b.accounts)
		b.shares.Ask(c, b.MayWait)
		passed = passed && (c.Verdict.Reason == Fits || c.Rule.Limit.Shadow)
	}
	return passed
}

// apply takes what the judged cells take, and stores them.
func (b *Book) apply(draws []Draw, passed bool, act *Act, d *Decision) {
	counts := passed || !b.MayWait
	for i := 0; counts && i < len(b.cells); i++ {
		if c := &b.cells[i]; c.Rule.Limit.Reputation != nil {
			c.Observe(true)
		}
		if !passed {
			b.cells[i].StartBan(Offence{})
		}
		b.shares.Take(&b.cells[i], passed, act)
	}
	if counts {
		Apply(b.cells, passed, act)
	}
	for i := range b.cells {
		c := &b.cells[i]
		if !c.Rule.Bucketless() {
			*b.table.Note(b.table.Put(c.Key(), &c.Bucket)) = b.place(c.Rule.Limit)
		}
		b.verdicts = append(b.verdicts, c.Verdict)
	}
	d.Combine(draws, b.verdicts)
	if !counts {
		b.cells = b.cells[:0]
	}
	if b.table.Len() >= b.sweepAt {
		b.sweep()
	}
}

// Cells returns those of the last check, until the next. A denial that counts for nothing has none.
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
	b.shares.Sweep(b.now, func(key Key) bool {
		_, listed := b.table.Find(key)
		return listed
	})
	b.sweepAt = max(2*b.table.Len(), 64)
}
