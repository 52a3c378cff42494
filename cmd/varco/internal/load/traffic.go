package load

import (
	"math/rand/v2"
	"net/netip"
	"strconv"
)

// Distribution is how checks are spread over subjects.
type Distribution string

// The distributions.
const (
	Uniform Distribution = "uniform"
	Zipf    Distribution = "zipf"
	Hot     Distribution = "hot" // one subject
)

// Distributions lists them.
var Distributions = []Distribution{Uniform, Zipf, Hot}

// zipfExponent gives the first of 10,000 subjects 15% of the checks.
const zipfExponent = 1.1

// MaxSubjects is as many as there are IPv4 addresses, which stand for subjects.
const MaxSubjects = 1 << 32

// Traffic is what the checks hold.
type Traffic struct {
	// Per has the attributes whose value names the subject; Attributes are the same
	// in every check.
	Per        []string
	Attributes map[string]string
	Cost       int64
	Units      map[string]int64

	Subjects     uint64
	Distribution Distribution
}

// picker returns one worker's source of subjects.
func (t *Traffic) picker() func() uint64 {
	random := rand.New(rand.NewPCG(rand.Uint64(), rand.Uint64()))
	switch t.Distribution {
	case Hot:
		return func() uint64 { return 0 }
	case Zipf:
		return rand.NewZipf(random, zipfExponent, 1, t.Subjects-1).Uint64
	default:
		return func() uint64 { return random.Uint64N(t.Subjects) }
	}
}

// appendSubject appends a subject's value for an attribute: bench-0 and up, or for
// ip, which must be an address, 10.0.0.0 and up. It needs no escaping.
func appendSubject(b []byte, attribute string, subject uint64) []byte {
	if attribute == "ip" {
		return netip.AddrFrom4([4]byte{byte(subject>>24) + 10, byte(subject >> 16), byte(subject >> 8), byte(subject)}).AppendTo(b)
	}
	return strconv.AppendUint(append(b, "bench-"...), subject, 10)
}
