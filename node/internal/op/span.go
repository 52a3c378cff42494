package op

import "github.com/varco-limiter/varco/bucket/wire"

// Span is an op's place in a trace, in the W3C's terms. It is zero unless the op is traced.
type Span struct {
	Trace [16]byte
	ID    [8]byte
}

// Traced reports whether the op is.
func (s *Span) Traced() bool { return s.ID != [8]byte{} }

func (s *Span) append(to []byte) []byte { return wire.Bytes(wire.Bytes(to, s.Trace[:]), s.ID[:]) }

func (s *Span) read(r *wire.Reader) {
	for _, into := range [...][]byte{s.Trace[:], s.ID[:]} {
		given := r.Bytes()
		copy(into, given)
		if len(given) != len(into) {
			r.Fail()
		}
	}
}
