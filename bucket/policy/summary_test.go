package policy_test

import (
	"strings"
	"testing"

	"github.com/varco-limiter/varco/bucket/policy"
)

func TestANewLimitShowsEveryKeyThatItSets(t *testing.T) {
	const old = "{name: old, rate: 1/s}"
	got := diff(parse(t, limits(old)), parse(t, limits(old, `{name: a, per: ip, algorithm: fixed_window, rate: 900/month, starts_on: 15,
      timezone: Europe/Rome, shadow: true, status: 402, unit: tokens, on_partition: deny, hidden: true, charge: always, cost: 2,
      allowance: 3, message: Pay., caller_rate: true, replaces: old, match: {a: 1}, except: {b: 2}, variants: [{name: v}]}`)))
	const want = `+ a: 900/month (fixed_window) per ip, unit tokens, cost 2, starts_on 15, status 402, message "Pay.", timezone Europe/Rome, ` +
		"shadow true, hidden true, charge always, caller_rate true, on_partition deny, allowance 3, replaces old, variants v, match {a: 1}, except {b: 2}"
	if got != want {
		t.Errorf("got  %s\nwant %s", got, want)
	}
	got = diff(parse(t, limits(old)), parse(t, limits("{name: old, rate: 1/s, variants: [{name: v, rate: 9/s, cost: 2, status: 402, except: {b: 2}}]}")))
	if want := "~ old: variant v added: 9/s, burst 9, cost 2, status 402, except {b: 2}"; got != want {
		t.Errorf("got  %s\nwant %s", got, want)
	}
}

func TestDiffSaysWhatBecomesOfWhatWasUsed(t *testing.T) {
	const window = "name: a, algorithm: fixed_window, "
	for _, c := range []struct{ before, after, want string }{
		{window + "rate: 9/month", window + "rate: 9/s", "the windows change"},
		{window + "rate: 9/day", window + "rate: 9/day, timezone: Asia/Tokyo", "the windows change"},
		{window + "rate: 9/day", window + "rate: 5/day", ""},
		{window + "rate: unlimited", window + "rate: 5/day", ""},
		{"name: a, rate: 9/s", "name: a, rate: 9/hour", "comes back at the new rate"},
		{"name: a, rate: 9/s", window + "rate: 9/hour", "a rollback"},
		{"name: a, rate: 9/s", "name: b, rate: 9/s", "a rollback"},
	} {
		var warnings []string
		for _, change := range policy.Diff(parse(t, limits("{"+c.before+"}")), parse(t, limits("{"+c.after+"}"))) {
			if change.Warning != "" {
				warnings = append(warnings, change.Warning)
			}
		}
		if c.want == "" && warnings != nil || c.want != "" && (len(warnings) != 1 || !strings.Contains(warnings[0], c.want)) {
			t.Errorf("%s to %s: got %q, want %q", c.before, c.after, warnings, c.want)
		}
	}
}
