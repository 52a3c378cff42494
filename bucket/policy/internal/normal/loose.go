package normal

import (
	"strings"
	"unicode"
	"unicode/utf8"
)

// Lower returns s in lower case. Letters that share a capital, as σ and ς do, become the
// same one. Bytes that are not UTF-8 stay, so that they remain different from each other.
func (b *Buffer) Lower(s string) string {
	start := b.begin()
	b.text = appendLower(b.text, s)
	return b.since(start)
}

func appendLower(dst []byte, s string) []byte {
	for i := 0; i < len(s); {
		c, size := utf8.DecodeRuneInString(s[i:])
		if c == utf8.RuneError {
			dst = append(dst, s[i:i+size]...)
		} else {
			dst = utf8.AppendRune(dst, unicode.ToLower(unicode.ToUpper(c)))
		}
		i += size
	}
	return dst
}

// Loose returns a resolved path in lower case, without its final slash, and without the
// parameters that follow a semicolon in each segment: /Cart;id=1/Items/ is /cart/items.
func (b *Buffer) Loose(path string) string {
	start := b.begin()
	separator := ""
	for segment := range strings.SplitSeq(path, "/") {
		name, _, _ := strings.Cut(segment, ";")
		if name != "" {
			b.text = appendLower(append(b.text, separator...), name)
		}
		separator = "/"
	}
	if path != "" && len(b.text) == start {
		return "/"
	}
	return b.since(start)
}
