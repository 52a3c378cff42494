package policy_test

import (
	"strings"
	"testing"

	"github.com/varco-limiter/varco/bucket"
	"github.com/varco-limiter/varco/bucket/policy"
)

var replacing = limits(
	"{name: base, per: user, rate: 1/s}",
	"{name: team, match: {team: '*'}, per: team, rate: 5/s, replaces: base}",
	"{name: staff, match: {role: staff}, rate: unlimited, replaces: [team]}",
	"{name: all, rate: 9/s}",
)

func TestALimitReplacesOthersWhereItIsMet(t *testing.T) {
	p := parse(t, replacing)
	for words, want := range map[string]string{
		"user=a":                     "base all",
		"user=a team=t":              "team all",
		"user=a role=staff":          "base staff all",
		"user=a team=t role=staff":   "staff all",
		"user=a envoy.replaced=base": "all",
		"user=a envoy.replaced=all":  "base all",
	} {
		var names []string
		for _, d := range match(t, p, check(words)) {
			names = append(names, d.Rule.Limit.Name)
		}
		if got := strings.Join(names, " "); got != want {
			t.Errorf("%s meets %s, want %s", words, got, want)
		}
	}
	c := check("user=a team=t")
	if draws, _ := p.Match(c, match(t, p, check("user=b"))); len(draws) != 4 {
		t.Errorf("the draws of an earlier check must stay: got %d in all, want 4", len(draws))
	}
	if explained, _ := p.Explain(c); explained[0].Met || explained[0].Text != "replaced by team" {
		t.Errorf("got %+v", explained[0])
	}
	changes := policy.Diff(p, parse(t, strings.Replace(replacing, "[team]", "[team, base]", 1)))
	if len(changes) != 1 || changes[0].String() != "~ staff: replaces: team -> team, base" {
		t.Errorf("got %v", changes)
	}
}

func TestReplacingDoesNotAllocate(t *testing.T) {
	p, c, draws := parse(t, replacing), check("user=a team=t role=staff envoy.replaced=base"), make([]bucket.Draw, 0, 4)
	if n := testing.AllocsPerRun(1000, func() { _, _ = p.Match(c, draws) }); n != 0 {
		t.Errorf("%v allocations", n)
	}
}

func TestReplacesNamesAnotherLimit(t *testing.T) {
	for name, want := range map[string]string{
		"bsae": `line 4: replaces: the policy has no limit named "bsae"; did you mean "base"?`,
		"b":    "line 4: replaces: a limit cannot replace itself",
	} {
		_, err := policy.Parse([]byte(limits("{name: base, rate: 1/s}", "{name: b, rate: 1/s, replaces: "+name+"}")))
		if err == nil || err.Error() != want {
			t.Errorf("got %v, want %s", err, want)
		}
	}
	p := parse(t, limits("{name: a, rate: 1/s, replaces: b}", "{name: b, rate: 1/s, replaces: a}"))
	if len(p.Warnings) != 1 || !strings.Contains(p.Warnings[0].Text, "replace each other") {
		t.Errorf("got %v", p.Warnings)
	}
}
