package filter

import (
	"net/netip"
	"regexp"
	"slices"
	"strings"
	"testing"

	"pgregory.net/rapid"
)

func TestPatternsFitAsRegularExpressionsDo(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		pattern := rapid.StringMatching(`[ab*]{0,4}\*[ab/]{0,3}`).Draw(t, "pattern")
		model := regexp.MustCompile("^" + strings.ReplaceAll(pattern, "*", ".*") + "$")
		for _, s := range rapid.SliceOfN(rapid.StringMatching(`[ab/]{1,7}`), 20, 20).Draw(t, "texts") {
			if got := fitsPattern(Text(pattern).parts, s); got != model.MatchString(s) {
				t.Fatalf("%q fits %q: %v", s, pattern, got)
			}
		}
	})
}

// A matcher that backtracks would never finish this.
func TestManyStars(t *testing.T) {
	if fitsPattern(Text(strings.Repeat("*a", 100)+"*b").parts, strings.Repeat("a", 8192)) {
		t.Error("a text without a b fits")
	}
}

func address(last byte) netip.Addr { return netip.AddrFrom4([4]byte{192, 0, 2, last}) }

var networks = rapid.Custom(func(t *rapid.T) Value {
	return Network(netip.PrefixFrom(address(rapid.ByteMax(15).Draw(t, "host")), rapid.IntRange(29, 32).Draw(t, "bits")).Masked())
})

func TestNetworksAreSearchedAsAScanWould(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		values := rapid.SliceOfN(networks, 1, 8).Draw(t, "networks")
		test := NewTest("ip", IP, values)
		for last := range byte(17) {
			r := Request{Addr: address(last)}
			if got := test.fits(&r); got != slices.ContainsFunc(values, func(v Value) bool { return v.Network.Contains(r.Addr) }) {
				t.Fatalf("%v fits: %v", r.Addr, got)
			}
		}
	})
}

func TestTheProverIsNeverWrong(t *testing.T) {
	texts := rapid.Map(rapid.StringMatching(`[ab*]{0,3}`), Text)
	ips := rapid.OneOf(networks, rapid.Map(rapid.SampledFrom([]string{"192.0.2.1", "192.0.2.9", "*", "*.1", ""}), Text))
	conditions := rapid.SliceOfN(rapid.Custom(func(t *rapid.T) (c Clause) {
		if values := rapid.SliceOfN(texts, 0, 2).Draw(t, "paths"); len(values) > 0 {
			c = append(c, NewTest("path", Path, values))
		}
		if values := rapid.SliceOfN(ips, 0, 2).Draw(t, "ips"); len(values) > 0 {
			c = append(c, NewTest("ip", IP, values))
		}
		return c
	}), 1, 2)
	rapid.Check(t, func(t *rapid.T) {
		var p Prover
		var a, b Condition = conditions.Draw(t, "a"), conditions.Draw(t, "b")
		covers, disjoint := p.Covers(a, b), p.Disjoint(a, b)
		r := new(Request)
		for _, path := range []string{"", "a", "b", "c", "aa", "ab", "ba", "bb", "aab", "aba", "abb", "bab", "acb", "cac"} {
			for last := range byte(18) {
				r.Addr, r.Values[IP], r.Values[Path] = address(last), address(last).String(), path
				if last == 17 {
					r.Addr, r.Values[IP] = netip.Addr{}, ""
				}
				inA, inB := a.Fitting(r) >= 0, b.Fitting(r) >= 0
				if covers && inB && !inA || disjoint && inA && inB {
					t.Fatalf("covers %v, disjoint %v, but %q from %v fits a: %v, b: %v", covers, disjoint, path, r.Addr, inA, inB)
				}
			}
		}
	})
}
