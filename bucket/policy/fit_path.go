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
	path, literal, unresolved := buffer.Path(target), buffer.LiteralPath(target), buffer.UnresolvedPath(target)
	ambiguous, start := path != literal && strings.HasPrefix(literal, "/"), detour(unresolved)
	if end := strings.IndexAny(target, "?#"); (ambiguous || start != "") && end >= 0 && end <= bucket.MaxValueBytes {
		return target[:end] // which keeps every reading
	}
	if ambiguous {
		return start + fitAmbiguous(path, literal)
	}
	if escaped := start + pathEscapes.Replace(path); len(escaped) <= bucket.MaxValueBytes {
		return escaped
	}
	return start + pathEscapes.Replace(withoutMiddle(path))
}

// detour goes down the start of an unresolved path and climbs back to the root. Put before
// a path, it keeps that reading and changes no other.
func detour(unresolved string) string {
	const kept = 128 // Each byte may become four, which fitAmbiguous leaves room for.
	start := pathEscapes.Replace(unresolved[:min(len(unresolved), kept)])
	if !strings.HasPrefix(start, "/") || strings.Trim(start, "/.") == "" { // Mere padding leads to no route.
		return ""
	}
	return start + strings.Repeat("/..", strings.Count(start, "/"))
}

func withoutMiddle(path string) string {
	const kept = bucket.MaxValueBytes / 8 // at each end, which escapes may triple
	if len(path) <= 2*kept {
		return path
	}
	return path[:kept] + "..." + path[len(path)-kept:]
}

// fitAmbiguous keeps both readings of a target, or padding would hide one. It writes the
// start of the literal path, and then one segment that, once decoded, climbs back to the
// root and down the other path.
func fitAmbiguous(decoded, literal string) string {
	const kept = 256
	start := strings.ReplaceAll(pathEscapes.Replace(literal[:min(len(literal), kept)]), ".", "%2E")
	rest := strings.Repeat("../", strings.Count(start, "/")) + pathEscapes.Replace(withoutMiddle(decoded))
	return start + "/" + strings.ReplaceAll(rest, "/", "%2F")
}
