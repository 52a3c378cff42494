package policy_test

import (
	"strings"
	"testing"

	"github.com/varco-limiter/varco/bucket"
	"github.com/varco-limiter/varco/bucket/policy"
)

// rulesMet names the limits that a check meets, each with its variant after a slash.
func rulesMet(t *testing.T, p *policy.Policy, words string) string {
	t.Helper()
	var names []string
	for _, d := range match(t, p, check(words)) {
		names = append(names, strings.TrimSuffix(d.Rule.Limit.Name+"/"+d.Rule.Variant, "/"))
	}
	return strings.Join(names, " ")
}

var guarded = limits(
	`{name: api, match: {path: /api/*}, except: {path: /api/health}, rate: 10/s, variants: [
      {name: sms, match: {path: /api/sms/*}, cost: 5}, {name: docs, match: {path: /api/docs/*}, rate: unlimited}]}`,
	"{name: site, except: {path: [/static/*, /api/*]}, rate: 50/s}",
	"{name: feed, match: {path: /feed/*}, rate: 500/s, replaces: site}",
)

func TestNoReadingOfAPathBuysAnything(t *testing.T) {
	p, released := parse(t, guarded), parse(t, guarded)
	released.KeepFormat1(true)
	for _, c := range []struct{ path, want, inFormat1 string }{
		{"/api/sms/..%2f..%2fz", "api/sms site", "site"},
		{"/api/sms/%2e%2e/%2E%2E/z", "api/sms site", "site"},
		{"/api/sms/../../z", "api/sms site", "site"},
		{"/%61pi/sms/%2e/../../../z?a", "api/sms site", "site"},
		{"/api/sms/../health", "api/sms", ""},
		{"/a/../static/b", "site", ""},
		{"/static/./a/../b", "", ""},
		{"/static/.a/..b?/../..", "", ""},
		{"/x/%2e%2e/api/sms/..%2f..%2fz", "api/sms site", "site"},
		{"/z/..%2fapi/sms/a", "api/sms site", "api/sms"},
		{"/api/sms/..%2Fhealth", "api/sms", ""},
		{"/api/sms/..%2Fdocs/a", "api/sms", "api/docs"},
		{"/api/docs/..%2Fa", "api", "api"},
		{"/api/docs/a%2Fb", "api/docs", "api/docs"},
		{"/static%2Fa", "site", ""},
		{"/static/a%2Fb", "", ""},
		{"/a/..%2Ffeed/b", "site feed", "feed"},
		{"/feed/a%2Fb", "feed", "feed"},
		{"/%61pi/health?next=%2F", "", ""},
	} {
		if got := rulesMet(t, p, "path="+c.path); got != c.want {
			t.Errorf("%s meets %q, want %q", c.path, got, c.want)
		}
		if got := rulesMet(t, released, "path="+c.path); got != c.inFormat1 {
			t.Errorf("in format 1, %s meets %q, want %q", c.path, got, c.inFormat1)
		}
	}
}

func TestParametersHideNoLoosePath(t *testing.T) {
	p := parse(t, guarded+loose)
	for _, path := range []string{"/api/sms/..;/..;/z", "/z/..;/api/sms/a", "/api;a%2F..%2Fz/sms/a"} {
		if got := rulesMet(t, p, "path="+path); got != "api/sms site" {
			t.Errorf("%s meets %q", path, got)
		}
	}
}

func TestParametersGiveNoFreshSubject(t *testing.T) {
	l := newLimiter(t, limits("{name: a, per: [ip, path], rate: 1/hour}")+loose, noon)
	l.expect(check("ip=192.0.2.1 path=/login"), 1, 1)
	for _, path := range []string{"/login;x%2Fy1", "/login;x%2Fy2", "/login;%2F..%2Fy3", "/y4/..;/login", "/y5/../login"} {
		l.expect(check("ip=192.0.2.1 path="+path), 1, 0)
	}
}

func TestPaddingHidesNoReading(t *testing.T) {
	p, long := parse(t, guarded), strings.Repeat("a", bucket.MaxValueBytes)
	for _, target := range []string{
		"/api/sms/..%2f..%2ffeed/z?" + long,
		"/api/sms/../../feed/z?" + long,
		"/api/sms/" + long + "/../../../feed/z",
		"/api/sms/../../feed/" + long[:len(long)-10],
		"/api/sms/" + strings.Repeat("/", 200) + "../../" + strings.Repeat("%25/", 200) + strings.Repeat("..%2f", 200) + "feed/" + strings.Repeat("%25/", 4000),
		"/api/sms/" + long + "/..%2f..%2f..%2ffeed/z",
		"/api/sms/" + strings.Repeat("%2e%2e/", 2000) + "feed/" + strings.Repeat("%25/", 4000),
		strings.Repeat("/.", bucket.MaxValueBytes) + "/api/sms/..%2f..%2ffeed/z",
	} {
		if got := rulesMet(t, p, "path="+policy.FitPath(target)); !strings.HasPrefix(got, "api/sms ") || !strings.HasSuffix(got, " feed") {
			t.Errorf("%.40s meets %q", target, got)
		}
	}
}

func TestAPathCountsAsTheReadingThatMet(t *testing.T) {
	l := newLimiter(t, limits("{name: a, match: {path: /login}, per: path, rate: 1/hour}"), noon)
	c := check("path=/a%2Fb/../login")
	l.expect(check("path=/login"), 1, 1)
	l.expect(c, 1, 0)
	if got := l.policy.Whose(&match(t, l.policy, c)[0], c.Attributes, true); got != "path=/login" {
		t.Errorf("the subject is named %s", got)
	}
	if explained, _ := l.policy.Explain(c); !strings.HasSuffix(explained[0].Text, "it counts as /login") {
		t.Errorf("got %s", explained[0].Text)
	}
}

func TestADoubtfulPathReplacesNothingInOtherChecks(t *testing.T) {
	p := parse(t, guarded)
	for path, want := range map[string]int{"/feed/a": 1, "/feed/a%2Fb": 1, "/a/..%2Ffeed/b": 0} {
		if got := p.ReplacesFor(p.Named("feed"), check("path="+path)); len(got) != want {
			t.Errorf("%s replaces %d limits", path, len(got))
		}
	}
}

func TestReadingsAndGroupingsDoNotAllocate(t *testing.T) {
	p := parse(t, guarded+"  - {name: each, per: [path, email lowercase, ip /24 /56], rate: 1/s}\n"+loose)
	c, draws := check("path=/API;x/./sms/..%2f%2e%2e/..;/feed/ ip=64:ff9b::192.0.2.1 email=Ada@É.example"), make([]bucket.Draw, 0, 4)
	least := 1.0
	for range 50 { // The race detector empties a pool at random.
		least = min(least, testing.AllocsPerRun(1, func() { draws, _ = p.Match(c, draws[:0]) }))
	}
	if least != 0 || len(draws) != 4 {
		t.Errorf("%v allocations for %d draws", least, len(draws))
	}
}
