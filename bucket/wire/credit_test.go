package wire_test

import (
	"reflect"
	"testing"

	"github.com/varco-limiter/varco/bucket"
	"github.com/varco-limiter/varco/bucket/wire"
)

func TestOnlyFormat2KeepsTheDetailsOfAGrant(t *testing.T) {
	b := sample.Clone()
	b.Credits[0].CreditDetails = bucket.CreditDetails{Name: "invoice", Note: "sorry", Granted: 9, Revoked: 4}
	if !b.NeedsFormat2() {
		t.Error("format 1 is said to hold them")
	}
	b.ForgiveLosses()
	if got := b.InFormat1(); !reflect.DeepEqual(got, sample) {
		t.Errorf("in format 1 it is %+v", got)
	}
	r := wire.Read(wire.Bucket(nil, &b))
	if got := r.Bucket(); r.End() != nil || !reflect.DeepEqual(got, b) {
		t.Errorf("read %+v, want %+v", got, b)
	}
}
