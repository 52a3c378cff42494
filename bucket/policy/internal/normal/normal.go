// Package normal gives a method, a path and an address one spelling each, so
// that a client cannot get a fresh bucket by spelling a request another way.
//
// Subjects are hashed from these spellings and stored, so they cannot change.
package normal

import (
	"bytes"
	"net/netip"
	"strings"
	"unsafe"
)

// Buffer holds the text of values that had to be rewritten. The strings that
// its methods return are valid until Reset. The zero value is ready for use.
type Buffer struct {
	text []byte
	room [512]byte // text's first home, which is enough for most requests
}

// Reset makes b's memory free for reuse.
func (b *Buffer) Reset() { b.text = b.text[:0] }

// begin returns where the next value starts.
func (b *Buffer) begin() int {
	if b.text == nil {
		b.text = b.room[:0]
	}
	return len(b.text)
}

// since does not copy: nothing before the end of b.text is written until Reset.
func (b *Buffer) since(start int) string {
	return unsafe.String(unsafe.SliceData(b.text[start:]), len(b.text)-start)
}

// Method returns s with its ASCII letters in upper case.
func (b *Buffer) Method(s string) string {
	start := b.begin()
	b.text = append(b.text, s...)
	for i, c := range b.text[start:] {
		if 'a' <= c && c <= 'z' {
			b.text[start+i] = c - 'a' + 'A'
		}
	}
	return b.since(start)
}

// Path returns the path of a request target, with percent-escapes decoded once
// and then empty and dot segments resolved. A final slash stays.
func (b *Buffer) Path(s string) string {
	s = withoutOrigin(s)
	clean := true
	for i := 0; i < len(s); i++ {
		switch s[i] {
		case '?', '#':
			s = s[:i]
		case '%':
			clean = false
		case '/', '.':
			clean = clean && (i == 0 || s[i-1] != '/')
		}
	}
	if clean {
		return s
	}
	start := b.begin()
	b.text = appendDecoded(b.text, s)
	b.text = b.text[:start+resolve(b.text[start:])]
	return b.since(start)
}

// withoutOrigin drops the scheme and host of an absolute target, which servers
// accept in place of a path.
func withoutOrigin(s string) string {
	if s == "" || s[0] == '/' {
		return s
	}
	scheme, rest, ok := strings.Cut(s, "://")
	if !ok || !strings.EqualFold(scheme, "http") && !strings.EqualFold(scheme, "https") {
		return s
	}
	if i := strings.IndexAny(rest, "/?#"); i >= 0 && rest[i] == '/' {
		return rest[i:]
	}
	return "/"
}

// appendDecoded leaves a malformed escape as it is.
func appendDecoded(dst []byte, s string) []byte {
	for i := 0; i < len(s); i++ {
		c := s[i]
		if c == '%' && i+2 < len(s) {
			if hi, lo := hexDigit(s[i+1]), hexDigit(s[i+2]); hi >= 0 && lo >= 0 {
				c, i = byte(hi<<4|lo), i+2
			}
		}
		dst = append(dst, c)
	}
	return dst
}

func hexDigit(c byte) int {
	if 'A' <= c && c <= 'F' {
		c += 'a' - 'A'
	}
	return strings.IndexByte("0123456789abcdef", c)
}

// resolve removes empty and dot segments in place, and returns the new length.
// Whatever comes before the first slash stays.
func resolve(p []byte) int {
	root := bytes.IndexByte(p, '/')
	if root < 0 {
		return len(p)
	}
	written := root
	for slash, end := root, root; slash < len(p); slash = end {
		for end++; end < len(p) && p[end] != '/'; {
			end++
		}
		switch string(p[slash+1 : end]) {
		case "..":
			written = root + max(bytes.LastIndexByte(p[root:written], '/'), 0)
			fallthrough
		case "", ".":
			if end == len(p) {
				p[written] = '/'
				written++
			}
		default:
			written += copy(p[written:], p[slash:end])
		}
	}
	return written
}

// IP is the `ip` attribute. For a value that is no address, Addr is invalid and
// both texts are that value.
type IP struct {
	Addr netip.Addr
	// Matched is the whole address. Counted is the same for IPv4, and the /64
	// for IPv6, where one client has that many addresses.
	Matched, Counted string
}

// IP returns the spellings of an address.
func (b *Buffer) IP(s string) IP {
	addr := Addr(s)
	switch {
	case !addr.IsValid():
		return IP{Matched: s, Counted: s}
	case strings.IndexByte(s, ':') < 0: // IPv4 has only one spelling that parses
		return IP{addr, s, s}
	}
	return b.Address(addr)
}

// Address returns the spellings of a valid address.
func (b *Buffer) Address(addr netip.Addr) IP {
	start := b.begin()
	b.text = addr.AppendTo(b.text)
	whole := b.since(start)
	if addr.Is4() {
		return IP{addr, whole, whole}
	}
	return IP{addr, whole, b.Network(netip.PrefixFrom(addr, 64))}
}

// Network spells the network that p lies in.
func (b *Buffer) Network(p netip.Prefix) string {
	start := b.begin()
	b.text = p.Masked().AppendTo(b.text)
	return b.since(start)
}

// nat64 is the well-known prefix of RFC 6052.
var nat64 = netip.MustParsePrefix("64:ff9b::/96")

// BehindNAT64 returns the IPv4 address that a translator made addr from, or an invalid one.
func BehindNAT64(addr netip.Addr) netip.Addr {
	if !addr.Is6() || !nat64.Contains(addr) {
		return netip.Addr{}
	}
	whole := addr.As16()
	return netip.AddrFrom4([4]byte(whole[12:]))
}

// Addr parses an address, dropping its brackets, port and zone, and reading an
// IPv4-mapped one as IPv4. The result is invalid if s is no address.
func Addr(s string) netip.Addr {
	// The port is split off by hand because a parse that fails allocates.
	if inside, ok := strings.CutPrefix(s, "["); ok {
		host, rest, closed := strings.Cut(inside, "]")
		if !closed || rest != "" && !isPort(rest) || !strings.Contains(host, ":") {
			return netip.Addr{}
		}
		s = host
	} else if colon := strings.IndexByte(s, ':'); colon >= 0 && isPort(s[colon:]) {
		s = s[:colon]
	}
	if strings.IndexByte(s, ':') >= 0 {
		s, _, _ = strings.Cut(s, "%")
	} else if s == "" || s[0] < '0' || s[0] > '9' {
		return netip.Addr{}
	}
	addr, _ := netip.ParseAddr(s)
	return addr.Unmap()
}

// isPort reports whether s is a colon and up to five digits.
func isPort(s string) bool {
	return len(s) >= 2 && len(s) <= 6 && s[0] == ':' && strings.Trim(s[1:], "0123456789") == ""
}
