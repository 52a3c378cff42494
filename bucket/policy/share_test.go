package policy_test

import (
	"fmt"
	"math"
	"strings"
	"testing"

	"github.com/varco-limiter/varco/bucket/policy"
)

const users = 10_000

// arms returns each user's variant under the policy's first limit.
func arms(t *testing.T, limit, others string) (each []string, counts map[string]int) {
	t.Helper()
	p, counts := parse(t, limits(limit)), map[string]int{}
	for i := range users {
		each = append(each, match(t, p, check(fmt.Sprint("user=u", i, " ", others)))[0].Rule.Variant)
		counts[each[i]]++
	}
	return each, counts
}

// about allows four standard deviations. The hash is fixed, so the counts are too.
func about(t *testing.T, what string, got int, share float64) {
	t.Helper()
	if math.Abs(float64(got)-users*share) > 4*math.Sqrt(users*share*(1-share)) {
		t.Errorf("%s: %d of %d, want about %g", what, got, users, users*share)
	}
}

func experiment(variants string) string {
	return "{name: api, per: user, rate: 10/s, variants: [" + variants + "]}"
}

func TestEachArmHasItsShareOfAllSubjects(t *testing.T) {
	_, counts := arms(t, experiment("{name: a, share: 10%}, {name: b, share: 0.5 %}, {name: paused, share: 0%}, {name: c, share: 50%}"), "")
	for arm, share := range map[string]float64{"a": 0.1, "b": 0.005, "paused": 0, "c": 0.5, "": 0.395} {
		about(t, "arm "+arm, counts[arm], share)
	}
	_, counts = arms(t, experiment("{name: a, share: 50%}, {name: b, share: 50%}"), "")
	about(t, "left over by two halves", counts[""], 0)

	apart := experiment("{name: it, match: {country: IT}, share: 70%}, {name: fr, match: {country: FR}, share: 60%}")
	_, counts = arms(t, apart, "country=FR")
	about(t, "a share of other requests", counts["fr"], 0.6)
}

func TestAnArmThatGrowsKeepsItsSubjects(t *testing.T) {
	small, _ := arms(t, experiment("{name: trial, share: 10%}"), "")
	large, _ := arms(t, "{name: api, per: user, algorithm: sliding_window, rate: 5/s, variants: [{name: renamed, share: 30%}]}", "path=/other")
	elsewhere, _ := arms(t, "{name: search, per: user, rate: 5/s, variants: [{name: trial, share: 10%}]}", "")
	both := 0
	for i := range small {
		if small[i] != "" && large[i] == "" {
			t.Fatalf("user %d left the arm", i)
		}
		if small[i] != "" && elsewhere[i] != "" {
			both++
		}
	}
	about(t, "in the arms of two limits", both, 0.01)
}

// A node of another version must deal the same arms.
func TestLotsNeverChange(t *testing.T) {
	p := parse(t, limits(experiment("{name: trial, share: 50%, rate: 5/s}")))
	for user, want := range map[string]string{
		"ada": "its lot is 91.862%, which no share has",
		"bob": "its lot is 44.361%, and this arm has those from 0% to 50%",
	} {
		explained, err := p.Explain(check("user=" + user))
		if err != nil || !strings.HasSuffix(explained[0].Text, want) {
			t.Errorf("%s: got %q, %v; want it to end %q", user, explained[0].Text, err, want)
		}
	}
}

func TestMatchingAnArmAllocatesNothing(t *testing.T) {
	p, c := parse(t, limits(experiment("{name: trial, share: 50%}"))), check("user=ada")
	draws := match(t, p, c)
	if n := testing.AllocsPerRun(100, func() { draws, _ = p.Match(c, draws[:0]) }); n >= 1 {
		t.Errorf("%g allocations", n)
	}
}

func TestMistakesInSharesDemandAndConduct(t *testing.T) {
	for keys, want := range map[string]string{
		"variants: [{name: a, share: 0.1}]":                        `share: expected a percentage from 0% to 100% with up to three decimals, such as 10%, found "0.1"`,
		"variants: [{name: a, share: 101%}]":                       "expected a percentage",
		`variants: [{name: a, share: "0,5%"}]`:                     "expected a percentage",
		"variants: [{name: a, share: 60%}, {name: b, share: 41%}]": "41% is more than the 40% that the variants above it leave",
		"share: 10%":                                                   "it belongs in a variant",
		"adaptive: true":                                               "adaptive: expected a map with keys such as min, max",
		"adaptive: {confidence: 0.9}":                                  "needs a max or a min",
		"adaptive: {max: 300}":                                         `max: "300" is not a rate`,
		"adaptive: {max: 9/s}":                                         "the rate of 10/s must be from the min of 10/s to the max of 9/s",
		"adaptive: {min: 601/minute, max: 20/s}":                       "must be from the min of 601/minute",
		"adaptive: {min: 0/s}":                                         "min: must be above zero",
		"adaptive: {max: 20/s, confidence: 95}":                        "confidence: expected a number from 0.5 to 0.999",
		"adaptive: {max: 20/s, confidence: 1}":                         "confidence: expected",
		"adaptive: {max: 20/s, every: 7s}":                             "every: expected whole seconds that divide an hour",
		"adaptive: {max: 20/s, every: 1.5s}":                           "every: expected",
		"adaptive: {max: 20/s, few: 0}":                                "few: expected a whole number from 1",
		"adaptive: {max: 20/s, confidene: 0.9}":                        `did you mean "confidence"?`,
		"adaptive: {max: 20/s}, algorithm: fixed_window":               "which a fixed_window limit does not have",
		"adaptive: {max: 20/s}, caller_rate: true":                     "cannot move a rate that the caller gives",
		"variants: [{name: a, rate: 0/s, adaptive: {max: 20/s}}]":      "neither blocks nor is unlimited",
		"variants: [{name: a, rate: unlimited, adaptive: {min: 1/s}}]": "neither blocks nor is unlimited",
		"adaptive: {max: 20/s, few: 3}, variants: [{name: a, adaptive: {max: 30/s, few: 4}}]": "few: holds for the whole limit",
		"reputation: {min: 1.5}":                   "min: must be at most 1",
		"reputation: {max: 0.9}":                   "max: must be at least 1",
		"reputation: {max: 20/s}":                  "max: expected a number",
		"reputation: {half_life: 7}":               "half_life: expected a duration from 10s to 366d",
		"reputation: {halflife: 7d}":               `did you mean "half_life"?`,
		"reputation: maybe":                        "reputation: expected a map",
		"reputation: true, algorithm: sliding_log": "which a sliding_log limit does not have",
		"variants: [{name: a, reputation: true}]":  "it belongs in a limit",
	} {
		_, err := policy.Parse([]byte(limits("{name: api, per: user, rate: 10/s, " + keys + "}")))
		if err == nil || !strings.Contains(err.Error(), want) || strings.Contains(err.Error(), "\n") {
			t.Errorf("%s: got %v, want only %q", keys, err, want)
		}
	}
	var many []string
	for i := range 33 {
		many = append(many, fmt.Sprintf("{name: l%d, per: ip, rate: 1/s, adaptive: {max: 2/s}}", i))
	}
	if _, err := policy.Parse([]byte(limits(many...))); fmt.Sprint(err) != "line 35: adaptive: at most 32 limits can have it" {
		t.Errorf("33 adaptive limits: %v", err)
	}
}

func TestWarningsAboutSharesAndDemand(t *testing.T) {
	for limit, want := range map[string]string{
		experiment("{name: a, share: 10%}, {name: b}"):                                                     "",
		experiment("{name: a, share: 100%}, {name: b}"):                                                    "can never fit",
		"{name: a, rate: 1/s, adaptive: {max: 2/s}}":                                                       "has no effect without per",
		"{name: a, per: ip, rate: 1/s, adaptive: {max: 2/s}, schedule: [{during: {days: sat}, scale: 3}]}": "past the adaptive max of 2/s",
	} {
		if got := parse(t, limits(limit)).Warnings; (want == "") != (got == nil) || !strings.Contains(fmt.Sprint(got), want) {
			t.Errorf("%s: got %v, want %q", limit, got, want)
		}
	}
}

func TestDiffAndExplainShowSharesDemandAndConduct(t *testing.T) {
	const start = "{name: api, per: user, rate: 10/s"
	for _, c := range []struct{ before, after, want string }{
		{"", ", variants: [{name: a, share: 10%}]", "variant a added: 10/s, burst 10, share 10%"},
		{", variants: [{name: a, share: 10%}, {name: b, share: 5%}]", ", variants: [{name: a, share: 20%}, {name: b, share: 5%}]",
			"variant a: share: 10% -> 20%|variant b: share: 5% -> 5%, of other subjects!a share above it has changed, so subjects move into and out of this arm"},
		{"", ", adaptive: {max: 30/s, watch: true}", "adaptive: none -> 10/s to 30/s|adaptive: watch: false -> true"},
		{", adaptive: {max: 30/s}", ", adaptive: {max: 30/s, every: 1m, confidence: 99%}",
			"adaptive: confidence: 0.95 -> 0.99|adaptive: every: 10s -> 1m!what was learnt of this limit's demand is forgotten"},
		{", reputation: true", ", reputation: {min: 0.5, max: 2, half_life: 1 week}", ""},
		{", reputation: true", "", "reputation: x0.5 to x2, half-life 7d -> none!every subject's reputation is forgotten"},
	} {
		var got []string
		for _, change := range policy.Diff(parse(t, limits(start+c.before+"}")), parse(t, limits(start+c.after+"}"))) {
			got = append(got, strings.TrimSuffix(change.Text+"!"+change.Warning, "!"))
		}
		if got := strings.Join(got, "|"); got != c.want {
			t.Errorf("%q to %q:\n got %s\nwant %s", c.before, c.after, got, c.want)
		}
	}

	p := parse(t, limits(start+", adaptive: {min: 5/s, max: 30/s}, reputation: {max: 1.5}, variants: [{name: vip, match: {tier: vip}, rate: 50/s}]}"))
	const conduct = "; reputation scales the rate x0.5 to x1.5, half-life 7d"
	for words, want := range map[string]string{"user=a": "takes 1; demand moves the rate from 5/s to 30/s" + conduct, "user=a tier=vip": "takes 1" + conduct} {
		if explained, _ := p.Explain(check(words)); !strings.HasSuffix(explained[0].Text, want) {
			t.Errorf("%s: got %q, want it to end %q", words, explained[0].Text, want)
		}
	}
}
