package bucket

import (
	"cmp"
	"errors"
	"slices"
	"time"
)

// A bucket remembers a charge that has an ID for ChargeKept, and up to MaxCharges at once.
const (
	ChargeKept = 5 * time.Minute
	MaxCharges = 10_000
)

// ErrTooManyCharges refuses a charge with an ID past MaxCharges.
var ErrTooManyCharges = errors.New("the bucket has had too many charges with an id in the last five minutes")

// ChargeID is a hash of the name that a charge was given. Zero is none.
type ChargeID uint64

// ChargeNamed returns the ID of the charge with this name, or zero for no name.
func ChargeNamed(name string) ChargeID {
	if name == "" {
		return 0
	}
	return max(ChargeID(CreditNamed(name)), 1)
}

// Receipt says that a bucket has had a charge.
type Receipt struct {
	ID      ChargeID
	Expires Instant
}

// Charged reports whether b has had the charge. If not, the error says whether it has no room
// to remember it.
func (b *Bucket) Charged(id ChargeID) (bool, error) {
	switch {
	case b.Past == nil:
	case slices.ContainsFunc(b.Past.Charges, func(r Receipt) bool { return r.ID == id }):
		return true, nil
	case len(b.Past.Charges) >= MaxCharges:
		return false, ErrTooManyCharges
	}
	return false, nil
}

// Remember notes a charge that b has not had before.
func (b *Bucket) Remember(id ChargeID) {
	p := b.editPast()
	p.Charges = append(p.Charges, Receipt{ID: id, Expires: b.At.Add(ChargeKept)})
}

func (b *Bucket) expireReceipts() {
	charges := b.Past.Charges
	for len(charges) > 0 && charges[0].Expires <= b.At {
		charges = charges[1:]
	}
	if len(charges) < len(b.Past.Charges) {
		b.editPast().Charges = charges
	}
}

// mergeReceipts adds those of another region's bucket of the same subject.
func (b *Bucket) mergeReceipts(other *Bucket) {
	if other.Past == nil || len(other.Past.Charges) == 0 {
		return
	}
	p := b.editPast()
	all := slices.SortedFunc(slices.Values(slices.Concat(p.Charges, other.Past.Charges)), func(x, y Receipt) int {
		return cmp.Or(cmp.Compare(x.Expires, y.Expires), cmp.Compare(x.ID, y.ID))
	})
	p.Charges = slices.Compact(all)
}
