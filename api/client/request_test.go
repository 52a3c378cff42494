package client

import (
	"testing"

	"github.com/varco-limiter/varco/api/varcov1"
)

// Every Check encodes its request, even one that a block then decides in this process.
func BenchmarkEncodeRequest(b *testing.B) {
	r := Request{Attributes: []Attribute{{"ip", "203.0.113.7"}, {"path", "/login"}}}
	var buffer [256]byte
	b.Run("by hand", func(b *testing.B) {
		b.ReportAllocs()
		for b.Loop() {
			r.appendTo(buffer[:0])
		}
	})
	b.Run("generated", func(b *testing.B) {
		b.ReportAllocs()
		for b.Loop() {
			m := varcov1.CheckRequest{Attributes: map[string]string{}}
			for _, a := range r.Attributes {
				m.Attributes[a.Name] = a.Value
			}
			if _, err := m.MarshalToVT(buffer[:]); err != nil {
				b.Fatal(err)
			}
		}
	})
}
