package usage

import (
	"slices"
	"strings"

	"github.com/varco-limiter/varco/bucket"
	"github.com/varco-limiter/varco/bucket/wire"
)

// MaxValueBytes is how much of a `per` value stays readable. Subjects that differ only after that
// still have rows of their own.
const MaxValueBytes = 512

// Values are the names and values that make up a subject, packed.
type Values string

// AppendValue adds one attribute to packed [Values].
func AppendValue(to []byte, name, value string) []byte {
	return wire.Bytes(wire.Bytes(to, name), readable(value))
}

func readable(value string) string {
	if len(value) <= MaxValueBytes {
		return value
	}
	return strings.ToValidUTF8(value[:MaxValueBytes], "") + "..."
}

// Attributes unpacks v.
func (v Values) Attributes() (attributes []bucket.Attribute) {
	for r := wire.Read([]byte(v)); r.More(); {
		attributes = append(attributes, bucket.Attribute{Name: string(r.Bytes()), Value: string(r.Bytes())})
	}
	return attributes
}

// has reports whether v has all of some attributes.
func (v Values) has(wanted []bucket.Attribute) bool {
	for _, a := range wanted {
		a.Value = readable(a.Value)
		// The search spares unpacking nearly every subject.
		if !strings.Contains(string(v), a.Value) || !slices.Contains(v.Attributes(), a) {
			return false
		}
	}
	return true
}
