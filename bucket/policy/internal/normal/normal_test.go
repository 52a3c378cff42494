package normal

import (
	"net/netip"
	"net/url"
	"path"
	"strings"
	"testing"
)

var paths = map[string]string{
	"": "", "/": "/", "*": "*", "?a": "", "/a/": "/a/", "/a?b/../c": "/a", "/a#b": "/a", "/.well-known/a..b/...": "/.well-known/a..b/...",
	"//xmlrpc.php": "/xmlrpc.php", "/a//b///": "/a/b/", "/a/./b/../c": "/a/c", "/a/b/..": "/a/", "/a/.": "/a/", "/../../a": "/a", "/..": "/",
	"/%6Cogin": "/login", "/a/%2e%2E%2fb": "/b", "/%252e": "/%2e", "/a%3Fb?c": "/a?b", "/100%": "/100%", "/%4": "/%4", "/%zz%41": "/%zzA", "/a+b": "/a+b",
	"http://h/a//b?c": "/a/b", "HTTPS://h:1": "/", "http://h?a/b": "/", "/http://h/a": "/http:/h/a", "*//a/../b": "*/b",
}

func TestPath(t *testing.T) {
	// One buffer for all, read at the end: a later value must not spoil an earlier.
	var b Buffer
	got := map[string]string{}
	for in := range paths {
		got[in] = b.Path(in)
		b.Method(strings.Repeat("x", 100))
	}
	for in, want := range paths {
		if got[in] != want {
			t.Errorf("Path(%q) = %q, want %q", in, got[in], want)
		}
	}
}

func FuzzPath(f *testing.F) {
	for in := range paths {
		f.Add(in)
	}
	f.Fuzz(func(t *testing.T, in string) {
		got := new(Buffer).Path(in)
		before, _, _ := strings.Cut(strings.ReplaceAll(in, "#", "?"), "?")
		decoded, err := url.PathUnescape(before)
		if err != nil || !strings.HasPrefix(in, "/") {
			return
		}
		want := path.Clean(decoded)
		if last := decoded[strings.LastIndexByte(decoded, '/')+1:]; want != "/" && (last == "" || last == "." || last == "..") {
			want += "/"
		}
		if got != want {
			t.Errorf("Path(%q) = %q, want %q", in, got, want)
		}
	})
}

var addresses = map[string][2]string{
	"192.0.2.1":             {"192.0.2.1", "192.0.2.1"},
	"192.0.2.1:65535":       {"192.0.2.1", "192.0.2.1"},
	"::FFFF:c000:201":       {"192.0.2.1", "192.0.2.1"},
	"[::ffff:192.0.2.1]:80": {"192.0.2.1", "192.0.2.1"},
	"2001:0DB8:0:0:1::1":    {"2001:db8::1:0:0:1", "2001:db8::/64"},
	"[2001:db8::1]":         {"2001:db8::1", "2001:db8::/64"},
	"[fe80::1%eth0]:443":    {"fe80::1", "fe80::/64"},
	"::1":                   {"::1", "::/64"},
}

func TestIP(t *testing.T) {
	for in, want := range addresses {
		if got := new(Buffer).IP(in); got.Addr.String() != want[0] || got.Matched != want[0] || got.Counted != want[1] {
			t.Errorf("IP(%q) = %v, want %v", in, got, want)
		}
	}
	for _, in := range []string{"", "unknown", "host:80", "192.0.2.256", "192.0.2.01", "192.0.2.1:", "192.0.2.1:x", " 192.0.2.1", "[::1", "[::1]x", "[192.0.2.1]", ":80"} {
		if got := new(Buffer).IP(in); got != (IP{Matched: in, Counted: in}) {
			t.Errorf("IP(%q) = %v, want its exact text", in, got)
		}
	}
}

func FuzzIP(f *testing.F) {
	for in := range addresses {
		f.Add(in)
	}
	f.Fuzz(func(t *testing.T, in string) {
		var b Buffer
		got := b.IP(in)
		want, err := netip.ParseAddr(in)
		if withPort, portErr := netip.ParseAddrPort(in); err != nil && portErr == nil && len(in)-strings.LastIndexByte(in, ':') <= 6 {
			want, err = withPort.Addr(), nil
		}
		// A zone could hide a bracket or a colon, and is never sent by a real client.
		if err == nil && want.Zone() == "" && got.Addr != want.Unmap() {
			t.Errorf("IP(%q) = %v, want %v", in, got, want)
		}
		if again := b.IP(got.Matched); again != got || b.IP(got.Counted).Counted != got.Counted {
			t.Errorf("IP(%q) = %v, and then %v", in, got, again)
		}
	})
}

func TestMethod(t *testing.T) {
	if got := new(Buffer).Method("m-Search é"); got != "M-SEARCH é" {
		t.Errorf("got %q", got)
	}
}
