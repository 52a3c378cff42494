package bucket

import (
	"math"
	"time"
)

// MaxBan is the longest that a ban lasts, and the longest that it is remembered afterwards.
const MaxBan = 366 * Day

// MaxWhoseBytes bounds the text that says whose a ban is.
const MaxWhoseBytes = 120

// BanRule says for how long a subject that runs into its limit is denied.
type BanRule struct {
	// For is the length of a first ban. Each further one is Factor times the last, up to Max.
	For    time.Duration
	Factor Scale
	Max    time.Duration
	// Forget is how long after the end of a ban the next is a first one again.
	Forget time.Duration
}

// length returns how long a subject's nth ban lasts, counting from one.
func (r *BanRule) length(nth int) time.Duration {
	length := float64(r.For) * math.Pow(float64(r.Factor)/float64(Unscaled), float64(nth-1))
	return time.Duration(math.Round(min(length, float64(r.Max))))
}

// Ban is a subject's latest ban, which is in force or still remembered. Its zero value is none.
type Ban struct {
	Since Instant `json:"since"`
	Until Instant `json:"until"`
	// Forgotten is when it stops making the next one longer.
	Forgotten Instant `json:"forgotten"`
	// Count is 1 for a first ban, 2 for the next, and so on.
	Count int `json:"count"`
	// Whose names the subject for an operator, without any secret. It is dropped when the ban ends.
	Whose string `json:"whose,omitempty"`
}

// Bans reports whether l starts bans and enforces them. Those that a limit began
// before it lost its ban, or became a shadow, are kept for a rollback, and deny nothing.
func (l *Limit) Bans() bool { return l.Ban != nil && !l.Shadow }

// LastBan returns the ban that b remembers, if any.
func (b *Bucket) LastBan() Ban {
	if b.Past == nil {
		return Ban{}
	}
	return b.Past.Ban
}

// Banned reports whether a ban is in force at b's time.
func (b *Bucket) Banned(l *Limit) bool { return b.Past != nil && b.At < b.Past.Ban.Until && l.Bans() }

// enforceBan makes c's verdict that of a banned subject. The time to retry is when the check would
// pass, which is after the ban if the bucket needs longer. A check that never fits is still told so.
func (c *Cell) enforceBan() {
	v, left := &c.Verdict, c.Bucket.Past.Ban.Until.Sub(c.Bucket.At)
	if v.Reason != TooLarge {
		v.Reason, v.Subreason, v.Retry = Banned, 0, max(v.Retry, left)
	}
	v.Delay, v.Held, v.Contended = 0, false, false
	v.Before = Standing{Reset: max(v.Before.Reset, v.Retry, left), Next: max(v.Retry, left)}
	v.After = v.Before
}

// An Offence is what an owner knows of a denied check besides its cell.
type Offence struct {
	Whose string
	// Losses are those of the bucket's partition and limit.
	Losses []Loss
	// Crowded says that the node is short of room for buckets. The ban is then forgotten when it ends.
	Crowded bool
	// GaveUp says that the check had a wait, which was too short.
	GaveUp bool
}

// StartBan bans the subject of a judged check if that has run into the limit by its own use, and reports
// whether it did.
//
// A subject is not banned for units that may not be its own. With 5/minute, three used and two charged
// for a lost owner, a check is denied, but would have passed without the crash. One that had a wait
// might have been served in time without any part of that charge.
func (c *Cell) StartBan(o Offence) (began bool) {
	b, l := &c.Bucket, c.Rule.Limit
	if !l.Bans() || c.Verdict.Reason != Exhausted {
		return false
	}
	short := c.Need - b.Available(c.Rule) - b.heldInDoubt(l)
	lost := max(b.Lost(c.Rule, o.Losses), b.unproven())
	if short <= lost || o.GaveUp && lost > 0 {
		return false
	}
	ban := Ban{Since: b.At, Count: b.LastBan().Count + 1, Whose: o.Whose}
	ban.Until = b.At.Add(l.Ban.length(ban.Count))
	ban.Forgotten = ban.Until
	if !o.Crowded {
		ban.Forgotten = ban.Until.Add(l.Ban.Forget)
	}
	b.editPast().Ban = ban
	c.enforceBan()
	c.Verdict.BanBegan = true
	return true
}

// heldInDoubt returns the held units that may never be used: those of checks that other owners may yet
// deny, and those of reservations, which may be settled for less. A slot is in use while it is held.
func (b *Bucket) heldInDoubt(l *Limit) (held Units) {
	for i := range b.Holds {
		if h := &b.Holds[i]; h.tentative || !h.provisional && l.Algorithm != Concurrency {
			held = held.plus(h.Units)
		}
	}
	return held
}

// noteUnproven remembers what a loss may have charged a token bucket. Lost lets that drain first, but in
// a bucket that stays busy it is part of the level until the bucket has been full.
func (b *Bucket) noteUnproven(l *Limit, charged Units) {
	if l.Ban != nil && l.Algorithm.Refills() && charged > 0 {
		p := b.editPast()
		p.Unproven = p.Unproven.plus(charged)
	}
}

func (b *Bucket) unproven() Units {
	if b.Past == nil {
		return 0
	}
	return b.Past.Unproven
}

// fadeBan drops what b no longer needs for bans, at b's own time.
func (b *Bucket) fadeBan() {
	if unproven := max(b.Used, 0); b.Past.Unproven > unproven {
		b.editPast().Unproven = unproven
	}
	switch ban := b.Past.Ban; {
	case ban.Count == 0:
	case ban.Forgotten <= b.At:
		b.editPast().Ban = Ban{}
	case ban.Until <= b.At && ban.Whose != "":
		b.editPast().Ban.Whose = ""
	}
}

// mergeBan takes the ban of another region's bucket of the same subject, if that ends later, and its doubt.
func (b *Bucket) mergeBan(l *Limit, other *Bucket) {
	b.noteUnproven(l, other.unproven())
	if ban := other.LastBan(); ban.Until > b.LastBan().Until {
		b.editPast().Ban = ban
	}
}

// Bans calls each with every ban that the buckets of t remember. It does not look at plain buckets.
func (t *Table[M]) Bans(each func(Key, Ban)) {
	for key, x := range t.extras {
		if x.past != nil && x.past.Ban.Count > 0 {
			each(key, x.past.Ban)
		}
	}
}
