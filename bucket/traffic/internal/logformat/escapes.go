package logformat

import (
	"net/url"
	"regexp"
	"strconv"
	"strings"
)

// backslashes undoes the escapes of Apache (\" \\ \n) and nginx (\x22).
func backslashes(s string) string {
	var b strings.Builder
	for {
		i := strings.IndexByte(s, '\\')
		if i < 0 {
			return b.String() + s
		}
		b.WriteString(s[:i])
		c, wide, tail, err := strconv.UnquoteChar(s[i:], '"')
		switch {
		case err != nil:
			b.WriteByte('\\')
			tail = s[i+1:]
		case wide:
			b.WriteRune(c)
		default:
			b.WriteByte(byte(c))
		}
		s = tail
	}
}

var hashed = regexp.MustCompile(`#[0-9A-F]{2}`)

// hashes undoes those of HAProxy: #22.
func hashes(s string) string {
	return hashed.ReplaceAllStringFunc(s, func(escape string) string { return percents("%" + escape[1:]) })
}

// percents undoes those of CloudFront: %20.
func percents(s string) string {
	plain, err := url.PathUnescape(s)
	if err != nil {
		return s
	}
	return plain
}

// pluses undoes that of IIS, which writes + for a space and for itself alike.
func pluses(s string) string { return strings.ReplaceAll(s, "+", " ") }
