package policy_test

import (
	"runtime"
	"strings"
	"testing"

	"github.com/varco-limiter/varco/bucket/policy"
)

// blockLimit returns a policy of one limit with more keys, from line 5 on, with " ; " between them.
func blockLimit(keys string) string {
	return limits("name: a\n    rate: 9/s\n    " + strings.ReplaceAll(keys, " ; ", "\n    "))
}

func TestWhatCannotMatchDrawsOneWarningWithTheRightSpelling(t *testing.T) {
	for keys, want := range map[string]string{
		"match: {host: API.example.com}":              `write "api.example.com"`,
		"match: {host: 'https://example.com:8443/a'}": `write "example.com"`,
		"match: {host: example.com.}":                 `write "example.com"`,
		"match: {host: .example.com}":                 `write "*.example.com"`,
		"match: {host: città.example}":                "xn--",
		"match: {host: a.example b.example}":          "write [a.example, b.example]",
		`match: {host: '.*\.example\.com'}`:           `write "*.example.com"`,
		"match: ;   path: /login, /signup":            "write [/login, /signup]",
		"match: {path: /a|*.php}":                     `write [/a, "*.php"]`,
		"match: {path: /log.*}":                       `write "/log*", or "/log%2E*"`,
		`match: {path: '^/users/\d+$'}`:               `write "/users/*"`,
		"match: {path: /(a|b)/c}":                     "a list of patterns",
		"match: {path: /users/:id/posts}":             `write "/users/*/posts"`,
		"match: {path: '/users/{id}'}":                `write "/users/*"`,
		"match: {path: POST /login}":                  "write {method: POST, path: /login}",
		"except: {path: /a%2Fb}":                      "read with a plain slash",
		"match: {country: it}":                        "write IT",
		"match: {country: UK}":                        "write GB",
		"match: {country: EU}":                        "write eu: true",
		"match: {country: United States}":             "two capital letters",
		"match: {country: IT|FR}":                     "write [IT, FR]",
		"match: {method: ANY}":                        "leave the key out",
		"match: {method: get/post}":                   "write [GET, POST]",
		"match: {method: PSOT}":                       "did you mean POST?",
		"match: {tier: 'gold, silver'}":               "write [gold, silver]",
		"match: {tier: gold or silver}":               "write [gold, silver]",
		"match: {role: '!admin'}":                     "write except: {role: admin}",
		"match: {size: '>100'}":                       "numbers are not compared",
		"match: {user: null}":                         `write ""`,
		"match: {tier: 'vip '}":                       `write "vip"`,
		"match: {tier: “vip”}":                        `write "vip"`,
		"match: {key: '${KEY}'}":                      "no variables",
		"match: {paths: /a}":                          "write path",
		"match: {Host: a}":                            "letter case matters",
		"per: user+ip":                                "write per: [user, ip]",
		"per: user:ip":                                "write per: [user, ip]",
		"per: $remote_addr":                           "write ip",
		"per: X-Forwarded-For":                        "write ip",
		"per: $uri":                                   "write path",
		"per: ${user}":                                "write user",
		"per: $http_api_key":                          "identify: {headers:",
		"per: X-Api-Key":                              "identify: {headers:",
		"per: jwt.sub":                                "claims: {user: sub}",
		"per: ip/56":                                  "write ip /56,",
		"per: ip/24/56":                               "write ip /24 /56,",
		"per: lower(email)":                           "write email lowercase",
		"per: [ip /24, /56]":                          "write ip /24 /56,",
		"per: [ip, user, /24, /56]":                   "write ip /24 /56,",
		"per: [tenant, email, lowercase]":             "write email lowercase,",
		"per: [Lowercase, login]":                     "write login lowercase,",
		"per: email|lowercase":                        "write email lowercase,",
		"per: global":                                 "leave per out",
		"per: minute":                                 "belongs in the rate",
		"per: ip /56|user":                            "write user|ip /56",
		"per: user ; match: {user: ''}":               "can never apply",
		"unit: requests":                              "leave unit out",

		"except: {path: /api/*/}\n" + loose: `"/api/*/" is read as "/api/*"`,

		"per: apikey\nidentify: {headers: {api_key: K}}":    `"api_key" no limit uses`,
		"per: client_ip\nidentify: {headers: {api_key: K}}": "write ip",

		"variants: [{name: v, match: {path: /export}, rate: 1/minute}]": "give them a limit of their own",
		"variants: [{name: v, match: {method: POST}, rate: 2/s}]":       "its own rate for a method",
	} {
		got := parse(t, blockLimit(keys)).Warnings
		if len(got) != 1 || got[0].Line < 5 || !strings.Contains(got[0].Text, want) {
			t.Errorf("%s\n got %v\nwant %q", keys, got, want)
		}
	}
}

func TestOrdinaryPoliciesDrawNoWarning(t *testing.T) {
	for _, keys := range []string{
		"match: {host: ['*.example.com', api.*, '::1', 10.0.0.0/8, '*', '']}",
		"match: {path: [/log%2E*, '*.php', '/v1/a:cancel', '/@me', '/a b', '/odata/$batch', '/map/1,2', /~ada/*, /c++]}",
		"match: {country: [IT, NO, '*', ''], method: [get, PROPFIND, SET, pkg.Service/Get]}",
		"match: {model: gpt-4.*, user: auth0|42, agent: '*(KHTML, like Gecko)*', phone: '+39*', word: 'null', ip: 10.*}",
		"match: {envoy.1: 'k=a,b'}",
		"per: [client_ip, url, remote_address, user|ip, org:id, m]",
		"except: {path: /api/*/}",
		"per: [email lowercase, ip /24 /56] ; except: {path: [/api/*/a/, /b/*]}\n" + loose,
		"per: user|ip ; match: {user: ''}",
		"per: x-key\nidentify: {headers: {x-key: X-Key, id: X-Id}}",
		"per: ip\nidentify: {headers: {id: X-Id}}",
		"variants: [{name: v, match: {path: /a}, cost: 5}, {name: w, match: {path: /b}, rate: unlimited}, {name: x, match: {tier: a}, rate: 1/s}]",
		"per: [path, ip] ; variants: [{name: v, match: {path: /a}, rate: 1/s}]",
	} {
		if got := parse(t, blockLimit(keys)).Warnings; got != nil {
			t.Errorf("%s\n%v", keys, got)
		}
	}
}

func TestASlipInYAMLSaysWhatToType(t *testing.T) {
	for keys, want := range map[string]string{
		"burst:5":                       "line 5: not valid YAML: add a space after the colon: write burst: 5",
		"burst:5 # why ; per: ip":       "line 5: not valid YAML: add a space after the colon: write burst: 5",
		"match: ;   path:/a":            `line 6: match: "path:/a" is read as one word; add a space after the colon`,
		"burst = 5":                     "a key needs a colon: write burst: 5",
		"message: Slow down: try later": `line 5: not valid YAML: the value of message has a colon, so quote it: write message: "Slow down: try later"`,
		"message: [Shop] Slow down":     `quote it: write message: "[Shop] Slow down"`,
		"message: 'It's late'":          `write message: "It's late"`,
		"match: path: /a":               "write match: {path: /a}",
		"match: {path: /u/{id}}":        "needs quotes",
		"match: {path: /a, /b}":         "as a list: [/a, /b]",
		"per: ip ;   burst: 5":          "line up",
		"per: ip\n```":                  "fence of a Markdown block",
		"per: ip\n  -name: b":           "add a space after the dash",

		"variants: [{name: v, message: [Slow down]}]": "quote it",
	} {
		_, err := policy.Parse([]byte(blockLimit(keys)))
		if err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("%s\n got %v\nwant %s", keys, err, want)
		}
	}
}

func TestALongFlatListIsRefusedCheaply(t *testing.T) {
	const most = 24 << 20 // Reading all of any of them takes over 100 MiB.
	for _, c := range []struct{ start, item, want string }{
		{"", "- a\n", "one long list"},
		{"[", "a,", "one long list"},
		{"limits:\n", "- a\n", `"limits" has more than`},
		{"version: 1\nlimits:\n", "  - {name: a}\n", `"limits" has more than`},
		{`{"blocked": [`, "1,", `"blocked" has more than`},
		{"", "[", "nested more than"},
	} {
		source := []byte(c.start + strings.Repeat(c.item, (policy.MaxSourceBytes-len(c.start))/len(c.item)))
		var before, after runtime.MemStats
		runtime.ReadMemStats(&before)
		_, err := policy.Parse(source)
		runtime.ReadMemStats(&after)
		used := after.TotalAlloc - before.TotalAlloc
		t.Logf("%q, then %q: %d MiB", c.start, c.item, used>>20)
		if err == nil || !strings.Contains(err.Error(), c.want) || used > most {
			t.Errorf("%q, then %q: %d MiB for %.200v", c.start, c.item, used>>20, err)
		}
	}
}

func TestLongListsFurtherInAreStillRead(t *testing.T) {
	padding := "\n#" + strings.Repeat("-", 64<<10)
	for name, source := range map[string]string{
		"values":                 "limits:\n- name: a\n  rate: 1/s\n  match:\n    k:\n" + strings.Repeat("    - a\n", 2000),
		"clauses":                "limits:\n- name: a\n  rate: 1/s\n  match:\n" + strings.Repeat("  - k: a\n", 2000),
		"merged maps":            "limits: []\n<<: [" + strings.Repeat("{},", 2000) + "{}]",
		"a quote across the cut": "#" + strings.Repeat("-", 30<<10) + "\nlimits: [{name: a, rate: 1/s, match: {k: \"" + strings.Repeat("[", 4<<10) + "\"}}]",
	} {
		_, err := policy.Parse([]byte(source + padding))
		if err != nil {
			t.Errorf("%s: %v", name, err)
		}
	}
}
