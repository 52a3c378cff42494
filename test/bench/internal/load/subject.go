package load

import (
	"bytes"
	"encoding/binary"
	"encoding/hex"
)

// Subject is the number of someone who is counted.
type Subject int

// Hole stands for a subject's name in a request. Every name is as long as it is.
const Hole = "################"

// put writes s's name. Names are scrambled, one to one, like real keys: Gubernator's
// hash gives all keys that differ only at the end to the same node.
func (s Subject) put(name []byte) {
	var scrambled [8]byte
	binary.BigEndian.PutUint64(scrambled[:], uint64(s+1)*0x9e3779b97f4a7c15)
	hex.Encode(name, scrambled[:])
}

// String returns s's name.
func (s Subject) String() string {
	name := []byte(Hole)
	s.put(name)
	return string(name)
}

// Dialect is how to ask one server, over one transport, under one limit.
type Dialect struct {
	// Path is the gRPC method or the HTTP route.
	Path string
	// Request returns the body of a call of so many checks, with a Hole in each.
	Request func(checks int) []byte
	// Read counts the answers in a gRPC or HTTP body.
	Read func(body []byte, t *Tally) error
}

// template is a request that is encoded once for each size.
type template struct {
	encode  func(checks int) []byte
	request []byte
	holes   []int
}

func (t *template) fill(subjects []Subject) []byte {
	if len(t.holes) != len(subjects) {
		t.request, t.holes = t.encode(len(subjects)), t.holes[:0]
		for from := 0; len(t.holes) < len(subjects); from += len(Hole) {
			from += bytes.Index(t.request[from:], []byte(Hole))
			t.holes = append(t.holes, from)
		}
	}
	for i, at := range t.holes {
		subjects[i].put(t.request[at:])
	}
	return t.request
}
