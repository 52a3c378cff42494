package policy_test

import (
	"slices"
	"strings"
	"testing"

	"github.com/varco-limiter/varco/bucket/policy"
)

const loose = "identify: {paths: loose}\n"

func TestLoosePaths(t *testing.T) {
	for _, c := range []struct {
		path        string
		meet, avoid []string
	}{
		{"/login", []string{"/login", "/LOGIN", "/login/", "/login;x", "/%4Cogin/;a=b?c", "/;x/login"}, []string{"/login/x", "/logins", "/", ""}},
		{"/Cart/Items/", []string{"/cart/items", "/cart;id=1/ITEMS/"}, []string{"/cart"}},
		{"/api/*", []string{"/API/a", "/api/", "/api", "/api;v=1/a"}, []string{"/apis"}},
		{"/v*/*", []string{"/v1/", "/V1/a"}, []string{"/a"}},
		{"*.php", []string{"/a.PHP", "/a.php/", "/a.php;.css"}, []string{"/a.css;.php"}},
		{"/", []string{"/", "//", "/;x"}, []string{"/a", ""}},
		{"/*", []string{"/", "/a"}, []string{""}},
		{"/città/οδός", []string{"/CITT%C3%80/ΟΔΌΣ"}, []string{"/citta/οδός"}},
		{"/caf%E9", []string{"/CAF%e9"}, []string{"/caf%E8"}},
	} {
		p := parse(t, limits("{name: a, rate: 1/s, match: {path: '"+c.path+"'}}")+loose)
		for _, path := range slices.Concat(c.meet, c.avoid) {
			if got, want := len(match(t, p, check("path="+path))) == 1, slices.Contains(c.meet, path); got != want {
				t.Errorf("%s: %q meets it: %v, want %v", c.path, path, got, want)
			}
		}
	}
}

func TestLoosePathsShareABucket(t *testing.T) {
	l := newLimiter(t, limits("{name: a, per: path, rate: 1/hour}")+loose, noon)
	l.expect(check("path=/login"), 2, 1)
	for _, path := range []string{"/LOGIN", "/login/", "/login;x"} {
		l.expect(check("path="+path), 1, 0)
	}
	l.expect(check("path=/logout"), 1, 1)
}

func TestLoosePathsAreAdvisedUntilThePolicyChooses(t *testing.T) {
	onPaths := limits("{name: a, rate: 1/s}", "{name: b, rate: 1/s, match: {path: /a}}", "{name: c, rate: 1/s, except: {path: /b}}")
	for source, want := range map[string]string{
		onPaths: "line 4: paths are matched exactly",
		limits("{name: a, rate: 1/s, per: path}"): "line 3: paths are matched exactly",
		limits("{name: a, rate: 1/s, per: ip}"):   "",
		onPaths + loose:                           "",
		onPaths + "identify: {paths: exact}":      "",
		policy.Example:                            "",
	} {
		got := policy.Problems(parse(t, source).Advice).Error()
		if !strings.HasPrefix(got, want) || (got == "") != (want == "") || strings.Contains(got, "\n") {
			t.Errorf("%s\ngot %q, want %q", source, got, want)
		}
	}
}

func TestDiffSaysThatLoosePathsRegroup(t *testing.T) {
	source := limits("{name: a, per: path, rate: 1/s}")
	if got, want := diff(parse(t, source), parse(t, source+loose)), "~ identify: paths: exact -> loose !"; got != want {
		t.Errorf("got %s, want %s", got, want)
	}
}
