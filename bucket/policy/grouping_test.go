package policy_test

import (
	"strings"
	"testing"

	"github.com/varco-limiter/varco/bucket/policy"
)

func countingPer(t *testing.T, per string) *policy.Policy {
	t.Helper()
	return parse(t, limits("{name: a, rate: 1/s, per: "+per+"}"))
}

func TestWhomARequestCountsAs(t *testing.T) {
	for _, c := range []struct{ per, words, want string }{
		{"ip", "ip=64:ff9b::192.0.2.1", "ip=192.0.2.1"},
		{"ip", "ip=[64:FF9B::c000:202]:443", "ip=192.0.2.2"},
		{"ip", "ip=64:ff9b::1:c000:202", "ip=64:ff9b::/64"},
		{"ip /56", "ip=2001:db8:0:1ff::1", "ip=2001:db8:0:100::/56"},
		{"ip /56", "ip=192.0.2.9", "ip=192.0.2.9"},
		{"ip /24", "ip=64:ff9b::192.0.2.9", "ip=192.0.2.0/24"},
		{"ip /24", "ip=2001:db8:0:1ff::1", "ip=2001:db8:0:1ff::/64"},
		{"ip /32 /32", "ip=2001:db8:1::1", "ip=2001:db8::/32"},
		{"ip /128", "ip=2001:db8::1", "ip=2001:db8::1/128"},
		{"ip /24 /56", "ip=unknown", "ip=unknown"},
		{"email lowercase|ip /24", "email=Ada@É.example ip=192.0.2.9", "email=ada@é.example"},
		{"[email, user lowercase]", "email=Ada user=Ada", "email=Ada user=ada"},
	} {
		p, request := countingPer(t, c.per), check(c.words)
		draw := match(t, p, request)[0]
		if got := p.Whose(&draw, request.Attributes, true); got != c.want {
			t.Errorf("per %s: %s counts as %s, want %s", c.per, c.words, got, c.want)
		}
		if named, err := p.Select("a", check(c.want).Attributes); err != nil || named.Key() != draw.Key() {
			t.Errorf("per %s: %s does not name the bucket of %s: %v", c.per, c.want, c.words, err)
		}
	}
}

func TestNAT64AddressesFitInBothSpellings(t *testing.T) {
	p := parse(t, limits(
		"{name: net4, match: {ip: 192.0.2.0/24}, rate: 1/s}", "{name: one4, match: {ip: 192.0.2.1}, rate: 1/s}",
		"{name: net6, match: {ip: 64:ff9b::/96}, rate: 1/s}", "{name: one6, match: {ip: 64:ff9b::192.0.2.1}, rate: 1/s}",
		"{name: peer, match: {peer: 192.0.2.0/24}, rate: 1/s}",
	))
	const translated = "ip=64:ff9b::192.0.2.1 peer=64:ff9b::192.0.2.1"
	for words, want := range map[string]string{translated: "net4 one4 net6 one6 peer", "ip=192.0.2.1": "net4 one4", "ip=64:ff9b::198.51.100.1": "net6"} {
		if got := rulesMet(t, p, words); got != want {
			t.Errorf("%s meets %q, want %q", words, got, want)
		}
	}
	p.KeepFormat1(true)
	if got := rulesMet(t, p, translated); got != "net6 one6" {
		t.Errorf("in format 1 it meets %q", got)
	}
}

func TestBadGroupingsAreRefused(t *testing.T) {
	for want, spellings := range map[string][]string{
		"expected a prefix length": {"ip /0", "ip /129", "ip /56 /24", "ip /24 /56 /64", "ip /24 56", "ip /", "ip /-1", "ip /280"},
		"networks as ip /24 /56":   {"ip 56", "ip lowercase", "user /24", "email lower", "user ip"},
		"named twice":              {"[ip /24, ip]"},
	} {
		for _, per := range spellings {
			_, err := policy.Parse([]byte(limits("{name: a, rate: 1/s, per: " + per + "}")))
			if err == nil || !strings.Contains(err.Error(), want) {
				t.Errorf("%s: got %v, want %q", per, err, want)
			}
		}
	}
}

func TestRegroupingKeepsTheOtherSubjects(t *testing.T) {
	before, after, c := countingPer(t, "ip"), countingPer(t, "ip /32 /56"), check("ip=192.0.2.1")
	if match(t, before, c)[0].Key() != match(t, after, c)[0].Key() {
		t.Error("an IPv4 client has a new bucket")
	}
	changes := policy.Diff(before, after)
	if len(changes) != 1 || changes[0].Text != "per: ip -> ip /56" || !strings.Contains(changes[0].Warning, "regrouped") {
		t.Errorf("got %+v", changes)
	}
	if !before.SameMeaning(countingPer(t, "ip /32 /64")) {
		t.Error("the default lengths mean something new once they are written out")
	}
}
