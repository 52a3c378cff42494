package delta_test

import (
	"bytes"
	"encoding/hex"
	"slices"
	"testing"
	"time"

	"pgregory.net/rapid"

	"github.com/varco-limiter/varco/bucket"
	"github.com/varco-limiter/varco/bucket/wire"
	"github.com/varco-limiter/varco/consensus/internal/delta"
)

// anyBucket draws lists in no order, from so few values that two buckets have many items in common.
func anyBucket(t *rapid.T) (b bucket.Bucket) {
	numbers := func() []int64 { return rapid.SliceOfN(rapid.Int64Range(0, 7), 0, 12).Draw(t, "list") }
	tally := func() (tally bucket.Tally) {
		tally.At, tally.Rate.Period = bucket.Instant(rapid.IntRange(1, 9).Draw(t, "at")), time.Duration(rapid.IntRange(1, 3).Draw(t, "period"))
		for _, n := range numbers() {
			tally.Log = append(tally.Log, bucket.Entry{At: bucket.Instant(n / 2), Units: bucket.Units(n % 2)})
		}
		return tally
	}
	b.Tally = tally()
	for _, n := range numbers() {
		b.Holds = append(b.Holds, bucket.Hold{ID: bucket.HoldID(n % 2), Units: bucket.Units(n / 2 % 2), Deadline: bucket.Instant(n / 4)})
	}
	for _, n := range numbers() {
		b.Credits = append(b.Credits, bucket.Credit{ID: bucket.CreditID(n % 2), Left: bucket.Units(n / 2 % 2), Expires: bucket.Instant(n / 4)})
	}
	if rapid.Bool().Draw(t, "without a past") {
		return b
	}
	b.Past = &bucket.Past{Debt: bucket.Units(rapid.IntRange(0, 1).Draw(t, "debt"))}
	for _, n := range numbers() {
		b.Past.Charges = append(b.Past.Charges, bucket.Receipt{ID: bucket.ChargeID(n % 2), Expires: bucket.Instant(n / 2)})
	}
	for _, n := range numbers() {
		b.Past.SharedHolds = append(b.Past.SharedHolds, bucket.HoldID(n))
	}
	for range rapid.IntRange(0, bucket.MaxPeriods-1).Draw(t, "periods") {
		b.Past.Periods = append(b.Past.Periods, bucket.Period{Tally: tally()})
	}
	return b
}

func stored(b *bucket.Bucket) []byte { return wire.Bucket(nil, b) }

// follow takes replica from base to next as a replica would, and returns the size of the delta.
func follow(t rapid.TB, replica, base, next *bucket.Bucket) int {
	t.Helper()
	before, want := stored(base), stored(next)
	encoded := delta.Between(base, next).Append(nil)
	r := wire.Read(encoded)
	d := delta.Read(&r)
	if r.End() != nil || !d.Apply(replica) {
		t.Fatalf("the delta %x does not apply: %v", encoded, r.End())
	}
	if !bytes.Equal(stored(replica), want) {
		t.Fatalf("got %+v, want %+v", replica, next)
	}
	if !bytes.Equal(stored(base), before) || !bytes.Equal(stored(next), want) {
		t.Fatalf("comparing two buckets changed one")
	}
	return len(encoded)
}

func TestADeltaLeadsFromAnyBucketToAnyOther(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		var base, replica bucket.Bucket
		for range 6 { // Later ones meet lists that earlier ones have written in.
			next := anyBucket(t)
			follow(t, &replica, &base, &next)
			base = next
		}
	})
}

// large has so many items in each list. Its holds and grants all end at one time, which is the
// hardest case for telling them apart.
func large(items int) bucket.Bucket {
	b := bucket.Bucket{Past: &bucket.Past{Periods: make([]bucket.Period, 1)}}
	b.At, b.Rate.Period, b.Past.Periods[0].Rate.Period = 1, time.Hour, time.Minute
	for i := range items {
		b.Log = append(b.Log, bucket.Entry{At: bucket.Instant(i), Units: 2})
		b.Holds = append(b.Holds, bucket.Hold{ID: bucket.HoldID(i), Units: 1, Deadline: 99})
		b.Credits = append(b.Credits, bucket.Credit{ID: bucket.CreditID(i), Left: 5, Expires: bucket.Never})
		b.Past.Charges = append(b.Past.Charges, bucket.Receipt{ID: bucket.ChargeID(i), Expires: bucket.Instant(i)})
		b.Past.SharedHolds = append(b.Past.SharedHolds, bucket.HoldID(i))
	}
	b.Past.Periods[0].Log = slices.Clone(b.Log[items/2:])
	return b
}

func TestADeltaIsAsLargeAsItsChange(t *testing.T) {
	const items, middle, most = 1000, 500, 120
	for name, change := range map[string]func(*bucket.Bucket){
		"a reservation":  func(b *bucket.Bucket) { b.Holds = append(b.Holds, bucket.Hold{ID: items, Deadline: 99}) },
		"a shorter one":  func(b *bucket.Bucket) { b.Holds = slices.Insert(b.Holds, 0, bucket.Hold{ID: items, Deadline: 9}) },
		"a settlement":   func(b *bucket.Bucket) { b.Holds = slices.Delete(b.Holds, middle, middle+1) },
		"holds that end": func(b *bucket.Bucket) { b.Holds = b.Holds[middle:] },
		"an extension": func(b *bucket.Bucket) {
			b.Holds = append(slices.Delete(b.Holds, middle, middle+1), bucket.Hold{ID: middle, Deadline: 100})
		},
		"a check":            func(b *bucket.Bucket) { b.Log = append(b.Log[3:], bucket.Entry{At: items, Units: 1}) },
		"a refund":           func(b *bucket.Bucket) { b.Log[items-1].Units-- },
		"a log at its cap":   func(b *bucket.Bucket) { b.Log = b.Log[100:]; b.Log[0].Units += 200 },
		"spending credit":    func(b *bucket.Bucket) { b.Credits[0].Left-- },
		"the end of a grant": func(b *bucket.Bucket) { b.Credits[0].Left, b.Credits[0].Expires = 0, 7 },
		"a charge with an id": func(b *bucket.Bucket) {
			b.Past.Charges = append(b.Past.Charges[1:], bucket.Receipt{ID: items, Expires: items})
		},
		"a shared hold that ends": func(b *bucket.Bucket) { b.Past.SharedHolds = slices.Delete(b.Past.SharedHolds, middle, middle+1) },
		"a change of rule":        func(b *bucket.Bucket) { b.Tally, b.Past.Periods[0].Tally = b.Past.Periods[0].Tally, b.Tally },
		"a new period": func(b *bucket.Bucket) {
			b.Past.Periods = append(b.Past.Periods, bucket.Period{Tally: b.Tally})
			b.Rate.Period = time.Second
		},
	} {
		base, replica, next := large(items), large(items), large(items)
		change(&next)
		if size := follow(t, &replica, &base, &next); size > most {
			t.Errorf("%s takes %d bytes", name, size)
		}
	}
}

func TestADeltaLeavesAnotherBucketAlone(t *testing.T) {
	base := large(4)
	for name, change := range map[string]func(*bucket.Bucket){
		"its time":        func(b *bucket.Bucket) { b.At++ },
		"a hold":          func(b *bucket.Bucket) { b.Holds = b.Holds[1:] },
		"a grant":         func(b *bucket.Bucket) { b.Credits = nil },
		"an entry":        func(b *bucket.Bucket) { b.Log = b.Log[1:] },
		"a receipt":       func(b *bucket.Bucket) { b.Past.Charges = nil },
		"a shared hold":   func(b *bucket.Bucket) { b.Past.SharedHolds = nil },
		"another's count": func(b *bucket.Bucket) { b.Past.Periods = nil },
	} {
		other, next := large(4), large(5)
		change(&other)
		before := stored(&other)
		if delta.Between(&base, &next).Apply(&other) || !bytes.Equal(stored(&other), before) {
			t.Errorf("it was applied to a bucket that differs in %s", name)
		}
	}
}

// Logs hold these bytes, so they can never change.
func TestTheStoredFormOfADelta(t *testing.T) {
	base := bucket.Bucket{Holds: []bucket.Hold{{ID: 1, Deadline: 5}, {ID: 2, Deadline: 6}}}
	next := bucket.Bucket{Holds: []bucket.Hold{{ID: 1, Deadline: 5}, {ID: 3, Units: 4, Deadline: 7}}}
	base.At, next.At = 1, 3
	const state, age, holds, credits, log = "06" + "0000000000" + "02" + "0000000000000003" + "0808" + "00", "04", "02" + "020202", "00", "0000"
	if got := hex.EncodeToString(delta.Between(&base, &next).Append(nil)); got != state+age+holds+credits+log {
		t.Errorf("got %s", got)
	}
}

// FuzzDelta applies whatever can be read. A replica meets an entry again at every start.
func FuzzDelta(f *testing.F) {
	base, next := large(4), large(6)
	f.Add(delta.Between(&base, &next).Append(nil))
	f.Fuzz(func(t *testing.T, data []byte) {
		r := wire.Read(data)
		d, b := delta.Read(&r), large(4)
		if r.End() != nil || !d.Apply(&b) {
			return
		}
		again := wire.Read(stored(&b))
		again.Bucket()
		if again.End() != nil {
			t.Errorf("%+v cannot be read back", b)
		}
	})
}
