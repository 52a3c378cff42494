package policy

import (
	"cmp"
	"slices"

	"github.com/varco-limiter/varco/bucket"
)

// SubjectOf returns the subject that a limit has if it counts by just these attributes, and takes
// their values as they are. With none, that is the one subject of a limit without `per`. It needs no
// policy, and so finds the subject of a limit that has left; for one in force, use [Policy.Select].
func SubjectOf(attributes []bucket.Attribute) bucket.Subject {
	var input []byte
	for _, a := range slices.SortedFunc(slices.Values(attributes), func(a, b bucket.Attribute) int { return cmp.Compare(a.Name, b.Name) }) {
		input = appendPrefixed(appendPrefixed(input, a.Name), a.Value)
	}
	return subjectOf(input)
}
