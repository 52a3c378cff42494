package ticket

import (
	"reflect"
	"testing"

	"github.com/varco-limiter/varco/bucket"
)

func TestATicketCannotBeForgedOrAltered(t *testing.T) {
	key := []byte("the region's key")
	want := &Ticket{Hold: 8, Issuer: "a", Parts: []Part{
		{Key: bucket.Key{Limit: 1, Subject: bucket.Subject{Hi: 2, Lo: 3}}, Rule: bucket.RuleRef{Variant: 4}, Leased: true},
		{Key: bucket.Key{Limit: 5}},
	}}
	sealed := want.Seal(key)
	if got, err := Open(key, sealed); err != nil || !reflect.DeepEqual(got, want) {
		t.Fatalf("got %+v, %v", got, err)
	}
	forged := []string{want.Seal([]byte("another region's")), sealed + "A"}
	for i := range sealed {
		forged = append(forged, sealed[:i], sealed[:i]+string(sealed[i]^1)+sealed[i+1:])
	}
	for _, text := range forged {
		if _, err := Open(key, text); err == nil {
			t.Errorf("%q was accepted", text)
		}
	}
}
