package policy_test

import (
	"fmt"
	"slices"
	"strings"
	"testing"

	"github.com/varco-limiter/varco/bucket/policy"
)

const teams = `regions: [roma]
parts:
  payments: {match: {service: payments}}
  search: {match: {path: /search/*}, share: 1%}
limits: [{name: all, per: ip, rate: 9/s}]
`

// part returns a part as a replica has it: stored, and loaded again.
func part(t *testing.T, name, source string) *policy.Policy {
	t.Helper()
	parsed, err := policy.ParsePart(name, []byte(source))
	if err != nil {
		t.Fatal(err)
	}
	loaded, err := policy.Load(parsed.Compiled(), parsed.Source)
	if err != nil || !loaded.SameMeaning(parsed) {
		t.Fatalf("the part does not survive being stored: %v", err)
	}
	return loaded
}

func met(t *testing.T, p *policy.Policy, words string) string {
	var names []string
	for _, d := range match(t, p, check(words)) {
		names = append(names, strings.TrimSuffix(d.Rule.Limit.Name+"/"+d.Rule.Variant, "/"))
	}
	return strings.Join(names, " ")
}

func numbered(n int, format string) string {
	var each []string
	for i := range n {
		each = append(each, fmt.Sprintf(format, i))
	}
	return strings.Join(each, ", ")
}

func TestAPartsLimitsApplyOnlyWithinItsMatch(t *testing.T) {
	payments := part(t, "payments", `limits:
  - {name: charge, per: card, rate: 1/s, variants: [{name: vip, match: {tier: vip}, rate: 5/s}]}
  - {name: payments.refund, match: [{op: refund}, {service: search}], rate: 1/s, replaces: charge}`)
	search := part(t, "search", "limits: [{name: query, per: [tier, user], except: {path: /search/health}, rate: 1/s}]")
	whole, conflicts := parse(t, teams).With(search, payments, part(t, "undeclared", "limits: [{name: a, rate: 1/s}]"))
	if conflicts != nil {
		t.Fatal(conflicts)
	}
	for words, want := range map[string]string{
		"ip=192.0.2.1 service=payments card=1":                 "all payments.charge",
		"service=payments card=1 tier=vip":                     "payments.charge/vip",
		"ip=192.0.2.1 service=payments card=1 op=refund":       "all payments.refund",
		"service=search card=1 op=refund":                      "",
		"card=1 op=refund tier=a user=b":                       "",
		"service=payments card=1 path=/search/a tier=a user=b": "payments.charge search.query",
		"path=/search/health tier=a user=b":                    "",
		"path=/search/a/..%2f..%2fz tier=a user=b":             "search.query",
		"path=/other/a/..%2f..%2fz tier=a user=b":              "",
	} {
		if got := met(t, whole, words); got != want {
			t.Errorf("%s meets %q, want %q", words, got, want)
		}
	}
	if match(t, whole, check("service=payments card=1"))[0].Subject != match(t, payments, check("card=1"))[0].Subject {
		t.Error("a subject depends on what its part is put together with")
	}
	explained, err := whole.Explain(check("service=search card=1"))
	if want := "outside part payments: service is search, and must fit payments"; err != nil || explained[1].Text != want {
		t.Errorf("got %q and %v, want %q", explained[1].Text, err, want)
	}
}

func TestAPartFollowsTheMainPolicysPaths(t *testing.T) {
	pay := part(t, "pay", "limits: [{name: a, match: {path: /Pay/*}, rate: 1/s}]")
	for style, want := range map[string][3]string{"exact": {"pay.a", "", ""}, "loose": {"pay.a", "pay.a", "pay.a"}} {
		whole, _ := parse(t, "{identify: {paths: "+style+"}, parts: {pay: {match: {}}}, limits: []}").With(pay)
		if got := [3]string{met(t, whole, "path=/Pay/x"), met(t, whole, "path=/PAY/x"), met(t, whole, "path=/pay")}; got != want {
			t.Errorf("%s paths: got %q, want %q", style, got, want)
		}
	}
}

func TestMistakesAboutParts(t *testing.T) {
	for _, c := range []struct{ part, source, want string }{
		{"pay", "limits: [{name: a, rate: 1/s, replaces: all}]", "only its own limits"},
		{"pay", "limits: [{name: a, rate: 1/s}, {name: pay.a, rate: 1/s}]", `"pay.a" is taken`},
		{"pay", "limits: []\nregions: [roma]", "line 2: regions: belongs in the main policy"},
		{"pay", "limits: []\nparts: {x: {match: {}}}", "parts: belongs in the main policy"},
		{"pay", "limits: [{name: " + strings.Repeat("a", 254) + ", rate: 1/s}]", "is longer than"},
		{"fallback", "limits: [{name: per_ip, rate: 1/s}]", "is reserved"},
		{"a.b", "limits: []", "expected a name"},
		{"", "limits: []\nparts: {a.b: {match: {}}}", "expected a name"},
		{"", "limits: []\nparts: [a]", "expected a map of names"},
		{"", "limits: []\nparts: {a: {share: 5%}}", "needs a match"},
		{"", "limits: []\nparts: {a: {match: {}, share: 5}}", "a whole percentage"},
		{"", "limits: []\nparts: {" + numbered(20, "p%d: {match: {}}") + "}", "add up to 100%"},
		{"", "parts: {a: {match: {}, share: 99%}}\nlimits: [" + numbered(11, "{name: l%d, rate: 1/s}") + "]", "has 11 limits, and room for 10"},
	} {
		_, err := policy.Parse([]byte(c.source))
		if c.part != "" {
			_, err = policy.ParsePart(c.part, []byte(c.source))
		}
		if err == nil || !strings.Contains(err.Error(), c.want) {
			t.Errorf("%s\ngot %v, want %q", c.source, err, c.want)
		}
	}
}

func TestEachConflictHasAnOutcome(t *testing.T) {
	main := parse(t, strings.Replace(teams, "name: all", "name: search.all", 1))
	for _, c := range []struct {
		source, want string
		inForce      int
	}{
		{numbered(10, "{name: l%d, rate: 1/s}"), "", 10},
		{numbered(11, "{name: l%d, rate: 1/s}"), "has 11 limits, and room for 10", 11},
		{"{name: a, rate: 1/s, match: {" + numbered(11, "a%d: x") + "}}", "has 11 different attributes", 1},
		{"{name: a, rate: 1/s, match: {a: [" + numbered(3000, "v%d") + "]}}", "bytes, and room for 10485", 1},
		{"{name: a, rate: 1/s, match: [&m {a: [" + numbered(500, "v%d") + "]}" + strings.Repeat(", *m", 20) + "]}", "aliases written out", 1},
		{"{name: a, per: u, rate: 9/s, adaptive: {min: 1/s, max: 20/s}}", "has 1 adaptive limits, and room for 0", 1},
		{"{name: a, rate: 1/s, home: napoli}", "is not among the main policy's regions", 1},
		{"{name: all, rate: 1/s}, {name: b, rate: 1/s, replaces: all}", `have a limit named "search.all"`, 1},
	} {
		whole, conflicts := main.With(part(t, "search", "limits: ["+c.source+"]"))
		if got := fmt.Sprint(conflicts); (conflicts == nil) != (c.want == "") || !strings.Contains(got, c.want) || len(whole.Limits) != 1+c.inForce {
			t.Errorf("%.80s\ngot %s and %d limits, want %q", c.source, got, len(whole.Limits), c.want)
		}
		if draws := match(t, whole, check("ip=192.0.2.1 path=/search/a")); len(draws) == 0 || draws[0].Rule.Limit != main.Limits[0] {
			t.Errorf("%.80s\ndisplaced the main policy's limit", c.source)
		}
	}
}

func TestAnOversizePartCannotTakeAnothersAttributes(t *testing.T) {
	main := parse(t, "{parts: {greedy: {match: {}}, modest: {match: {}}}, limits: []}")
	greedy := part(t, "greedy", "limits: [{name: a, rate: 1/s, match: {"+numbered(1000, "g%d: x")+"}}]")
	modest := part(t, "modest", "limits: [{name: a, rate: 1/s, match: ["+numbered(50, "{m%d: x}")+"]}]")
	whole, conflicts := main.With(greedy, modest)
	if got := met(t, whole, "m49=x"); got != "modest.a" || len(whole.Limits) != 1 || len(conflicts) != 1 {
		t.Errorf("met %q, with %d limits and the conflicts %v", got, len(whole.Limits), conflicts)
	}
}

func TestDiffOfParts(t *testing.T) {
	before := parse(t, "{parts: {a: {match: {s: a}}, b: {match: {s: b}}}, limits: [{name: a.x, rate: 1/s}]}")
	after, _ := parse(t, "{parts: {a: {match: {s: z}, share: 9%}, c: {match: {s: c}}}, limits: []}").With(part(t, "a", "limits: [{name: x, rate: 1/s}]"))
	var got []string
	for _, c := range policy.Diff(before, after) {
		got = append(got, c.String())
	}
	want := []string{
		"~ a.x: part: none -> a", "- parts: b: share 5%, match {s: b}", "~ parts: a: match: {s: a} -> {s: z}",
		"~ parts: a: share: 5% -> 9%", "+ parts: c: share 5%, match {s: c}",
	}
	if !slices.Equal(got, want) || before.Limits[0].ID == after.Limits[0].ID {
		t.Errorf("got %q, want %q and another ID", got, want)
	}
}
