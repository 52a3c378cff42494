package history

import (
	"fmt"
	"slices"
	"time"
)

// grant is credit that may have been there to spend in its span.
type grant struct {
	span
	id    string
	units amount
	// surely is when it was there, but for what had been spent of it.
	surely span
	// revoked says that a revocation ended its span.
	revoked bool
}

func (l *ledger) enterGrant(t *timeline, o *Op, d Draw) {
	expires := t.expiry(o)
	g := grant{id: o.ID, span: span{o.Call, expires.until}, units: units(d.Units), surely: span{Forever, -Forever}}
	if t.tookEffect(l.limit, o) {
		g.surely = span{o.Return, expires.from}
	}
	l.grants = append(l.grants, g)
}

// enterRevocation ends a grant as an expiry would, at some time during the call. One that failed
// may end it at any time after it began, and one that found nothing may have come before the grant.
func (l *ledger) enterRevocation(t *timeline, o *Op) {
	ends := o.Return
	if l.limit.Blocks {
		ends += blockSpent
	}
	for i := range l.grants {
		g := &l.grants[i]
		if g.id != o.ID {
			continue
		}
		g.surely.until = min(g.surely.until, o.Call)
		if o.Answer == Changed && t.tookEffect(l.limit, o) {
			g.until, g.revoked = min(g.until, ends), true
		}
	}
}

// granted returns the most credit that can have been spent in s.
func granted(grants []grant, s span) (sum amount) {
	for _, g := range grants {
		if g.overlaps(s) {
			sum += g.units
		}
	}
	return sum
}

// purse follows how much credit a bucket's admissions prove to be spent.
type purse struct {
	grants []grant
	// proofs has the least that was spent in all by each time.
	proofs []charge
	// holds says that an admission may only have set its credit aside, which proves nothing later.
	holds bool
}

func newPurse(grants []grant, entries []sure) *purse {
	holds := slices.ContainsFunc(entries, func(e sure) bool { return e.op != nil && (e.op.Verb == Reserve || e.op.spansOwners()) })
	grants = slices.Clone(grants)
	for i, g := range grants {
		if g.revoked {
			grants[i].units = min(g.units, takenIn(entries, g.span))
		}
	}
	return &purse{grants: grants, holds: holds}
}

// takenIn returns the most that the entries can have taken of a grant that was there in s.
// A lease may not have heard of its end.
func takenIn(entries []sure, s span) (taken amount) {
	for _, e := range entries {
		if e.op == nil || e.op.Degraded || s.overlaps(span{e.op.Call, max(e.op.Return, e.ends, e.debtBy)}) {
			taken += max(e.held, e.charged) + e.debt
		}
	}
	return taken
}

// pays reports whether credit explains an admission in s, of at least need units, that put
// the bucket over its capacity with what was charged since a time. Either credit paid for all
// of that excess, or the bucket was in debt and credit paid for all of this admission.
func (p *purse) pays(s span, since time.Duration, over, need amount) bool {
	if over > granted(p.grants, span{min(since, s.from), s.until}) && need > granted(p.grants, s) || len(p.grants) == 0 {
		return false
	}
	spent := min(p.spentBefore(since)+over, p.spentBefore(s.from)+need)
	if !p.holds {
		p.proofs = append(p.proofs, charge{s.until, spent})
	}
	return spent <= granted(p.grants, span{-Forever, s.until})
}

func (p *purse) spentBefore(t time.Duration) (spent amount) {
	for _, proof := range p.proofs {
		if proof.at < t {
			spent = max(spent, proof.amount)
		}
	}
	return spent
}

// String ends the sentence of a violation.
func (p *purse) String() string {
	if len(p.grants) == 0 {
		return ""
	}
	return fmt.Sprintf(", which is more than credit explains (%v granted in all)", granted(p.grants, always))
}

// creditLeft returns the least that is left in s of the grants that were made since a time,
// if every unit that others than o took since then came out of them. It may be negative.
func (l *ledger) creditLeft(since time.Duration, o *Op, s span) (left amount) {
	for _, g := range l.grants {
		if g.from >= since && g.coversSurely(s) {
			left += g.units
		}
	}
	for _, e := range l.possible {
		if e.op != o && e.begins <= s.until && e.ends >= since {
			left -= max(e.held, e.charged)
		}
	}
	return left
}

func (g grant) coversSurely(s span) bool { return g.surely.from < s.from && s.until < g.surely.until }
