package usage

import (
	"cmp"
	"time"

	"github.com/varco-limiter/varco/bucket"
)

// maxCount is where a sum saturates, far enough below overflow to add to and to pack.
const maxCount = 1 << 60

// Counts are the columns of a bill.
type Counts struct {
	// Used is what was admitted, charged or settled, less what was refunded. It is negative where a
	// refund arrives on a later day than its charge.
	Used bucket.Units `json:"used,omitempty"`
	// FromCredit is the part of Used that grants paid for.
	FromCredit bucket.Units `json:"from_credit,omitempty"`
	// Unconfirmed is what blocks and reservations held until they ran out. It is no part of Used.
	Unconfirmed bucket.Units `json:"unconfirmed,omitempty"`
	// Denied is how many checks the limit denied.
	Denied int64 `json:"denied,omitempty"`
}

// Plus returns the sum of c and other.
func (c Counts) Plus(other Counts) Counts {
	return Counts{
		Used: sum(c.Used, other.Used), FromCredit: sum(c.FromCredit, other.FromCredit),
		Unconfirmed: sum(c.Unconfirmed, other.Unconfirmed), Denied: sum(c.Denied, other.Denied),
	}
}

func sum[T ~int64](a, b T) T { return min(max(a+b, -maxCount), maxCount) }

// By is the span of a row.
type By uint8

// The spans.
const (
	ByDay By = iota
	// ByWindow is by the subject's fixed window if that is of whole days, months or years, and otherwise
	// by the month.
	ByWindow
)

// Query asks for one page of a limit's rows in one region.
type Query struct {
	// Limit is a name. It stands for every limit that has had it, as long as their usage is kept.
	Limit string `json:"limit"`
	// Attributes, if any, are values that a subject must have, as they are counted.
	Attributes []bucket.Attribute `json:"attributes,omitempty"`
	// From and Until are the first and the last day on which a row may start. Zero leaves that end open.
	From  bucket.Date `json:"from,omitempty"`
	Until bucket.Date `json:"until,omitempty"`
	By    By          `json:"by,omitempty"`
	// After is the last subject of the page before.
	After *bucket.Subject `json:"after,omitempty"`
	// Size is how many rows are enough. A page ends only between subjects, so it may have more.
	Size int `json:"size"`
}

// Row is one subject's usage in one day or window. A span with nothing in it has no row.
type Row struct {
	Subject bucket.Subject `json:"subject"`
	// Attributes are those of the limit's `per`. The rows of a subject share the slice.
	Attributes []bucket.Attribute `json:"attributes,omitempty"`
	// Start and End are in the limit's zone. End is the start of the next span.
	Start time.Time `json:"start"`
	End   time.Time `json:"end"`
	// Currency is what the counts are billionths of, if anything.
	Currency string `json:"currency,omitempty"`
	Counts
	// Final says that the row will never change.
	Final bool `json:"final,omitempty"`
}

// Page is the answer to a Query.
type Page struct {
	// Rows are in the order of [CompareRows].
	Rows []Row `json:"rows,omitempty"`
	// Next is the After of the next page, or nil if this is the last.
	Next *bucket.Subject `json:"next,omitempty"`
	// Unlisted is what the subjects past MaxSubjects used in the days of the query, all together. Only
	// the first page has it.
	Unlisted Counts `json:"unlisted,omitzero"`
	// FinalUntil is the time up to which the region's rows are final. Where a region has no row for a
	// span that ends by then, it never will.
	FinalUntil time.Time `json:"final_until"`
	// Meters has the limits that the name stands for, oldest first. It is empty if none has usage.
	Meters []*Meter `json:"meters,omitempty"`
}

// CompareSubjects is the order of the subjects in a page, which is the same in every region.
func CompareSubjects(a, b bucket.Subject) int {
	return cmp.Or(cmp.Compare(a.Partition(), b.Partition()), cmp.Compare(a.Hi, b.Hi), cmp.Compare(a.Lo, b.Lo))
}

// CompareRows orders rows by subject and time. Rows that it finds equal can be added up.
func CompareRows(a, b Row) int {
	return cmp.Or(CompareSubjects(a.Subject, b.Subject), a.Start.Compare(b.Start), a.End.Compare(b.End), cmp.Compare(a.Currency, b.Currency))
}

// Window is what a subject has used of its rule's window: a fixed window that lasts a minute or more.
// Use under any other rule is in none.
type Window struct {
	Start, End       bucket.Instant
	Used, FromCredit bucket.Units
	// Capacity and Variant are those of the rule that was last met in it, with any override.
	Capacity bucket.Units
	Variant  bucket.VariantID
	// Refused is the need of the last check that an owner denied with the window nearly used up.
	Refused bucket.Units
}

// Standing is one subject's latest windows.
type Standing struct {
	Key    bucket.Key
	Values Values
	// Windows has the latest first. One that has no End is unused.
	Windows [2]Window
}
