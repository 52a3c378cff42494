package compiled

import (
	"fmt"
	"net/url"
	"unicode/utf8"
)

// Text is any bytes. A path is matched with its escapes decoded, so /caf%E9 holds a byte
// that is not UTF-8, which JSON would replace.
type Text string

// MarshalText escapes those bytes, and the percent sign, as a URL does.
func (t Text) MarshalText() ([]byte, error) {
	escaped := make([]byte, 0, len(t))
	for rest := string(t); rest != ""; {
		r, size := utf8.DecodeRuneInString(rest)
		if r == '%' || r == utf8.RuneError && size == 1 {
			escaped = fmt.Appendf(escaped, "%%%02X", rest[0])
		} else {
			escaped = append(escaped, rest[:size]...)
		}
		rest = rest[size:]
	}
	return escaped, nil
}

// UnmarshalText undoes MarshalText.
func (t *Text) UnmarshalText(escaped []byte) error {
	text, err := url.PathUnescape(string(escaped))
	*t = Text(text)
	return err
}
