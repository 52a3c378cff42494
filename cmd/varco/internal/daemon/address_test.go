package daemon

import (
	"fmt"
	"net/netip"
	"strings"
	"testing"
)

func TestOnePrivateAddress(t *testing.T) {
	for _, tc := range []struct{ bind, own, want string }{
		{"0.0.0.0", "127.0.0.1 ::1 fe80::1 fd00::2 203.0.113.7 172.18.0.2", "172.18.0.2 <nil>"},
		{"0.0.0.0", "127.0.0.1 100.96.1.5", "100.96.1.5 <nil>"},
		{"::", "10.0.0.1 fd00::2", "fd00::2 <nil>"},
		{"0.0.0.0", "127.0.0.1 203.0.113.7", "no private address"},
		{"0.0.0.0", "10.0.0.1 172.17.0.1", "several private addresses, [10.0.0.1 172.17.0.1]"},
	} {
		var own []netip.Addr
		for text := range strings.FieldsSeq(tc.own) {
			own = append(own, netip.MustParseAddr(text))
		}
		if got := fmt.Sprint(onePrivate(netip.MustParseAddr(tc.bind), own)); !strings.Contains(got, tc.want) {
			t.Errorf("%s among %s: got %s, want %s", tc.bind, tc.own, got, tc.want)
		}
	}
}
