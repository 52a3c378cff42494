package policy

import (
	"fmt"
	"strings"
	"testing"
)

func TestNotify(t *testing.T) {
	const plan = "algorithm: fixed_window\n    rate: 1000/month\n    "
	for keys, want := range map[string]string{
		plan + "notify: [80%, 100%]":                              "[80% 100%] for 168h",
		plan + "notify: [100 %, '80%', 80%]":                      "[80% 100%] for 168h",
		plan + "notify: 80%, 100%":                                "[80% 100%] for 168h",
		plan + "notify: 150%\n    usage: {keep: 2d}":              "[150%] for 48h",
		plan + "notify: false":                                    "[] for 0s",
		plan + "notify: []":                                       "the list is empty",
		plan + "notify: [0.8]":                                    "whole percentages",
		plan + "notify: [80]":                                     "whole percentages",
		plan + "notify: [0%]":                                     "whole percentages",
		plan + "notify: [1001%]":                                  "whole percentages",
		plan + "notify: {url: 'http://127.0.0.1/'}":               "whole percentages",
		plan + "notify: 1%,2%,3%,4%,5%,6%,7%,8%,9%":               "it has 9 thresholds; the most is 8",
		"rate: 1000/day\n    notify: 80%":                         "a token_bucket limit has none that ends",
		"algorithm: fixed_window\n    rate: 9/s\n    notify: 80%": "needs windows of a minute or more",
	} {
		p, err := Parse([]byte("version: 1\nlimits:\n  - name: plan\n    per: tenant\n    " + keys))
		got := fmt.Sprint(err)
		if err == nil {
			got = fmt.Sprint(p.Limits[0].Notify, " for ", p.Limits[0].KeepUsage)
		}
		if !strings.Contains(got, want) {
			t.Errorf("%s\ngave %s, want %s", keys, got, want)
		}
	}
}
