package policy

import (
	"strings"

	"github.com/varco-limiter/varco/bucket"
	"github.com/varco-limiter/varco/bucket/policy/internal/normal"
)

var pathEscapes = strings.NewReplacer("%", "%25", "?", "%3F", "#", "%23")

// FitPath returns a request target that fits in an attribute. Cutting a long one
// would let padding such as /./././ hide its path, so it is resolved first, and
// only a path that is still too long loses its middle.
func FitPath(target string) string {
	if len(target) <= bucket.MaxValueBytes {
		return target
	}
	var buffer normal.Buffer
	path, literal := buffer.Path(target), buffer.LiteralPath(target)
	if path != literal && strings.HasPrefix(literal, "/") {
		return fitAmbiguous(target, path, literal)
	}
	if escaped := pathEscapes.Replace(path); len(escaped) <= bucket.MaxValueBytes {
		return escaped
	}
	return pathEscapes.Replace(withoutMiddle(path))
}

func withoutMiddle(path string) string {
	const kept = bucket.MaxValueBytes / 8 // at each end, which escapes may triple
	if len(path) <= 2*kept {
		return path
	}
	return path[:kept] + "..." + path[len(path)-kept:]
}

// fitAmbiguous keeps both readings of a target, or padding would hide one. If dropping the
// query is not enough, it writes the start of the literal path, and then one segment that,
// once decoded, climbs back to the root and down the other path.
func fitAmbiguous(target, decoded, literal string) string {
	if end := strings.IndexAny(target, "?#"); end >= 0 && end <= bucket.MaxValueBytes {
		return target[:end]
	}
	const kept = 256
	start := strings.ReplaceAll(pathEscapes.Replace(literal[:min(len(literal), kept)]), ".", "%2E")
	rest := strings.Repeat("../", strings.Count(start, "/")) + pathEscapes.Replace(withoutMiddle(decoded))
	return start + "/" + strings.ReplaceAll(rest, "/", "%2F")
}
