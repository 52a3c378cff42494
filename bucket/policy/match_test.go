package policy_test

import (
	"errors"
	"fmt"
	"reflect"
	"slices"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/varco-limiter/varco/bucket"
	"github.com/varco-limiter/varco/bucket/policy"
)

func TestWhichRequestsMeetALimit(t *testing.T) {
	for _, c := range []struct {
		keys        string
		meet, avoid []string
	}{
		{"match: {method: post, path: /login}",
			[]string{"method=POST path=/login", "method=Post path=//login?x=1", "method=POST path=/a/../%6Cogin", "method=POST path=http://h/login"},
			[]string{"method=GET path=/login", "method=POST path=/login/", "method=POST path=/Login", "path=/login"}},
		{"match: {path: /a//b/./c%20d/../e}", []string{"path=/a/b/e"}, []string{"path=/a/b"}},
		{"match: {path: /api/*}", []string{"path=/api/", "path=/api/a/b", "path=/api/../admin"}, []string{"path=/api", "path=/a/../admin", ""}},
		{`match: {path: ["*.php", /wp-*/x*]}`, []string{"path=/a/b.php", "path=/wp-a/b/x"}, []string{"path=/a.php5", "path=/wp-x"}},
		{"match: [{a: 1, b: 2}, {c: 3}]", []string{"a=1 b=2", "c=3"}, []string{"a=1", "b=2 c=4"}},
		{"match: {tier: [a, b, c, d, e, f]}", []string{"tier=a", "tier=f"}, []string{"tier=A", "tier=g", ""}},
		{`match: {user: "*"}`, []string{"user=a"}, []string{"", "user="}},
		{`match: {user: ""}`, []string{"", "user="}, []string{"user=a"}},
		{"match: {}", []string{"", "a=1"}, nil},
		{"match: {path: /api/*}, except: [{ip: 192.0.2.0/24}, {role: admin}]",
			[]string{"path=/api/a", "path=/api/a ip=192.0.3.1", "path=/api/a ip=unknown"},
			[]string{"path=/api/a ip=192.0.2.9:80", "path=/api/a ip=::ffff:192.0.2.9", "path=/api/a role=admin"}},
		{`match: {ip: ["2001:DB8:0::1", "::ffff:192.0.2.1", "::ffff:10.0.0.0/104"]}`,
			[]string{"ip=[2001:db8::1]:443", "ip=192.0.2.1", "ip=10.9.9.9"}, []string{"ip=2001:db8::2", "ip=11.0.0.0"}},
		{"match: {ip: 2001:db8::/126}", []string{"ip=2001:db8::3"}, []string{"ip=2001:db8::4", "ip=32.1.13.184"}},
		{"match: {ip: [10.0.0.0/8, 2001:db8::/32, fe80::/10, ::1]}", []string{"ip=2001:db8::3", "ip=fe80::1", "ip=::1"}, []string{"ip=::2"}},
		{`match: {"a:b":"c:d", scope: [read:all, 'x:y'], url: http://h:1/}`, []string{"a:b=c:d scope=read:all url=http://h:1/"}, []string{"a:b=c:d scope=read"}},
		{"match: {ip: 192.0.*}", []string{"ip=::ffff:192.0.2.1"}, []string{"ip=192.1.0.0"}},
		{"match: {peer: 10.0.0.0/8}", []string{"peer=10.1.2.3", "peer=10.0.0.0/8"}, []string{"peer=11.0.0.1", "peer=x", ""}},
		{"per: [tenant, user|ip]", []string{"tenant=t user=u", "tenant=t user= ip=x"}, []string{"tenant=t", "tenant= user=u", "user=u"}},
		{"match: {v: [NO, 1.10, 007, 0x1F, 1e3, True, null, ~, 2027-01-01, 1_000, .inf, +39, 12:30]}",
			[]string{"v=NO", "v=1.10", "v=007", "v=0x1F", "v=1e3", "v=True", "v=null", "v=~", "v=2027-01-01", "v=1_000", "v=.inf", "v=+39", "v=12:30"},
			[]string{"v=false", "v=1.1", "v=7", "v=31", "v=1000", "v=true", "v=39", ""}},
		{"match: {404: !!str 007, no: 'it''s'}", []string{"404=007 no=it's"}, []string{"404=7 no=it's"}},
	} {
		p := parse(t, limits("{name: a, rate: 1/s, "+c.keys+"}"))
		for _, words := range slices.Concat(c.meet, c.avoid) {
			if got, want := len(match(t, p, check(words))) == 1, slices.Contains(c.meet, words); got != want {
				t.Errorf("%s: %q meets it: %v, want %v", c.keys, words, got, want)
			}
		}
	}
}

func TestTheFirstVariantThatFitsWins(t *testing.T) {
	p := parse(t, limits(`{name: a, rate: 1/s, variants: [
      {name: vip, match: {tier: vip}, except: {abuse: true}, rate: unlimited},
      {name: italy, match: {country: IT}, rate: 2/s}]}`))
	for words, want := range map[string]string{"": "", "tier=vip country=IT": "vip", "tier=vip country=IT abuse=true": "italy", "tier=vip abuse=true": ""} {
		if got := match(t, p, check(words))[0].Rule.Variant; got != want {
			t.Errorf("%q fits variant %q, want %q", words, got, want)
		}
	}
}

var priced = limits("{name: plain, rate: 100/s, cost: 2}", "{name: tokens, rate: 100/s, unit: tokens, cost: 3}",
	"{name: own, match: {own: 1}, rate: 1/s, burst: 50, caller_rate: true}")

func TestAmounts(t *testing.T) {
	p := parse(t, priced)
	for _, c := range []struct {
		check         *bucket.Check
		match, charge string // need/cost of each draw
	}{
		{check(""), "2/2 0/0", "0/2 0/0"},
		{using(using(costing(check(""), 5), "other", 9), "tokens", 7), "10/10 21/21", "0/10 0/21"},
		{using(costing(check(""), 0), "tokens", 7), "2/0 21/0", "0/0 0/21"},
		{using(costing(check(""), -1), "tokens", -7), "", "0/-2 0/-21"},
	} {
		amounts := func(draws []bucket.Draw, _ error) string {
			var words []string
			for _, d := range draws {
				words = append(words, fmt.Sprintf("%d/%d", d.Need, d.Cost))
			}
			return strings.Join(words, " ")
		}
		if got := amounts(p.Match(c.check, nil)); got != c.match {
			t.Errorf("Match(%+v) = %q, want %q", c.check, got, c.match)
		}
		if got := amounts(p.MatchCharge(c.check, nil)); got != c.charge {
			t.Errorf("MatchCharge(%+v) = %q, want %q", c.check, got, c.charge)
		}
	}
}

func carrying(c *bucket.Check, limit string, count bucket.Units, period time.Duration) *bucket.Check {
	c.Rates = append(c.Rates, bucket.CallerRate{Limit: limit, Rate: bucket.Rate{Count: count, Period: period}})
	return c
}

func TestACallersRateIsForThatCheckAlone(t *testing.T) {
	p := parse(t, priced)
	if r := match(t, p, carrying(check("own=1"), "own", 7, time.Minute))[2].Rule; r.Rate.String() != "7/minute" || r.Capacity != 7 || !r.FromCaller {
		t.Errorf("with a rate: %+v", r)
	}
	if r := match(t, p, check("own=1"))[2].Rule; r.Rate.String() != "1/s" || r.Capacity != 50 {
		t.Errorf("without: %+v", r)
	}
}

func TestBadChecksNameTheirField(t *testing.T) {
	p := parse(t, priced)
	crowd := check("")
	for i := range bucket.MaxAttributes {
		crowd.Attributes = append(crowd.Attributes, bucket.Attribute{Name: fmt.Sprint(i), Value: strings.Repeat("v", bucket.MaxValueBytes)})
	}
	match(t, p, crowd) // the largest that is allowed
	crowd.Attributes = append(crowd.Attributes, bucket.Attribute{Name: "last"})

	for _, c := range []struct {
		check *bucket.Check
		want  string
	}{
		{crowd, "attributes: has 65 entries"},
		{&bucket.Check{Units: make([]bucket.Amount, 65)}, "units: has 65 entries"},
		{&bucket.Check{Rates: make([]bucket.CallerRate, 65)}, "rates: has 65 entries"},
		{check("=x"), "attributes: a name has 0 bytes"},
		{check(strings.Repeat("n", 257) + "=x"), "attributes: a name has 257 bytes"},
		{check("a=" + strings.Repeat("v", bucket.MaxValueBytes+1)), "attributes.a: has 8193 bytes"},
		{check("a=1 b=2 a=1"), "attributes.a: is given twice"},
		{costing(check(""), -1), "cost: must not be negative"},
		{costing(check(""), bucket.MaxUnits+1), "cost: 1000000000000000 is out of range"},
		{costing(check(""), bucket.MaxUnits), "cost: 999999999999999, times a limit's cost of 2"},
		{using(check(""), "tokens", -1), "units.tokens: must not be negative"},
		{using(check(""), "tokens", bucket.MaxUnits/2), "units.tokens: 499999999999999, times"},
		{using(using(check(""), "u", 1), "u", 1), "units.u: is given twice"},
		{carrying(check(""), "nope", 1, time.Second), "rates.nope: the policy has no limit"},
		{carrying(check(""), "plain", 1, time.Second), "rates.plain: this limit does not have caller_rate"},
		{carrying(check(""), "own", 1, 0), "rates.own: the period must be"},
		{carrying(check(""), "own", -1, time.Second), "rates.own: the count must be"},
		{carrying(check(""), "own", 1, bucket.Month), "rates.own: 1/month follows the calendar"},
		{carrying(carrying(check(""), "own", 1, time.Second), "own", 2, time.Second), "rates.own: is given twice"},
	} {
		draws, err := p.Match(c.check, make([]bucket.Draw, 1))
		var input *bucket.InputError
		if !errors.As(err, &input) || !strings.HasPrefix(err.Error(), c.want) || len(draws) != 1 {
			t.Errorf("got %d draws and %v, want the 1 given and %q", len(draws), err, c.want)
		}
	}
	if _, err := p.MatchCharge(costing(check(""), -1<<63), nil); err == nil {
		t.Error("a refund of the least int64 was accepted")
	}
}

func TestSelect(t *testing.T) {
	p := parse(t, limits("{name: api, match: {path: /api/*}, per: [tenant, user|ip], rate: 1/s, variants: [{name: vip, match: {tier: vip}}]}"))
	want := match(t, p, check("path=/api/a tenant=t ip=2001:db8::1 tier=vip"))[0]
	want.Need, want.Cost = 0, 0
	// The /64 that a replay or an explanation prints names the same bucket.
	for _, words := range []string{"tenant=t ip=2001:db8::2 tier=vip", "tenant=t ip=2001:db8::/64 tier=vip"} {
		if got, err := p.Select("api", check(words).Attributes); got != want || err != nil {
			t.Errorf("%s: got %+v, %v; want %+v", words, got, err, want)
		}
	}
	for limit, want := range map[string]string{
		"api": `attributes: limit "api" counts per [tenant, user|ip]; missing: user|ip`,
		"apy": `limit: the policy has no limit named "apy"; did you mean "api"?`,
	} {
		if _, err := p.Select(limit, check("tenant=t").Attributes); err == nil || err.Error() != want {
			t.Errorf("got %v, want %s", err, want)
		}
	}
}

func TestPerIPDraw(t *testing.T) {
	p := parse(t, limits("{name: a, rate: 1/s}")+"fallback: {per_ip: 50/s}")
	byIP := parse(t, limits("{name: a, per: ip, rate: 1/s}"))
	want := bucket.Draw{Rule: p.Fallback.PerIP.Rules[0], Subject: match(t, byIP, check("ip=192.0.2.1"))[0].Subject, Need: 1, Cost: 1}
	if got, ok := p.PerIPDraw(costing(check("ip=192.0.2.1:80"), 9)); !ok || got != want || got.Rule.Capacity != 50 || !got.Rule.Limit.Hidden {
		t.Errorf("got %+v, %v; want %+v", got, ok, want)
	}
	if _, ok := p.PerIPDraw(check("user=a")); ok {
		t.Error("a draw without an ip")
	}
	if _, ok := byIP.PerIPDraw(check("ip=192.0.2.1")); ok {
		t.Error("a draw without per_ip")
	}
}

var busy = limits(
	"{name: login, match: {method: POST, path: /login}, per: ip, rate: 5/minute}",
	"{name: api, match: {path: /api/*}, except: {ip: 192.0.2.0/24}, per: user|ip, rate: 20/s, variants: [{name: vip, match: {tier: vip}}]}",
	"{name: pages, per: [path, ip], rate: 20/s}",
	"{name: rpm, per: api_key, rate: 60/minute}",
	"{name: tpm, per: api_key, rate: 90000/minute, unit: tokens}",
) + "fallback: {per_ip: 50/s}"

var busyChecks = []*bucket.Check{
	check("method=GET path=/api/orders ip=203.0.113.7 user=ada tier=vip"),
	check("method=post path=//a/../%6cogin?next=/ ip=[2001:DB8::1%eth0]:443"),
	check("ip=::ffff:203.0.113.7 path=/api/" + strings.Repeat("%41", 2700)),
	check("ip=203.0.113.7:5000 path=/"),
	using(check("ip=unknown api_key="+strings.Repeat("k", bucket.MaxValueBytes)), "tokens", 1200),
}

func TestMatchDoesNotAllocate(t *testing.T) {
	p, draws := parse(t, busy), make([]bucket.Draw, 0, 8)
	for i, c := range busyChecks {
		// The race detector empties a pool at random, so take the best of several.
		least := 1.0
		for range 50 {
			least = min(least, testing.AllocsPerRun(1, func() {
				draws, _ = p.Match(c, draws[:0])
				p.PerIPDraw(c)
			}))
		}
		if least != 0 || len(draws) == 0 {
			t.Errorf("check %d allocates, or meets nothing: %d draws", i, len(draws))
		}
	}
}

func TestMatchKeepsNothingBetweenChecks(t *testing.T) {
	policies := []*policy.Policy{parse(t, busy), parse(t, limits("{name: other, per: z|y|x|tier|path|ip, rate: 1/s}"))}
	var group sync.WaitGroup
	for _, p := range policies {
		for _, c := range append(busyChecks, check("")) {
			want, sent := match(t, p, c), fmt.Sprint(c)
			group.Go(func() {
				for range 200 {
					if got, _ := p.Match(c, nil); !reflect.DeepEqual(got, want) || fmt.Sprint(c) != sent {
						t.Errorf("%.80s: got %v, want %v", sent, got, want)
						return
					}
				}
			})
		}
	}
	group.Wait()
	if draws := match(t, policies[1], check("")); len(draws) != 0 {
		t.Errorf("an empty check drew %v", draws)
	}
}

func BenchmarkMatch(b *testing.B) {
	for _, c := range []struct {
		name, source string
		check        *bucket.Check
	}{
		{"one limit", limits("{name: a, per: ip, rate: 1/s}"), check("ip=203.0.113.7")},
		{"five limits", busy, busyChecks[0]},
		{"normalising", busy, busyChecks[1]},
	} {
		b.Run(c.name, func(b *testing.B) {
			p, draws := parse(b, c.source), make([]bucket.Draw, 0, 8)
			b.ReportAllocs()
			for b.Loop() {
				draws, _ = p.Match(c.check, draws[:0])
			}
		})
	}
}
