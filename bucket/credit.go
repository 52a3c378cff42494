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

// maxCreditText bounds the names and notes of one bucket's grants together, in bytes. A grant past it
// is made all the same, and known by its ID alone.
const maxCreditText = 128 << 10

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
	// CreditDetails is zero in a grant that was made under format 1, but for a later revocation.
	CreditDetails
}

// CreditDetails is what only an operator needs to know of a grant. No decision depends on it.
type CreditDetails struct {
	// Name is the text that the credit's ID is a hash of.
	Name string `json:",omitempty"`
	Note string `json:",omitempty"`
	// Granted is how much the grant gave, and Revoked how much of that was taken back.
	Granted Units `json:",omitempty"`
	Revoked Units `json:",omitempty"`
}

// Spent returns how much of c has been spent, and false if the size of its grant is not on record.
func (c *Credit) Spent() (Units, bool) {
	if c.Granted == 0 {
		return 0, false
	}
	return c.Granted - c.Left - c.Revoked, true
}

// HasCreditDetails reports whether any of b's credits has details.
func (b *Bucket) HasCreditDetails() bool {
	return slices.ContainsFunc(b.Credits, func(c Credit) bool { return c.CreditDetails != CreditDetails{} })
}

// Grant adds c, unless b has a credit of that ID, and reports whether it did.
func (b *Bucket) Grant(c Credit) (bool, error) {
	if slices.ContainsFunc(b.Credits, func(have Credit) bool { return have.ID == c.ID }) {
		return false, nil
	}
	if len(b.Credits) >= MaxCredits {
		return false, ErrTooManyCredits
	}
	if b.creditText()+len(c.Name)+len(c.Note) > maxCreditText {
		c.Name, c.Note = "", ""
	}
	i := len(b.Credits)
	for i > 0 && b.Credits[i-1].Expires > c.Expires {
		i--
	}
	b.Credits = slices.Insert(b.Credits, i, c)
	return true, nil
}

func (b *Bucket) creditText() (bytes int) {
	for i := range b.Credits {
		bytes += len(b.Credits[i].Name) + len(b.Credits[i].Note)
	}
	return bytes
}

// Revoke takes back what is left of a grant, and returns how much that was. The grant is remembered
// as long as a spent one, so that a retry does not make it again. As when credit expires, a hold that
// counted on it is charged to the limit.
func (b *Bucket) Revoke(id CreditID) Units {
	i := slices.IndexFunc(b.Credits, func(c Credit) bool { return c.ID == id })
	if i < 0 || b.Credits[i].Left == 0 {
		return 0
	}
	b.Credits = slices.Clone(b.Credits)
	c := &b.Credits[i]
	left := c.Left
	c.Left, c.Revoked = 0, left
	if c.Expires == Never {
		c.Expires = b.At.Add(SpentCreditKept)
	}
	b.sortCredits()
	return left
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
