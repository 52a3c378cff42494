package format1

import (
	"encoding/hex"
	"net/netip"
	"strings"
)

func upperASCII(s string) string {
	upper := []byte(s)
	for i, c := range upper {
		if 'a' <= c && c <= 'z' {
			upper[i] = c - 'a' + 'A'
		}
	}
	return string(upper)
}

// normalPath returns the path of a request target, with its escapes decoded once and then
// its empty and dot segments resolved. A final slash stays, as does what is before the first.
func normalPath(target string) string {
	if end := strings.IndexAny(target, "?#"); end >= 0 {
		target = target[:end]
	}
	scheme, rest, absolute := strings.Cut(target, "://")
	if absolute && (strings.EqualFold(scheme, "http") || strings.EqualFold(scheme, "https")) {
		_, path, _ := strings.Cut(rest, "/")
		target = "/" + path
	}
	head, tail, slashed := strings.Cut(unescape(target), "/")
	if !slashed {
		return head
	}
	var kept []string
	segments := strings.Split(tail, "/")
	for i, segment := range segments {
		if segment == ".." {
			kept = kept[:max(len(kept)-1, 0)]
		}
		if segment != "" && segment != "." && segment != ".." {
			kept = append(kept, segment)
		} else if i == len(segments)-1 {
			kept = append(kept, "")
		}
	}
	return head + "/" + strings.Join(kept, "/")
}

// unescape leaves a malformed escape as it is.
func unescape(s string) string {
	var plain []byte
	for i := 0; i < len(s); i++ {
		c := s[i]
		if c == '%' && i+2 < len(s) {
			decoded, err := hex.DecodeString(s[i+1 : i+3])
			if err == nil {
				c = decoded[0]
				i += 2
			}
		}
		plain = append(plain, c)
	}
	return string(plain)
}

// normalNetwork drops the host's bits, and reads an IPv4-mapped network as IPv4.
func normalNetwork(p netip.Prefix) netip.Prefix {
	if p.Addr().Is4In6() && p.Bits() >= 96 {
		p = netip.PrefixFrom(p.Addr().Unmap(), p.Bits()-96)
	}
	return p.Masked()
}

// normalAddr drops an address's brackets, port and zone, and reads an IPv4-mapped one as
// IPv4. The result is invalid if s is no address.
func normalAddr(s string) netip.Addr {
	if strings.HasPrefix(s, "[") {
		host, rest, closed := strings.Cut(s[1:], "]")
		if !closed || rest != "" && !isPort(rest) || !strings.Contains(host, ":") {
			return netip.Addr{}
		}
		s = host
	} else if colon := strings.IndexByte(s, ':'); colon >= 0 && isPort(s[colon:]) {
		s = s[:colon]
	}
	if strings.Contains(s, ":") {
		s, _, _ = strings.Cut(s, "%")
	}
	addr, _ := netip.ParseAddr(s)
	return addr.Unmap()
}

// isPort reports whether s is a colon and up to five digits.
func isPort(s string) bool {
	return len(s) >= 2 && len(s) <= 6 && s[0] == ':' && strings.Trim(s[1:], digits) == ""
}
