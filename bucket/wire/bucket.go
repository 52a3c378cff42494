package wire

import "github.com/varco-limiter/varco/bucket"

// A bucket starts with its time. These are no bucket's time: each starts a part that comes
// before it, in this order, so that a bucket without that part pays nothing for it.
const (
	withCreditDetails bucket.Instant = -4 // since format 2; each credit is then followed by its details
	withPast          bucket.Instant = -3 // since format 2
	withMark          bucket.Instant = -2 // since format 2
	withConduct       bucket.Instant = -1
)

// Bucket appends b.
func Bucket(to []byte, b *bucket.Bucket) []byte {
	detailed := b.HasCreditDetails()
	if detailed {
		to = Int(to, withCreditDetails)
	}
	if b.Past != nil {
		to = past(Int(to, withPast), b.Past)
	}
	if b.Under != (bucket.Mark{}) {
		to = mark(Int(to, withMark), b.Under)
	}
	if c := &b.Conduct; c.At != 0 {
		to = Int(Int(Int(Int(Int(to, withConduct), c.At), c.Earned), c.Lost), c.Scale)
		to = Int(Int(Int(to, c.Denied), c.Heat), c.Calm)
	}
	to = tally(Int(to, b.At), &b.Tally)
	to = Int(to, len(b.Holds))
	for _, h := range b.Holds {
		to = Int(Int(Hash(to, h.ID), h.Units), h.Deadline-b.At)
	}
	to = Int(to, len(b.Credits))
	for _, c := range b.Credits {
		to = Int(Int(Hash(to, c.ID), c.Left), c.Expires)
		if detailed {
			to = Int(Int(Bytes(Bytes(to, c.Name), c.Note), c.Granted), c.Revoked)
		}
	}
	return to
}

// Bucket reads a bucket. Its slices have no room to spare, so an append to a copy
// of it never writes where another copy could see.
func (r *Reader) Bucket() (b bucket.Bucket) {
	r.BucketInto(&b)
	return b
}

// BucketInto is Bucket for a caller that reads many, and would spend as long on copying them.
func (r *Reader) BucketInto(b *bucket.Bucket) {
	*b = bucket.Bucket{}
	at := r.Instant()
	detailed := at == withCreditDetails
	if detailed {
		at = r.Instant()
	}
	if at == withPast {
		b.Past = r.past()
		at = r.Instant()
	}
	if at == withMark {
		r.mark(&b.Under)
		at = r.Instant()
	}
	if at == withConduct {
		b.Conduct = bucket.Conduct{
			At: r.Instant(), Earned: bucket.Merit(r.Int()), Lost: bucket.Merit(r.Int()),
			Scale: bucket.Scale(r.Below(int(bucket.MaxScale) + 1)), Denied: r.Instant(), Heat: r.Units(), Calm: r.Instant(),
		}
		at = r.Instant()
	}
	b.At = at
	r.tally(&b.Tally)
	b.Holds = list(r, func() bucket.Hold {
		return bucket.Hold{ID: bucket.HoldID(r.Hash()), Units: r.Units(), Deadline: b.At + r.Instant()}
	})
	b.Credits = list(r, func() bucket.Credit {
		c := bucket.Credit{ID: bucket.CreditID(r.Hash()), Left: r.Units(), Expires: r.Instant()}
		if detailed {
			c.CreditDetails = bucket.CreditDetails{Name: string(r.Bytes()), Note: string(r.Bytes()), Granted: r.Units(), Revoked: r.Units()}
		}
		return c
	})
}

// tally appends all of t but its time and its mark. Log entries go by the time since the one before.
func tally(to []byte, t *bucket.Tally) []byte {
	to = Int(Rate(Int(Int(to, t.Used), t.Rest), t.Rate), len(t.Log))
	last := t.At
	for _, e := range t.Log {
		to, last = Int(Int(to, e.At-last), e.Units), e.At
	}
	return to
}

// tally reads the rest of a t that has its time.
func (r *Reader) tally(t *bucket.Tally) {
	t.Used, t.Rest, t.Rate = r.Units(), r.Int(), r.Rate()
	at := t.At
	t.Log = list(r, func() bucket.Entry {
		at += r.Instant()
		return bucket.Entry{At: at, Units: r.Units()}
	})
}

func mark(to []byte, m bucket.Mark) []byte {
	return Int(Int(Int(Int(Int(to, m.Flags), m.Capacity), m.Variant), m.Zone), m.StartsOn)
}

func (r *Reader) mark(m *bucket.Mark) {
	m.Flags, m.Capacity, m.Variant = bucket.MarkFlags(r.Below(1<<8)), r.Units(), bucket.VariantID(r.Int())
	m.Zone, m.StartsOn = uint16(r.Below(1<<16)), uint8(r.Below(32))
}

func past(to []byte, p *bucket.Past) []byte {
	to = Int(to, len(p.Periods))
	for i := range p.Periods {
		period := &p.Periods[i]
		to = tally(mark(Int(to, period.At), period.Under), &period.Tally)
		to = Int(notes(to, period.PeriodNotes), period.Until)
	}
	to = Int(Int(notes(to, p.Current), p.Dropped.Units), p.Dropped.Until)
	to = Rate(Int(Int(to, p.Excess.Used), p.Excess.Rest), p.Excess.Rate)
	hasSharedHolds := len(p.SharedHolds) > 0
	to = Flags(Int(to, p.OverrideEnds), p.Whole, hasSharedHolds, p.Debt > 0, p.Forgiven != 0, p.Ban.Count > 0, p.Unproven > 0)
	if ban := &p.Ban; ban.Count > 0 {
		to = Bytes(Int(Int(Int(Int(to, ban.Count), ban.Since), ban.Until-ban.Since), ban.Forgotten-ban.Until), ban.Whose)
	}
	if p.Unproven > 0 {
		to = Int(to, p.Unproven)
	}
	if p.Forgiven != 0 {
		to = Int(to, p.Forgiven)
	}
	if p.Debt > 0 {
		to = Int(to, p.Debt)
	}
	if hasSharedHolds {
		to = Int(to, len(p.SharedHolds))
		for _, id := range p.SharedHolds {
			to = Hash(to, id)
		}
	}
	to = Int(to, len(p.Charges))
	var last bucket.Instant
	for _, c := range p.Charges {
		to, last = Int(Hash(to, c.ID), c.Expires-last), c.Expires
	}
	return to
}

func (r *Reader) past() *bucket.Past {
	p := new(bucket.Past)
	p.Periods = list(r, func() (period bucket.Period) {
		period.At = r.Instant()
		r.mark(&period.Under)
		r.tally(&period.Tally)
		period.PeriodNotes, period.Until = r.notes(), r.Instant()
		return period
	})
	p.Current = r.notes()
	p.Dropped = bucket.Floor{Units: r.Units(), Until: r.Instant()}
	p.Excess = bucket.Level{Used: r.Units(), Rest: r.Int(), Rate: r.Rate()}
	p.OverrideEnds = r.Instant()
	var hasSharedHolds, hasDebt, forgiven, hasBan, hasUnproven bool
	r.Flags(&p.Whole, &hasSharedHolds, &hasDebt, &forgiven, &hasBan, &hasUnproven)
	if hasBan {
		p.Ban = r.ban()
	}
	if hasUnproven {
		p.Unproven = r.Units()
	}
	if forgiven {
		p.Forgiven = r.Instant()
	}
	if hasDebt {
		p.Debt = r.Units()
	}
	if hasSharedHolds {
		p.SharedHolds = list(r, func() bucket.HoldID { return bucket.HoldID(r.Hash()) })
	}
	var last bucket.Instant
	p.Charges = list(r, func() bucket.Receipt {
		id := bucket.ChargeID(r.Hash())
		last += r.Instant()
		return bucket.Receipt{ID: id, Expires: last}
	})
	return p
}

func (r *Reader) ban() bucket.Ban {
	ban := bucket.Ban{Count: int(r.Int()), Since: r.Instant()}
	ban.Until = ban.Since + r.Instant()
	ban.Forgotten = ban.Until + r.Instant()
	ban.Whose = string(r.Bytes())
	if ban.Count < 1 {
		r.Fail()
	}
	return ban
}

func notes(to []byte, n bucket.PeriodNotes) []byte { return Int(Flags(to, n.Started), n.Shared) }

func (r *Reader) notes() (n bucket.PeriodNotes) {
	r.Flags(&n.Started)
	n.Shared = r.Units()
	return n
}
