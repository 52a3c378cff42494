package bucket

import "fmt"

// Partitions is how many parts the subjects are divided into. It is part of the
// stored format and can never change.
const Partitions = 271

// Partition is one of those parts: the unit of ownership and of locking.
type Partition uint16

// Subject is whom a bucket counts: the first 128 bits of SHA-256 over the
// length-prefixed names and values of a limit's `per` attributes, big-endian.
type Subject struct{ Hi, Lo uint64 }

// Partition depends on the subject alone, so that all of one subject's limits
// share an owner, a lock and a hop.
func (s Subject) Partition() Partition { return Partition(s.Hi % Partitions) }

func (s Subject) String() string { return fmt.Sprintf("%016x%016x", s.Hi, s.Lo) }

// LimitID is a hash of a limit's name, algorithm, `per` and currency: the things whose
// change starts its buckets afresh. It is stored, so the hash can never change.
type LimitID uint64

// VariantID is a hash of a variant's name, and zero for a limit's own rule.
type VariantID uint32

// Key names a bucket.
type Key struct {
	Limit   LimitID
	Subject Subject
}

// Overflow names the bucket that k's subject shares with the others of its
// partition when there is no room for one of its own.
func (k Key) Overflow() Key {
	return Key{Limit: k.Limit, Subject: Subject{Hi: uint64(k.Subject.Partition())}}
}
