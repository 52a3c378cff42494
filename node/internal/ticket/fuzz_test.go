package ticket

import (
	"reflect"
	"slices"
	"testing"
)

// FuzzOpen signs each body too, or it would never get past the signature.
func FuzzOpen(f *testing.F) {
	key := []byte("the region's key")
	sealed := (&Ticket{Hold: 8, Issuer: "a", Checks: 2, Parts: []Part{{Leased: true, Each: 3}}}).Seal(key)
	data, _ := encoding.DecodeString(sealed)
	f.Add(data[:len(data)-macBytes])
	f.Add([]byte{})
	f.Fuzz(func(t *testing.T, body []byte) {
		if _, err := Open([]byte("another key"), string(body)); err == nil {
			t.Fatal("it was opened without a signature")
		}
		opened, err := Open(key, encoding.EncodeToString(slices.Concat(body, sign(key, body))))
		if err != nil {
			return
		}
		if again, err := Open(key, opened.Seal(key)); !reflect.DeepEqual(again, opened) {
			t.Errorf("%+v became %+v, %v", opened, again, err)
		}
	})
}
