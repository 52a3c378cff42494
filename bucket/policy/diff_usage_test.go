package policy

import (
	"fmt"
	"strings"
	"testing"
)

func TestADiffSaysWhatBecomesOfUsageAndWarnings(t *testing.T) {
	const (
		plan = "name: plan, per: tenant, algorithm: fixed_window, rate: 9/month"
		kept = plan + ", usage: {keep: 400d}"
	)
	parse := func(keys string) *Policy {
		p, err := Parse([]byte("limits: [{" + keys + "}]"))
		if err != nil {
			t.Fatal(err)
		}
		return p
	}
	for _, c := range []struct{ before, after, change, warning string }{
		{kept, kept + ", notify: 80%", "notify:", "warned at once"},
		{plan, plan + ", notify: 80%", "notify:", "counted only from now on"},
		{kept + ", notify: [80%, 100%]", kept + ", notify: 80%", "notify:", ""},
		{kept + ", notify: 80%", kept, "notify:", ""},
		{kept + ", notify: 80%", plan + ", notify: 80%", "usage:", "deleted for good in 7d"},
		{kept, plan + ", usage: {keep: 40d}, currency: USD, cost: 1", "usage:", "deleted for good in 7d"},
		{kept, "name: other, rate: 9/s", "9/month", "exported under this name, for 400d"},
	} {
		got := "no such change"
		for _, change := range Diff(parse(c.before), parse(c.after)) {
			if strings.HasPrefix(change.Text, c.change) {
				got = change.Warning
			}
		}
		if !strings.Contains(got, c.warning) || c.warning == "" && got != "" {
			t.Errorf("from {%s} to {%s}, the warning is %q, want %q", c.before, c.after, got, c.warning)
		}
	}
}

func TestANearMissOfABillingKeyShowsItsForm(t *testing.T) {
	for keys, want := range map[string]string{
		"rate: 9/s, usage: 400d": "as in usage: {keep: 400d}",
		"rate: 50.00/month":      "give the limit a currency",
		"rate: $50/month":        "give the limit a currency",
	} {
		_, err := Parse([]byte("limits: [{name: plan, " + keys + "}]"))
		if !strings.Contains(fmt.Sprint(err), want) {
			t.Errorf("%s gave %v, want %s", keys, err, want)
		}
	}
}
