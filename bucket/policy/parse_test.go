package policy_test

import (
	"errors"
	"fmt"
	"reflect"
	"strings"
	"testing"
	"time"
	"unicode"

	"github.com/varco-limiter/varco/bucket"
	"github.com/varco-limiter/varco/bucket/policy"
	textunicode "golang.org/x/text/encoding/unicode"
)

const everyKey = `# A comment.
version: 1
limits:
  - name: api # another
    match: {path: /api/*, country: "NO"}
    except: {ip: 192.0.2.0/24}
    per: user|ip
    rate: 100/minute
    burst: 250
    cost: 2
    message: Slow down.
    on_partition: deny
    allowance: 7
    variants:
      - {name: rate, match: {tier: a}, rate: 150/s}
      - {name: burst, match: {tier: b}, burst: 300, cost: 3, status: 402, message: Pay.}
      - {name: same, match: {tier: c}}
      - {name: free, match: {tier: d}, rate: unlimited}
      - {name: blocked, match: {tier: e}, rate: 0/s}
    timezone: Europe/Rome
    schedule:
      - {during: {from: 2027-11-26, until: 2027-11-29}, scale: 2.5}
      - {during: {days: [fri-mon, wed], hours: "22:00-06:30"}, scale: 0.125}
  - name: plan
    per: [tenant, user]
    algorithm: fixed_window
    rate: 100000/month
    starts_on: 15
    status: 402
    unit: tokens
    shadow: true
    hidden: true
    charge: always
    caller_rate: true
    variants: [{name: big, match: {plan: big}, rate: 900000/month}]
  - {name: streams, algorithm: concurrency, max: 4, variants: [{name: free, match: {a: b}, max: unlimited}]}
fallback: {for: 1h, per_ip: 50/s}
`

func TestEveryKeyIsRead(t *testing.T) {
	p := parse(t, everyKey)
	var rules []string
	for _, l := range p.Limits {
		for _, r := range l.Rules {
			rules = append(rules, fmt.Sprintf("%s/%s %s %d %v x%d day %d %d %s", r.Limit.Name, r.Variant, r.Rate, r.Capacity, r.Unlimited, r.Cost, r.StartsOn, r.Status, r.Message))
		}
		if p.Limit(l.ID) != l || p.Named(l.Name) != l {
			t.Errorf("%s is not found by its ID and name", l.Name)
		}
	}
	if want := []string{
		"api/ 100/minute 250 false x2 day 0 429 Slow down.",
		"api/rate 150/s 150 false x2 day 0 429 Slow down.",
		"api/burst 100/minute 300 false x3 day 0 402 Pay.",
		"api/same 100/minute 250 false x2 day 0 429 Slow down.",
		"api/free 0/0s 0 true x2 day 0 429 Slow down.",
		"api/blocked 0/s 0 false x2 day 0 429 Slow down.",
		"plan/ 100000/month 100000 false x1 day 15 402 ",
		"plan/big 900000/month 900000 false x1 day 15 402 ",
		"streams/ 0/0s 4 false x1 day 0 429 ",
		"streams/free 0/0s 0 true x1 day 0 429 ",
	}; !reflect.DeepEqual(rules, want) {
		t.Errorf("rules:\n%s", strings.Join(rules, "\n"))
	}
	api, plan := p.Limits[0], p.Limits[1]
	blackFriday := bucket.DateOf(time.Date(2027, time.November, 26, 0, 0, 0, 0, time.UTC))
	if want := (bucket.Schedule{
		{During: bucket.During{From: blackFriday, Until: blackFriday + 3}, Scale: 2500},
		{During: bucket.During{Days: 0b1101011, Start: 22 * time.Hour, End: 390 * time.Minute}, Scale: 125},
	}); !reflect.DeepEqual(api.Schedule, want) {
		t.Errorf("schedule: %+v", api.Schedule)
	}
	if api.Zone.String() != "Europe/Rome" || api.OnPartition != bucket.Deny || api.Allowance != 7 || api.Shadow || api.Hidden || api.ChargeAlways || api.CallerRate {
		t.Errorf("api: %+v", api)
	}
	if plan.Zone != nil || plan.Algorithm != bucket.FixedWindow || plan.OnPartition != bucket.Lease || plan.Allowance != 1 || plan.Unit != "tokens" ||
		!plan.Shadow || !plan.Hidden || !plan.ChargeAlways || !plan.CallerRate {
		t.Errorf("plan: %+v", plan)
	}
	if p.Fallback.For != time.Hour || p.Limit(p.Fallback.PerIP.ID) == nil || len(p.Warnings) > 0 || string(p.Source) != everyKey {
		t.Errorf("fallback %+v, warnings %v", p.Fallback, p.Warnings)
	}
	if d := parse(t, "limits: []").Fallback; d.For != 15*time.Minute || d.PerIP != nil {
		t.Errorf("default fallback: %+v", d)
	}
}

func TestPoliciesAsPeopleTypeThem(t *testing.T) {
	wide, err := textunicode.UTF16(textunicode.LittleEndian, textunicode.UseBOM).NewEncoder().String(everyKey)
	if err != nil {
		t.Fatal(err)
	}
	typed := []string{"\ufeff" + everyKey, wide, "---\n" + everyKey + "...\n", "%YAML 1.2\n---\n" + everyKey + "---\n# the end\n", "---\n---\n" + everyKey, strings.TrimSpace(everyKey)}
	for _, edit := range [][2]string{
		{"\n", "\r\n"}, {"\n", "\r"}, {"\n", "  \n\n"}, {"\n", "\t\n"}, {"version: 1\n", ""},
		{"100/minute", "100/min"}, {"100/minute", "100 / Minute"}, {"100/minute", "100/1m"}, {"100/minute", `"100 per minute"`},
		{"100000/month", "100_000/Month"}, {"1h", "60 minutes"}, {`"NO"`, "NO"}, {"burst: 250", `burst: "250"`}, {"burst: 250", "burst:\t250"},
		{"fixed_window", "Fixed-Window"}, {"shadow: true", "shadow: Yes"}, {"unlimited", "Unlimited"},
		{"user|ip", "user | ip"}, {"[tenant, user]", "[user, tenant]"}, {"[tenant, user]", "\n      - tenant\n      - user"},
		{"[fri-mon, wed]", "[Friday - Monday, WED]"}, {"[fri-mon, wed]", `"fri-mon, wed"`}, {`"22:00-06:30"`, "22:00–6:30"},
		{"2027-11-26", "2027/11/26"}, {"2.5", "2.50"}, {"Slow down.", ">\n      Slow\n      down."}, {"Slow down.", "|\n      Slow\n      down."},
	} {
		if !strings.Contains(everyKey, edit[0]) {
			t.Fatalf("nothing to edit for %q", edit)
		}
		typed = append(typed, strings.ReplaceAll(everyKey, edit[0], edit[1]))
	}
	clean := parse(t, everyKey)
	for _, source := range typed {
		if p := parse(t, source); policy.Diff(clean, p) != nil || p.Warnings != nil {
			t.Errorf("%s\ndiffers: %v %v", source, policy.Diff(clean, p), p.Warnings)
		}
	}
}

func TestAnchorsAndMerges(t *testing.T) {
	short := parse(t, limits("&base {name: a, match: &api {path: /api/*}, per: ip, rate: 1/s}", "name: b\n    rate: 2/s\n    <<: *base", "{name: c, except: *api, rate: 3/s}"))
	long := parse(t, limits("{name: a, match: {path: /api/*}, per: ip, rate: 1/s}", "{name: b, match: {path: /api/*}, per: ip, rate: 2/s}", "{name: c, except: {path: /api/*}, rate: 3/s}"))
	if changes := policy.Diff(long, short); changes != nil {
		t.Error(changes)
	}
}

func problems(t *testing.T, source string) (ps policy.Problems) {
	t.Helper()
	if p, err := policy.Parse([]byte(source)); p != nil || !errors.As(err, &ps) {
		t.Errorf("%.300s\nwas accepted", source)
	}
	return ps
}

// Each of these, as the last line of a limit, is one mistake on that line.
func TestMistakesInALimit(t *testing.T) {
	for keys, want := range map[string]string{
		"rate: 100":                                "expected N/period",
		"rate:":                                    "rate: expected N/period, such as 100/minute, found nothing",
		"rate: [1/s]":                              "found a list",
		"rate: 1.5/s":                              "expected a whole number",
		"rate: 1,000/s":                            "expected a whole number",
		"rate: 1/fortnight":                        "not a unit of time",
		"rate: 1/month":                            "1/month follows the calendar, which a token_bucket cannot",
		"rate: 1/s; brust: 5":                      `did you mean "burst"?`,
		"rate: 1/s; Burst: 5":                      `did you mean "burst"?`,
		"rate: 1/s; key: ip":                       `did you mean "per"?`,
		"rate: 1/s; hours: 1":                      "it belongs in during",
		"rate: 1/s; zzz: 1":                        "expected name, match,",
		"rate: 1/s; rate: 2/s":                     `"rate" is set twice: here and on line 4`,
		"rate: 1/s; home: roma":                    "needs the list of all regions",
		"rate: 1/s; burst: -1":                     "expected a whole number",
		"rate: 1/s; burst: 0":                      "lets nothing pass",
		"rate: unlimited; burst: 5":                "an unlimited rate has none",
		"rate: 1/s; max: 4":                        "only a limit with algorithm: concurrency",
		"rate: 1/s; cost: 0":                       "from 1 to",
		"rate: 5/s; cost: 6":                       "no check would pass",
		"rate: 5/s; allowance: 6":                  "allowance: 6 is more than the 5 that the limit",
		"rate: 1/s; status: 503":                   `expected 429, 402 or 403, found "503"`,
		"rate: 1/s; on_partition: open":            "expected lease, deny or allow",
		"rate: 1/s; charge: never":                 "expected allowed or always",
		"rate: 1/s; shadow: maybe":                 "expected true or false",
		"rate: 1/s; unit: two words":               "ASCII letters",
		`rate: 1/s; message: "a\e[2J"`:             `found "a\x1b[2J"`,
		"rate: 1/s; timezone: Europe/Milan":        "unknown zone",
		"rate: 1/s; timezone: Local":               "unknown zone",
		"rate: 1/s; timezone: posix/Europe/Rome":   "unknown zone",
		"rate: 1/s; starts_on: 15":                 "needs algorithm: fixed_window and a rate per month",
		"rate: 1/month; algorithm: fixed":          "expected token_bucket, leaky_bucket,",
		"rate: 1/s; per: tenant, user":             "a list such as [tenant, user]",
		"rate: 1/s; per: [user, user|ip]":          `"user" is named twice`,
		"rate: 1/s; per: user|":                    "not an attribute's name",
		"rate: 1/s; per: []":                       "the list is empty",
		"rate: 1/s; per: [a,b,c,d,e,f,g,h,i]":      "the most is 8",
		"rate: 1/s; match: /login":                 "expected attributes and their values",
		"rate: 1/s; match: {tier: }":               "found nothing",
		"rate: 1/s; match: {tier: []}":             "the list is empty",
		"rate: 1/s; match: {tier: {a: b}}":         "found a map",
		"rate: 1/s; match: {a: 1, a: 2}":           "is set twice",
		"rate: 1/s; match: {ip: 10.0.0.0/33}":      "expected an address",
		"rate: 1/s; match: {ip: 10.0.0.256}":       "expected an address",
		"rate: 1/s; match: {method: GET|POST}":     "a list such as [GET, HEAD]",
		"rate: 1/s; match: {path: /a%2a}":          "is a star",
		"rate: 1/s; match: {path: *.php}":          "needs quotes",
		"rate: 1/s; match: {user: *}":              "needs quotes",
		"rate: 1/s; match: {tier: !vip a}":         "is a YAML tag",
		"rate: 1/s; match: {path:/login}":          "a colon needs a space",
		"rate: 1/s; except: {}":                    "fits every request",
		"rate: 1/s; variants: {name: v}":           "expected a list of variants",
		"rate: 1/s; variants: [{rate: 1/s}]":       "a variant needs a name",
		"rate: 1/s; variants: [{name: v, per: a}]": "it belongs in a limit",

		"rate: 1/s; variants: [{name: v, share: 10%}]":              "without per it has only one",
		"rate: 1/s; variants: [{name: v, unlimited: true}]":         "write rate: unlimited",
		"rate: 1/s; variants: [{name: v}, {name: v}]":               "taken by the variant on line 5",
		"rate: 1/s; variants: [{name: v58213}, {name: v67279}]":     "has the same hash",
		"rate: 1/s; variants: [{name: v, message: One, two more}]":  "a comma ends a value",
		"rate: 9/s; cost: 5; variants: [{name: v, rate: 4/s}]":      "no check would pass",
		"rate: 9/s; variants: [{name: v, rate: 4/s}]; allowance: 5": `that variant "v" ever has`,

		"algorithm: fixed_window; rate: 1/s; burst: 5":          "burst: a fixed_window limit has none",
		"algorithm: sliding_log; rate: 1/s; burst: 5":           "burst: a sliding_log limit has none",
		"algorithm: sliding_window; rate: 1/year":               "follows the calendar",
		"algorithm: fixed_window; rate: 1/3months":              "count in days",
		"algorithm: fixed_window; rate: 1/month; starts_on: 32": "from 1 to 31",
		"algorithm: sliding_log; rate: 10001/hour":              "at most 10000 entries",
		"algorithm: leaky_bucket; rate: 0/s; burst: 1":          "for ever",
		"algorithm: concurrency; rate: 1/s":                     "has no rate",
		"algorithm: concurrency; max: 10001":                    "from 0 to 10000",
		"algorithm: concurrency; max: 4; allowance: 1":          "must be 0",
		"algorithm: concurrency; max: 4; charge: always":        "nothing to charge",
		"algorithm: concurrency; max: 4; caller_rate: true":     "no rate for a check to carry",

		"algorithm: concurrency; max: 4; schedule: [{during: {days: mon}, scale: 2}]":       "no rate to scale",
		"algorithm: sliding_log; schedule: [{during: {days: mon}, scale: 2}]; rate: 6000/h": "as the schedule scales it",

		"rate: 1/s; schedule: [{scale: 2}]":                                                "needs both",
		"rate: 1/s; schedule: [{during: {}, scale: 2}]":                                    "is empty",
		"rate: 1/s; schedule: [{during: {days: mon}, scale: 0}]":                           "from 0.001 to 1000",
		"rate: 1/s; schedule: [{during: {days: mon}, scale: 1.2345}]":                      "three decimals",
		"rate: 1/s; schedule: [{during: {days: mon}, scale: 1,5}]":                         "a comma ends a value",
		"rate: 1/s; schedule: [{during: {days: [lun]}, scale: 2}]":                         "such as [mon-fri]",
		"rate: 1/s; schedule: [{during: {hours: 6pm-9pm}, scale: 2}]":                      "24-hour clock",
		"rate: 1/s; schedule: [{during: {hours: 09:00-09:00}, scale: 2}]":                  "no time or the whole day",
		"rate: 1/s; schedule: [{during: {from: 01/02/2027}, scale: 2}]":                    "year first",
		"rate: 1/s; schedule: [{during: {from: 2027-02-30}, scale: 2}]":                    "year first",
		"rate: 1/s; schedule: [{during: {from: 2027-02-02, until: 2027-02-01}, scale: 2}]": "is before from",
	} {
		source := limits("name: a\n    " + strings.ReplaceAll(keys, "; ", "\n    "))
		ps := problems(t, source)
		if line := strings.Count(source, "\n"); len(ps) != 1 || ps[0].Line != line || !strings.Contains(ps[0].Text, want) {
			t.Errorf("%s\n got %v\nwant line %d: %s", keys, ps, line, want)
		}
	}
}

func TestMistakesInAFile(t *testing.T) {
	const a = "{name: a, rate: 1/s}"
	bomb := "a0: &a0 [x, x, x, x, x, x, x, x]\n"
	for i := 1; i < 30; i++ {
		bomb += fmt.Sprintf("a%d: &a%d [%s]\n", i, i, strings.Repeat(fmt.Sprintf("*a%d, ", i-1), 8)+"x")
	}
	var wide strings.Builder
	for i := range 2000 {
		fmt.Fprintf(&wide, "k%d: v\n", i)
	}
	for _, c := range []struct{ source, want string }{
		{"", "line 1: the policy is empty"},
		{"# nothing\n\n---\n", "line 1: the policy is empty"},
		{"hello", "line 1: the policy: expected a map"},
		{"version: 1", `line 1: the policy has no "limits"`},
		{"version: 1\nlimits:\n", "line 2: limits: expected a list"},
		{"version: 2\nlimits: []", `line 1: version: expected 1, found "2"`},
		{limits(a) + "regions: [a, a]", `line 4: regions: "a" is listed twice`},
		{limits(a) + "regions: a, b", `line 4: regions: expected a region's name`},
		{limits(a) + "regions: [a, b, c, d, e, f, g, h, i]", `line 4: regions: has 9 entries; the most is 8`},
		{limits("{name: a, rate: 1/s, home: Roma}") + "regions: [milano, roma]", `line 3: home: "Roma" is not among the regions (milano, roma); did you mean "roma"?`},
		{limits(a) + "regions: []", `line 4: regions: the list is empty`},
		{limits(a) + "fallback: {for: 15}", `line 4: for: "15" is not a duration`},
		{limits(a) + "fallback: {for: 0s}", "line 4: for: expected a duration above zero"},
		{limits(a) + "fallback: {per_ip: 1/month}", "line 4: per_ip: 1/month follows the calendar"},
		{limits(a) + "---\n" + limits(a), "line 5: a second YAML document"},
		{limits(a) + "---\n---\n" + limits(a), "line 6: a second YAML document"},
		{limits(a, "{name: a, per: ip, rate: 1/s}"), `line 4: the name "a" is taken by the limit on line 3`},
		{limits("{rate: 1/s}"), "line 3: a limit needs a name"},
		{limits("{name: a}"), "line 3: a limit needs a rate"},
		{limits("{name: a, algorithm: concurrency}"), "line 3: a concurrency limit needs max"},
		{limits(`{name: 'a"b', rate: 1/s}`), "line 3: name: expected up to 256 ASCII"},
		{limits(`{name: "a\r\nb", rate: 1/s}`), "line 3: name: expected"},
		{limits("{name: città, rate: 1/s}"), "line 3: name: expected"},
		{limits("{name: fallback.per_ip, rate: 1/s}"), "line 3: the name \"fallback.per_ip\" is reserved"},
		{limits(a, "{name: b, rate: 1/s"), "line 4: not valid YAML"},
		{limits("name: a\n\trate: 1/s"), "line 4: not valid YAML: this line is indented with a tab"},
		{"version:\u00a01\nlimits: []", "line 1: not valid YAML: unexpected key name; line 1 has a no-break space"},
		{"limits:\n" + strings.Repeat("-\n", 2000), "line 1027: more than 1024 keys or entries"},
		{"limits: {" + strings.Repeat("k, ", 2000) + "}", "line 1: more than 1024 keys or entries"},
		{strings.Repeat("k", 300) + ": {" + strings.Repeat("k", 300) + ": 1}", "line 1: the keys that lead here are longer"},
		{limits(a) + "# caff\xe8\n", "line 4: this line is not UTF-8"},
		{"# one\r\n# two\r\n\r\n" + strings.ReplaceAll(limits(a+" # three", "{name: b}"), "\n", "\r\n"), "line 7: a limit needs a rate"},
		{"limits: &self [*self]", "line 1: \"*self\" is an alias"},
		{bomb, "line 7: with its aliases written out"},
		{"limits: " + strings.Repeat("[", 100_000), "line 1: nested more than 16 deep"},
		{strings.Repeat("- ", 1000) + "x", "line 1: nested more than 16 deep"},
		{wide.String(), "line 1025: a map has more than 1024 keys"},
		{"limits: [" + strings.Repeat("x, ", 1000) + "x]", "line 1: limits: has 1001 entries"},
		{strings.Repeat("#", policy.MaxSourceBytes+1), "line 1: the policy is larger than 1 MiB"},
	} {
		if ps := problems(t, c.source); len(ps) != 1 || !strings.HasPrefix(ps.Error(), c.want) {
			t.Errorf("%.200q\n got %v\nwant %s", c.source, ps, c.want)
		}
	}
}

func TestTheLargestPolicyIsNotMistakenForAnExcess(t *testing.T) {
	source := "limits:\n"
	for i := range policy.MaxLimits {
		source += fmt.Sprintf(`- name: l%d
  rate: 1/s
  per:
  - a%[1]d
  match: &m
  - a0:
    - x
  except: {a1: [y, z,], a2: !!str 1,}
  variants:
  -
    name: v
    match: *m
  - {name: w, except: *m}
`, i)
	}
	if p := parse(t, source); len(p.Limits) != policy.MaxLimits || len(match(t, p, check("a0=x a999=y"))) != 2 {
		t.Errorf("%d limits", len(p.Limits))
	}
}

func TestAllMistakesAreListedInOrder(t *testing.T) {
	var lines []int
	for _, p := range problems(t, limits("name: a\n    status: 1\n    rate: x\n    oops: 1", "{name: a, rate: 1/s}")+"version: 1\n") {
		lines = append(lines, p.Line)
	}
	if want := []int{4, 5, 6, 7, 8}; !reflect.DeepEqual(lines, want) {
		t.Errorf("lines %v, want %v", lines, want)
	}
	if ps := problems(t, "limits:\n"+strings.Repeat("- x\n", 500)); len(ps) != 101 || !strings.Contains(ps[100].Text, "there are more") {
		t.Errorf("%d mistakes listed", len(ps))
	}
}

func TestWarnings(t *testing.T) {
	const above = `variant "w" can never fit: the variants above it`
	for keys, want := range map[string]string{
		"match: {path: /api/*}, variants: [{name: v, match: {path: /login}}]":                           "its match contradicts the limit's",
		"match: {path: /api/*}, variants: [{name: v, match: {path: /app/*}}]":                           "its match contradicts the limit's",
		"except: {ip: 10.0.0.0/8}, variants: [{name: v, match: {ip: 10.1.0.0/16}}]":                     "the limit's except takes in",
		"variants: [{name: v, match: {a: 1, b: 2}, except: {a: 1}}]":                                    "its except takes in",
		"variants: [{name: v, match: {a: 1}}, {name: w, match: {a: 1, b: 2}}]":                          above,
		"variants: [{name: v, match: {path: /a/*}}, {name: w, match: {path: /a/b*}}]":                   above,
		"variants: [{name: v}, {name: w, match: {a: 1}}]":                                               above,
		"match: {a: 1}, variants: [{name: v, match: {a: 1}}, {name: w}]":                                above,
		"variants: [{name: u, match: {a: 1}}, {name: v, match: {a: 2}}, {name: w, match: {a: [1, 2]}}]": above,

		"match: {path: /a/b}, except: {path: /a/*}": `limit "a" can never apply`,
		"match: {path: /search?q=*}":                `is read as "/search"`,
		"match: {path: login}":                      "does not start with a slash",
		"match: {ip: 10.1.2.3/8}":                   "the whole network 10.0.0.0/8",
		"match: {ip: localhost}":                    "is not an address",
		"match: {eu: yes}":                          "GeoIP gives true or false",
		"per: IP":                                   "letter case matters",
		"timezone: Europe/Rome":                     "has no effect",

		"schedule: [{during: {days: mon-fri}, scale: 2}, {during: {days: tue, hours: 09:00-10:00}, scale: 3}]": "one above it takes in",
		"schedule: [{during: {days: mon, from: 2027-11-26, until: 2027-11-28}, scale: 2}]":                     "none of its days",

		"variants: [{name: v, match: {a: 1, b: 2}}, {name: w, match: {a: 1}}, {name: rest}]":               "",
		"variants: [{name: v, match: {a: 1}, except: {b: 1}}, {name: w, match: {a: 1}}]":                   "",
		`match: {path: /api/*}, variants: [{name: v, match: {path: "*.csv"}}]`:                             "",
		"schedule: [{during: {hours: 18:00-24:00}, scale: 2}, {during: {hours: 22:00-02:00}, scale: 3}]":   "",
		"schedule: [{during: {days: fri}, scale: 2}, {during: {days: fri, hours: 22:00-02:00}, scale: 3}]": "",
	} {
		got := parse(t, limits("{name: a, rate: 1/s, "+keys+"}")).Warnings
		if want == "" && got == nil {
			continue
		}
		if want == "" || len(got) != 1 || got[0].Line != 3 || !strings.Contains(got[0].Text, want) {
			t.Errorf("%s\n got %v\nwant %q", keys, got, want)
		}
	}
}

func FuzzParse(f *testing.F) {
	f.Add(everyKey)
	f.Add(policy.Example)
	f.Add(limits("&a {name: a, rate: 1/s}", "{<<: [*a], name: !!str b, ? message : 'x'}"))
	f.Fuzz(func(t *testing.T, source string) {
		p, err := policy.Parse([]byte(source))
		var ps policy.Problems
		if errors.As(err, &ps) {
			for _, problem := range ps {
				if problem.Line < 1 || strings.ContainsFunc(problem.Text, unicode.IsControl) {
					t.Errorf("%q", problem)
				}
			}
			return
		}
		if changes := policy.Diff(p, parse(t, source)); changes != nil {
			t.Errorf("a second reading differs: %v", changes)
		}
		c := check("ip=192.0.2.1 path=/api/a country=NO tenant=t user=u")
		if _, err := p.Explain(c); err != nil {
			t.Fatal(err)
		}
		bucket.NewBook().Decide(match(t, p, c), bucket.At(time.Unix(1_800_000_000, 0)), new(bucket.Decision))
	})
}
