package policy

import (
	"fmt"
	"strings"
	"testing"

	"github.com/varco-limiter/varco/bucket"
)

func TestUsageSaysHowLongItIsKept(t *testing.T) {
	source := func(usage string) string {
		return "limits: [{name: l, rate: 5/s, timezone: Asia/Tokyo, usage: " + usage + "}]"
	}
	if p := mustParse(t, source("{keep: 400 Days}")); p.Limits[0].KeepUsage != 400*bucket.Day || len(p.Warnings) > 0 {
		t.Errorf("kept for %v, with the warnings %v", p.Limits[0].KeepUsage, p.Warnings)
	}
	for usage, want := range map[string]string{
		"true": "say how long", "{}": "say how long", "400d": "how long to keep it", "{keep: 1h}": "from 1d to 3660d",
		"{keep: 13 months}": "such as 400d", "{kept: 4d}": "expected keep",
	} {
		if _, err := Parse([]byte(source(usage))); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("usage: %s gave %v, want %q", usage, err, want)
		}
	}
}

func TestUsageWarnsOfKeepingASecretReadable(t *testing.T) {
	for per, want := range map[string]bool{
		"api_key": true, "apiKey": true, "X-Auth-Token": true, "[tenant, session_id]": true, "user|password": true,
		"tenant": false, "key_id": false, "author": false, "ip": false,
	} {
		for _, usage := range []string{"{keep: 1d}", "false"} {
			p := mustParse(t, fmt.Sprintf("limits: [{name: l, per: %s, rate: 5/s, usage: %s}]", per, usage))
			if warned := strings.Contains(fmt.Sprint(p.Warnings), "looks like a secret"); warned != (want && usage != "false") {
				t.Errorf("per: %s with usage: %s has the warnings %v", per, usage, p.Warnings)
			}
		}
	}
}

func TestADiffWarnsOfAShorterKeep(t *testing.T) {
	long, short := mustParse(t, "limits: [{name: l, rate: 5/s, usage: {keep: 400d}}]"), mustParse(t, "limits: [{name: l, rate: 5/s, usage: {keep: 40d}}]")
	if changes := Diff(long, short); len(changes) != 1 || !strings.Contains(changes[0].Warning, "deleted") {
		t.Errorf("shortened: %+v", changes)
	}
	if changes := Diff(short, long); len(changes) != 1 || changes[0].Warning != "" {
		t.Errorf("lengthened: %+v", changes)
	}
}
