package normal

import (
	"slices"
	"strings"
)

// MaxReadings is how many paths one target can stand for.
const MaxReadings = 5

// Readings adds the paths that servers take a request target for, other than the one in
// paths, which is what [Buffer.Path] or [Buffer.Loose] gave. Most targets have no other.
// Of readings that are equally strict, the earlier is to count.
//
// Servers differ in what they do before they resolve dot segments. nginx decodes everything,
// as Path does, so /a/..%2Fb is /b. A WHATWG URL decodes dots but not slashes, and Go's
// ServeMux neither, so to them that target is below /a. Express resolves nothing, so to it
// /a/../b is below /a too. A servlet container drops parameters, so that /a/..;/b is /b;
// only loose paths take that into account.
func (b *Buffer) Readings(paths []string, target string, loose bool) []string {
	escaped, parameters := strings.IndexByte(target, '%') >= 0, loose && strings.IndexByte(target, ';') >= 0
	if !escaped && !parameters && !strings.Contains(target, "/.") {
		return paths
	}
	raw := rawPath(target)
	add := func(path string) {
		if loose {
			path = b.Loose(path)
		}
		if !slices.Contains(paths, path) {
			paths = append(paths, path)
		}
	}
	if escaped {
		add(b.resolved(b.decodedWithinSegments(raw)))
		add(b.LiteralPath(target))
	}
	if unresolved := b.UnresolvedPath(target); unresolved != "" {
		add(unresolved)
	}
	if parameters {
		// It goes first, or each text after /login;%2F would be a new subject.
		bare := b.Loose(b.Path(b.withoutParameters(raw)))
		paths = slices.Insert(slices.DeleteFunc(paths, func(path string) bool { return path == bare }), 0, bare)
	}
	return paths
}

// UnresolvedPath returns the reading that keeps its dot segments, or "" if there are none.
func (b *Buffer) UnresolvedPath(target string) string {
	raw := rawPath(target)
	_, segments, _ := strings.Cut(raw, "/")
	for segment := range strings.SplitSeq(segments, "/") {
		if segment == "." || segment == ".." {
			return b.decodedWithinSegments(raw)
		}
	}
	return ""
}

// LiteralPath returns the reading in which no escape is a separator or a dot segment.
func (b *Buffer) LiteralPath(target string) string {
	return b.decodedWithinSegments(b.resolved(rawPath(target)))
}

func rawPath(target string) string {
	path := withoutOrigin(target)
	if end := strings.IndexAny(path, "?#"); end >= 0 {
		return path[:end]
	}
	return path
}

func (b *Buffer) resolved(path string) string {
	start := b.begin()
	b.text = append(b.text, path...)
	b.text = b.text[:start+resolve(b.text[start:])]
	return b.since(start)
}

// decodedWithinSegments decodes every escape but that of a slash, which it spells %2F.
func (b *Buffer) decodedWithinSegments(path string) string {
	start, from := b.begin(), 0
	for i := 0; i+2 < len(path); i++ {
		if path[i] == '%' && path[i+1] == '2' && hexDigit(path[i+2]) == 0xf {
			b.text = append(appendDecoded(b.text, path[from:i]), "%2F"...)
			from = i + len("%2F")
		}
	}
	b.text = appendDecoded(b.text, path[from:])
	return b.since(start)
}

func (b *Buffer) withoutParameters(path string) string {
	start, separator := b.begin(), ""
	for segment := range strings.SplitSeq(path, "/") {
		name, _, _ := strings.Cut(segment, ";")
		b.text = append(append(b.text, separator...), name...)
		separator = "/"
	}
	return b.since(start)
}
