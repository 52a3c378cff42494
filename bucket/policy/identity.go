package policy

import (
	"crypto/sha256"
	"encoding/binary"
	"strings"

	"github.com/varco-limiter/varco/bucket"
	"github.com/varco-limiter/varco/bucket/policy/internal/filter"
)

// Everything in this file ends up on disk. A change to any of these hashes
// would give every subject a full bucket.

// per is the attributes that make up a subject, sorted, so that the order in
// which a policy lists them does not matter.
type per []choice

// A choice is `user|ip`: the first of its attributes that is present.
type choice []attribute

type attribute struct {
	name string
	slot filter.Slot
	// grouping is set only within a per.
	grouping grouping
}

// names spells c without its groupings.
func (c choice) names() string { return strings.Join(c.form(), "|") }

func (c choice) String() string {
	return strings.Join(each(c, func(a attribute) string { return a.name + a.grouping.String() }), "|")
}

// String spells p as a policy does.
func (p per) String() string {
	choices := make([]string, len(p))
	for i, c := range p {
		choices[i] = c.String()
	}
	if len(p) > 1 {
		return "[" + strings.Join(choices, ", ") + "]"
	}
	return strings.Join(choices, "")
}

// appendPrefixed appends s after its length, in four bytes, big-endian.
func appendPrefixed(b []byte, s string) []byte {
	return append(binary.BigEndian.AppendUint32(b, uint32(len(s))), s...)
}

// subjectOf hashes prefixed names and values, in the order of the names.
func subjectOf(prefixed []byte) bucket.Subject {
	sum := sha256.Sum256(prefixed)
	return bucket.Subject{Hi: binary.BigEndian.Uint64(sum[:]), Lo: binary.BigEndian.Uint64(sum[8:])}
}

// everyone is the subject of a limit without `per`.
var everyone = subjectOf(nil)

// hashedName sets a part's limit apart from one of the same name in the main policy. Each has a
// history of its own, and so could not follow the other's buckets. No name has a slash.
func hashedName(part, name string) string {
	if part == "" {
		return name
	}
	return part + "/" + name
}

func limitID(name string, algorithm bucket.Algorithm, p per) bucket.LimitID {
	b := appendPrefixed(appendPrefixed(nil, name), algorithm.String())
	for _, c := range p {
		b = appendPrefixed(b, c.names())
	}
	sum := sha256.Sum256(b)
	return bucket.LimitID(binary.BigEndian.Uint64(sum[:]))
}

// inCurrency returns the ID of a limit once it has a currency, whose change starts its buckets afresh too.
func inCurrency(id bucket.LimitID, c bucket.Currency) bucket.LimitID {
	if c == "" {
		return id
	}
	sum := sha256.Sum256(appendPrefixed(binary.BigEndian.AppendUint64(nil, uint64(id)), string(c)))
	return bucket.LimitID(binary.BigEndian.Uint64(sum[:]))
}

func variantID(name string) bucket.VariantID {
	sum := sha256.Sum256([]byte(name))
	return max(bucket.VariantID(binary.BigEndian.Uint32(sum[:])), 1)
}
