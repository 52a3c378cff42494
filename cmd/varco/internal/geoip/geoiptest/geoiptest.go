// Package geoiptest makes a MaxMind database for tests.
package geoiptest

import "slices"

// Database returns an IPv4 database that puts 128.0.0.0/1 in one country, and
// knows nothing of the other half.
func Database(country string, eu bool) []byte {
	// A field's first byte is its type in three bits and its size in five.
	text := func(s string) []byte { return append([]byte{2<<5 | byte(len(s))}, s...) }
	number := func(n byte) []byte { return []byte{5<<5 | 1, n} }
	object := func(parts ...[]byte) []byte {
		return append([]byte{7<<5 | byte(len(parts)/2)}, slices.Concat(parts...)...)
	}
	boolean := map[bool][]byte{false: {0, 7}, true: {1, 7}}

	// The tree's one node has two 24-bit records: nothing, and the first datum.
	const nodes, separator = 1, 16
	return slices.Concat(
		[]byte{0, 0, nodes, 0, 0, nodes + separator}, make([]byte, separator),
		object(text("country"), object(text("iso_code"), text(country), text("is_in_european_union"), boolean[eu])),
		[]byte("\xab\xcd\xefMaxMind.com"),
		object(text("binary_format_major_version"), number(2), text("ip_version"), number(4),
			text("node_count"), number(nodes), text("record_size"), number(24)),
	)
}
