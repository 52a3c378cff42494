package policy

import (
	"fmt"
	"strings"
	"testing"
	"time"

	"github.com/varco-limiter/varco/bucket"
)

func TestBanIsReadAsItIsWritten(t *testing.T) {
	for text, want := range map[string]bucket.BanRule{
		"15m":                    {For: 15 * time.Minute, Factor: 1000, Max: bucket.MaxBan, Forget: bucket.Day},
		"{for: 1h, factor: 1.5}": {For: time.Hour, Factor: 1500, Max: bucket.MaxBan, Forget: bucket.Day},
		"{for: 15m, factor: 2, max: 24h, forget: 7d}": {For: 15 * time.Minute, Factor: 2000, Max: bucket.Day, Forget: 7 * bucket.Day},
	} {
		p, err := Parse([]byte("limits: [{name: l, per: ip, rate: 1/s, ban: " + text + "}]"))
		if err != nil || *p.Limits[0].Ban != want {
			t.Errorf("ban: %s is not %+v: %v", text, want, err)
		}
	}
	for text, want := range map[string]string{
		"true": "a duration", "{}": "needs for", "{for: 15}": "a duration", "{for: 0s}": "a duration", "{fro: 1m}": `did you mean "for"`,
		"{for: 1h, max: 1m}": "shorter than a first ban", "{for: 1h, factor: 0.5}": "at least 1",
	} {
		_, err := Parse([]byte("limits: [{name: l, per: ip, rate: 1/s, ban: " + text + "}]"))
		if err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("ban: %s gave %v, want %q", text, err, want)
		}
	}
}

func TestABanOnASharedBucketIsWarnedOf(t *testing.T) {
	p, err := Parse([]byte("limits: [{name: l, per: model, rate: 1/s, fair: {by: tenant}, ban: 15m}]"))
	if err != nil {
		t.Fatal(err)
	}
	if warnings := fmt.Sprint(p.Warnings); !strings.Contains(warnings, "every tenant that shares it") {
		t.Errorf("the warnings are %s", warnings)
	}
}
