package identify

import (
	"net/netip"
	"slices"
	"strings"
	"unsafe"

	"github.com/varco-limiter/varco/bucket/policy"
)

const forwardedFor = "x-forwarded-for"

// Header is one header line. Its name may be in any letter case.
type Header struct{ Name, Value string }

// Request is what an end user sent. One that is reused needs no new memory.
type Request struct {
	// Peer made the connection. If it is invalid, the request has no ip.
	Peer netip.Addr
	// Path is the target as it was sent, and Host may have a port.
	Method, Path, Host string
	// Headers are in the order of their lines.
	Headers []Header

	text []byte // the values that had to be rewritten
}

// Addr reads an address that may have a port. It is invalid if s is no address.
func Addr(s string) netip.Addr { return policy.ParseAddr(s) }

func plain(addr netip.Addr) netip.Addr { return addr.Unmap().WithZone("") }

// client walks back from the peer, for as long as each hop is trusted to say who
// came before it. An entry that is no address leaves the hop that wrote it.
func (rs *Rules) client(r *Request) netip.Addr {
	hop := plain(r.Peer)
	for _, line := range slices.Backward(r.Headers) {
		if !named(line, forwardedFor) {
			continue
		}
		for rest := line.Value; rest != ""; {
			comma := strings.LastIndexByte(rest, ',')
			entry := trim(rest[comma+1:])
			rest = rest[:max(comma, 0)]
			if entry == "" {
				continue
			}
			if !rs.Trusts(hop) {
				return hop
			}
			before := Addr(entry)
			if !before.IsValid() {
				return hop
			}
			hop = before
		}
	}
	return hop
}

// named compares lengths first, which also keeps Unicode's case folding out.
func named(h Header, name string) bool {
	return len(h.Name) == len(name) && strings.EqualFold(h.Name, name)
}

func trim(s string) string { return strings.Trim(s, " \t") }

// header returns the first line that has a value. Joining the lines would give a
// fresh bucket to whoever adds one.
func (r *Request) header(name string) string {
	for _, line := range r.Headers {
		if named(line, name) {
			if value := trim(line.Value); value != "" {
				return value
			}
		}
	}
	return ""
}

func bearer(value string) string {
	if scheme, token, ok := strings.Cut(value, " "); ok && strings.EqualFold(scheme, "Bearer") {
		return trim(token)
	}
	return value
}

func (r *Request) spell(addr netip.Addr) string {
	start := len(r.text)
	r.text = addr.AppendTo(r.text)
	return r.since(start)
}

// hostName gives the host one spelling: lower case, without a port or a final dot.
func (r *Request) hostName() string {
	host := r.Host
	if colon := strings.LastIndexByte(host, ':'); colon > strings.LastIndexByte(host, ']') {
		host = host[:colon]
	}
	start := len(r.text)
	for _, c := range []byte(fit(strings.TrimSuffix(host, "."))) {
		if 'A' <= c && c <= 'Z' {
			c += 'a' - 'A'
		}
		r.text = append(r.text, c)
	}
	return r.since(start)
}

// since does not copy: r.text is only appended to until r is identified again.
func (r *Request) since(start int) string {
	return unsafe.String(unsafe.SliceData(r.text[start:]), len(r.text)-start)
}
