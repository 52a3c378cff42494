package bucket_test

import (
	"testing"

	"github.com/varco-limiter/varco/bucket"
)

func TestABucketRemembersOnlySoManyCharges(t *testing.T) {
	s := newSubject(t, "rate: 10/s")
	s.Advance(s.rule, start)
	s.Past = &bucket.Past{Charges: make([]bucket.Receipt, bucket.MaxCharges-1)}
	for i := range s.Past.Charges {
		s.Past.Charges[i] = bucket.Receipt{ID: bucket.ChargeID(i + 2), Expires: start.Add(minute)}
	}
	s.Remember(1)
	repeated, err := s.Charged(1)
	equal(t, "a repeat is still found", repeated && err == nil, true)
	_, err = s.Charged(bucket.MaxCharges + 1)
	equal(t, "a new one", err, bucket.ErrTooManyCharges)
	equal(t, "dropped while it remembers one", s.refilled(bucket.ChargeKept-ms), false)
	equal(t, "dropped afterwards", s.refilled(bucket.ChargeKept), true)
}
