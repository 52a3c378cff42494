package bucket

import (
	"cmp"
	"crypto/sha256"
	"encoding/binary"
	"errors"
	"slices"
)

// MaxCredits is how many grants a bucket remembers at once.
const MaxCredits = 1000

// SpentCreditKept is how long a grant that never expires is remembered after its
// last unit is spent, so that a retried webhook still finds it.
const SpentCreditKept = 30 * Day

// ErrTooManyCredits refuses a grant past MaxCredits.
var ErrTooManyCredits = errors.New("the bucket has too many grants that have yet to expire")

// CreditID is a hash of the name that a grant was given.
type CreditID uint64

// CreditNamed returns the ID of the grant with this name.
func CreditNamed(name string) CreditID {
	sum := sha256.Sum256([]byte(name))
	return CreditID(binary.BigEndian.Uint64(sum[:]))
}

// Credit is what is left of one grant. It is spent after the limit's own units,
// soonest expiry first, and outlives windows.
type Credit struct {
	ID   CreditID
	Left Units
	// Expires is Never for a grant without an expiry.
	Expires Instant
}

// Grant adds c, unless b has a credit of that ID, and reports whether it did.
func (b *Bucket) Grant(c Credit) (bool, error) {
	if slices.ContainsFunc(b.Credits, func(have Credit) bool { return have.ID == c.ID }) {
		return false, nil
	}
	if len(b.Credits) >= MaxCredits {
		return false, ErrTooManyCredits
	}
	i := len(b.Credits)
	for i > 0 && b.Credits[i-1].Expires > c.Expires {
		i--
	}
	b.Credits = slices.Insert(b.Credits, i, c)
	return true, nil
}

// mergeCredits adds the credit that another region gave the same subject. A grant that both
// were sent counts once, with the less that is left of it.
func (b *Bucket) mergeCredits(others []Credit) {
	if len(others) == 0 {
		return
	}
	b.Credits = slices.Clone(b.Credits)
	for _, c := range others {
		if i := slices.IndexFunc(b.Credits, func(have Credit) bool { return have.ID == c.ID }); i < 0 {
			b.Credits = append(b.Credits, c)
		} else if c.Left < b.Credits[i].Left {
			b.Credits[i] = c
		}
	}
	b.sortCredits()
}

// OnCredit reports whether taking n more units would reach b's credit.
func (b *Bucket) OnCredit(r *Rule, n Units) bool {
	return b.credit() > 0 && n > b.free(r)-b.Held()
}

func (b *Bucket) credit() (left Units) {
	for i := range b.Credits {
		left = left.plus(b.Credits[i].Left)
	}
	return left
}

// spendCredit takes up to n units and returns how many it took.
func (b *Bucket) spendCredit(n Units) (spent Units) {
	if n == 0 {
		return 0
	}
	b.Credits = slices.Clone(b.Credits)
	for i := range b.Credits {
		c := &b.Credits[i]
		take := min(c.Left, n-spent)
		c.Left, spent = c.Left-take, spent+take
		if c.Left == 0 && c.Expires == Never {
			c.Expires = b.At.Add(SpentCreditKept)
		}
	}
	b.sortCredits()
	return spent
}

func (b *Bucket) sortCredits() {
	slices.SortStableFunc(b.Credits, func(x, y Credit) int { return cmp.Compare(x.Expires, y.Expires) })
}
