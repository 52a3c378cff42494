package policy_test

import (
	"fmt"
	"strings"
	"testing"

	"github.com/varco-limiter/varco/bucket"
	"github.com/varco-limiter/varco/bucket/policy"
)

func TestExplain(t *testing.T) {
	p := parse(t, limits(
		"{name: login, match: [{method: POST, path: /login}, {action: [a, b, c, d, e, f, g]}], rate: 5/minute}",
		"{name: outside, except: {ip: 2001:db8::/32}, rate: 1/s}",
		"{name: plan, per: [tenant, key|token], rate: 1/s}",
		"{name: api, per: [note, user|ip], rate: 20/s, cost: 2, variants: [{name: vip, match: {tier: vip}, burst: 300}]}",
		"{name: tpm, rate: 900/minute, unit: tokens, algorithm: sliding_window, shadow: true}",
		"{name: streams, algorithm: concurrency, max: 4}",
		"{name: free, rate: unlimited}",
	))
	c := using(check("method=post path=//x ip=2001:db8::1 tier=vip"), "tokens", 12)
	c.Attributes = append(c.Attributes, bucket.Attribute{Name: "note", Value: "a\x1b[2J"})
	explanations, err := p.Explain(c)
	if err != nil {
		t.Fatal(err)
	}
	var got strings.Builder
	for _, e := range explanations {
		fmt.Fprintln(&got, e.Line, e.Limit.Name, e.Met, e.Text)
	}
	const want = `3 login false match: path is /x, and must fit /login; or action is missing, and must fit [a, b, c, d, e, 2 more]
4 outside false except: it fits {ip: 2001:db8::/32}
5 plan false per: the request has no key or token and no tenant
6 api true variant vip: 20/s, burst 300 (token_bucket) for note="a\x1b[2J" ip=2001:db8::/64; takes 2
7 tpm true 900/minute (sliding_window) for everyone; takes 12 tokens; shadow, so it never denies
8 streams true max 4 (concurrency) for everyone; needs 1 and takes nothing
9 free true unlimited for everyone
`
	if got.String() != want {
		t.Errorf("got\n%swant\n%s", &got, want)
	}
	if _, err := p.Explain(costing(c, -1)); err == nil {
		t.Error("a negative cost was explained")
	}
}

func diff(before, after *policy.Policy) string {
	var lines []string
	for _, c := range policy.Diff(before, after) {
		line := c.String()
		if c.Warning != "" {
			line += " !"
		}
		lines = append(lines, line)
	}
	return strings.Join(lines, "\n")
}

func TestDiffSeesEveryKey(t *testing.T) {
	before := parse(t, everyKey)
	for _, c := range []struct{ from, to, want string }{
		{"path: /api/*, country: \"NO\"", "country: NO, path: //api/*", ""},
		{"/api/*", "/v2/*", "~ api: match: {path: /api/*, country: NO} -> {path: /v2/*, country: NO}"},
		{"    except: {ip: 192.0.2.0/24}\n", "", "~ api: except: {ip: 192.0.2.0/24} -> none"},
		{"user|ip", "ip|user", "~ api: per: user|ip -> ip|user !"},
		{"name: api #", "algorithm: leaky_bucket\n    name: api #", "~ api: algorithm: token_bucket -> leaky_bucket !"},
		{"burst: 250", "burst: 200", "~ api: rate: 100/minute, burst 250 -> 100/minute, burst 200\n~ api: variant same: rate: 100/minute, burst 250 -> 100/minute, burst 200"},
		{"cost: 3, status: 402, message: Pay.", "cost: 4", "~ api: variant burst: cost: 3 -> 4\n~ api: variant burst: status: 402 -> 429\n~ api: variant burst: message: \"Pay.\" -> \"Slow down.\""},
		{"name: same", "name: alike", "~ api: variant same removed\n~ api: variant alike added: 100/minute, burst 250, match {tier: c}"},
		{"on_partition: deny\n    allowance: 7", "allowance: 0", "~ api: on_partition: deny -> lease\n~ api: allowance: 7 -> 0"},
		{"Europe/Rome", "UTC", "~ api: timezone: Europe/Rome -> UTC"},
		{"      - {during: {from: 2027-11-26, until: 2027-11-29}, scale: 2.5}\n", "",
			"~ api: schedule: x2.5 from 2027-11-26 until 2027-11-29; x0.125 mon wed fri sat sun 22:00-06:30 -> x0.125 mon wed fri sat sun 22:00-06:30"},
		{"starts_on: 15", "starts_on: 1", "~ plan: starts_on: 15 -> 1 !\n~ plan: variant big: starts_on: 15 -> 1 !"},
		{"unit: tokens", "unit: bytes", "~ plan: unit: tokens -> bytes !"},
		{"    shadow: true\n    hidden: true\n    charge: always\n    caller_rate: true\n", "",
			"~ plan: shadow: true -> false\n~ plan: hidden: true -> false\n~ plan: charge: always -> allowed\n~ plan: caller_rate: true -> false"},
		{"max: 4", "max: 5", "~ streams: max: 4 -> 5"},
		{"name: streams", "name: slots", "- streams: max 4 (concurrency), variants free !\n+ slots: max 4 (concurrency), variants free"},
		{"{for: 1h, per_ip: 50/s}", "{for: 90s}", "~ fallback: for: 1h0m0s -> 1m30s\n~ fallback: per_ip: 50/s -> none"},
	} {
		if !strings.Contains(everyKey, c.from) {
			t.Fatalf("nothing to edit for %q", c.from)
		}
		if got := diff(before, parse(t, strings.Replace(everyKey, c.from, c.to, 1))); got != c.want {
			t.Errorf("%q to %q:\n got %s\nwant %s", c.from, c.to, got, c.want)
		}
	}
}

func TestDiffSeesOrderAndLongLists(t *testing.T) {
	const a, b = "{name: a, per: ip, rate: 1/s}", "{name: b, rate: 1/s}"
	for _, c := range []struct{ before, after, want string }{
		{limits(a, b), limits(b, a), "~ b: now comes before a in answers"},
		{limits("{name: a, rate: 1/s, variants: [{name: v}, {name: w}]}"), limits("{name: a, rate: 1/s, variants: [{name: w}, {name: v}]}"),
			"~ a: order of variants: v, w -> w, v"},
		{limits("{name: a, rate: 1/s, match: {k: [1, 2, 3, 4, 5, 6, 7]}}"), limits("{name: a, rate: 1/s, match: {k: [1, 2, 3, 4, 5, 6, 8]}}"),
			"~ a: match: differs beyond what is shown of {k: [1, 2, 3, 4, 5, 2 more]}"},
	} {
		if got := diff(parse(t, c.before), parse(t, c.after)); got != c.want {
			t.Errorf("got %s, want %s", got, c.want)
		}
	}
	if got, want := diff(nil, parse(t, limits(a))), "+ a: 1/s, burst 1 (token_bucket) per ip"; got != want {
		t.Errorf("got %s, want %s", got, want)
	}
}
