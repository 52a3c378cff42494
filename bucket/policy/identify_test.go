package policy_test

import (
	"fmt"
	"net/netip"
	"reflect"
	"strings"
	"testing"
	"time"

	"github.com/varco-limiter/varco/bucket"
	"github.com/varco-limiter/varco/bucket/policy"
)

const oneLimit = "limits: [{name: a, per: path, rate: 1/s}]\n"

func TestIdentifyIsReadWithoutItsKeys(t *testing.T) {
	p := parse(t, oneLimit+`identify:
  trusted_proxies: [10.0.0.0/8, 192.0.2.1, "::ffff:198.51.100.0/120", "2001:db8::1"]
  headers: {tenant: X-Tenant, api_key: X-API-Key}
  jwt: {key_file: no/such/file.pem, audience: [shop, app], algorithms: [rs256, eddsa, RS256], leeway: 30s, claims: {user: sub}}
forward_auth: {max_delay: 0s, openai_headers: yes}`)
	want := policy.Gateway{
		Identify: policy.Identify{
			TrustedProxies: []netip.Prefix{
				netip.MustParsePrefix("10.0.0.0/8"), netip.MustParsePrefix("192.0.2.1/32"),
				netip.MustParsePrefix("198.51.100.0/24"), netip.MustParsePrefix("2001:db8::1/128"),
			},
			Headers: []policy.Origin{{Attribute: "api_key", Name: "x-api-key"}, {Attribute: "tenant", Name: "x-tenant"}},
			JWT: &policy.JWT{
				KeyFile: "no/such/file.pem", Audiences: []string{"shop", "app"}, Algorithms: []string{"EdDSA", "RS256"},
				Leeway: 30 * time.Second, Header: "authorization", Claims: []policy.Origin{{Attribute: "user", Name: "sub"}},
			},
		},
		ForwardAuth: policy.ForwardAuth{OpenAIHeaders: true},
	}
	if !reflect.DeepEqual(p.Gateway, want) || p.Warnings != nil {
		t.Errorf("got %+v with %+v and %v", p.Gateway, p.Identify.JWT, p.Warnings)
	}
	if got := parse(t, oneLimit).Gateway; !reflect.DeepEqual(got, policy.DefaultGateway()) {
		t.Errorf("left out: %+v", got)
	}
	if got := parse(t, oneLimit+"identify: {trusted_proxies: []}").Identify.TrustedProxies; len(got) != 0 {
		t.Errorf("an empty list trusts %v", got)
	}
}

func TestIdentifysMistakesAndWarnings(t *testing.T) {
	jwt := func(keys string) string { return "identify: {jwt: {claims: {user: sub}, " + keys + "}}" }
	var many []string
	for i := range 25 {
		many = append(many, fmt.Sprintf("a%d: X", i))
	}
	for source, want := range map[string]string{
		"identify: {trusted_proxies: [proxy.internal]}":                                 "error: trusted_proxies: expected an address or a network",
		"identify: {trusted_proxies: 0.0.0.0/0}":                                        "warning: trusted_proxies: 0.0.0.0/0 trusts everyone",
		"identify: {trusted_proxies: 10.1.2.3/8}":                                       "warning: trusted_proxies: 10.1.2.3/8 is read as the whole network 10.0.0.0/8",
		"identify: {headers: [X-Api-Key]}":                                              "error: headers: expected attributes and what gives each",
		"identify: {headers: {key: X Api Key}}":                                         "error: key: expected a header's name",
		"identify: {headers: {key: }}":                                                  "error: key: expected a header's name",
		"identify: {headers: {ip: X-Real-Ip}}":                                          `error: headers: "ip" comes from the request itself`,
		"identify: {headers: {" + strings.Join(many, ", ") + "}}":                       "error: headers: has 25 entries; the most is 24",
		"identify: {headers: {tier: X-Tier}, jwt: {key_file: k, claims: {tier: plan}}}": `error: headers: a claim gives "tier"`,
		"identify: {issuer: me}":                                                        `error: unknown key "issuer" in identify; it belongs in jwt`,
		"identify: {jwt: {key_file: k}}":                                                "error: jwt: has no claims",
		"forward_auth: {max_delay: 1m}":                                                 "error: max_delay: expected a duration from 0s to 25s",
		jwt("issuer: me"):                                                               "error: jwt: expected one of jwks_url and key_file",
		jwt("key_file: k, jwks_url: 'https://id.example.com'"):                          "error: jwt: expected one of jwks_url and key_file",
		jwt("key_file: ''"):                                                             "error: key_file: expected the path",
		jwt("key_file: k, issuer: ''"):                                                  "error: issuer: expected the iss",
		jwt("key_file: k, algorithms: none"):                                            "error: algorithms: expected ES256",
		jwt("key_file: k, algorithms: [HS256, RS256]"):                                  "error: algorithms: HS256, HS384 and HS512 cannot be mixed",
		jwt("key_file: k, leeway: 1h"):                                                  "error: leeway: expected a duration from 0s to 300s",
		jwt("jwks_url: 'https://id.example.com', algorithms: HS256"):                    "error: algorithms: a JWKS is public",
		jwt("jwks_url: 'file:///keys'"):                                                 "error: jwks_url: expected a URL",
		jwt("jwks_url: 'https://me:pw@id.example.com'"):                                 "error: jwks_url: must not hold a user",
		jwt("jwks_url: 'https://id.example.com', issuer: me"):                           "warning: jwt: without both issuer and audience",
		jwt("jwks_url: 'http://id.example.com', issuer: me, audience: a"):               "warning: jwks_url: over http",
		jwt("jwks_url: 'http://[::1]:80/', issuer: me, audience: a"):                    "",
	} {
		var got string
		if p, err := policy.Parse([]byte(oneLimit + source)); err != nil {
			got = "error: " + err.Error()
		} else if p.Warnings != nil {
			got = "warning: " + policy.Problems(p.Warnings).Error()
		}
		got = strings.Replace(got, "line 2: ", "", 1)
		if !strings.HasPrefix(got, want) || want == "" && got != "" {
			t.Errorf("%s\n got %s\nwant %s", source, got, want)
		}
	}
}

func TestADelayThatForwardAuthWouldCutIsAWarning(t *testing.T) {
	for keys, want := range map[string]int{
		"burst: 3}]\nidentify: {}": 0, "burst: 4}]\nidentify: {}": 1, "burst: 4}]": 0, "burst: 4}]\nforward_auth: {max_delay: 1s}": 0,
	} {
		if got := parse(t, "limits: [{name: a, algorithm: leaky_bucket, rate: 1/s, "+keys).Warnings; len(got) != want {
			t.Errorf("%s: %v", keys, got)
		}
	}
}

func TestDiffShowsIdentify(t *testing.T) {
	before := parse(t, oneLimit+"identify: {trusted_proxies: [10.0.0.1, 10.0.0.2], headers: {key: X-Key}, jwt: {key_file: a, claims: {user: sub}}}")
	after := parse(t, oneLimit+`identify: {trusted_proxies: [10.0.0.2/32, 10.0.0.1], headers: {key: x-key}, jwt: {key_file: b, claims: {user: email}}}
forward_auth: {openai_headers: true}`)
	changes := policy.Diff(before, after)
	const want = `[~ identify: jwt: key_file: "a" -> "b" ~ identify: jwt: claims: user from "sub" -> user from "email" ~ forward_auth: openai_headers: false -> true]`
	if got := fmt.Sprint(changes); got != want || changes[0].Warning != "" || changes[1].Warning == "" {
		t.Errorf("got %s in %#v", got, changes)
	}
}

func TestPaddingDoesNotHideAPath(t *testing.T) {
	p := parse(t, "limits: [{name: a, per: path, rate: 1/s}, {name: php, match: {path: /app/*.php}, rate: 1/s}]")
	draws := func(target string) []bucket.Draw {
		return match(t, p, &bucket.Check{Cost: 1, Attributes: []bucket.Attribute{{Name: "path", Value: policy.FitPath(target)}}})
	}
	for _, short := range []string{"/login", "/a%252Fb%3Fc"} {
		for _, long := range []string{
			strings.Repeat("/", 9000) + short, strings.Repeat("/x/%2e%2e", 1000) + short, short + "?" + strings.Repeat("q", 9000),
		} {
			if draws(long)[0].Subject != draws(short)[0].Subject {
				t.Errorf("%.30s... is not counted as %s", long, short)
			}
		}
	}
	for _, middle := range []string{"a", "%25"} {
		if len(draws("/app/"+strings.Repeat(middle, 9000)+".php")) != 2 {
			t.Errorf("a long run of %s escapes the pattern", middle)
		}
	}
}
