package render_test

import (
	"strings"
	"testing"
	"time"

	"github.com/varco-limiter/varco/api/internal/render"
	"github.com/varco-limiter/varco/bucket"
	"github.com/varco-limiter/varco/bucket/policy"
)

func TestEveryHeadersLimitIncludesCredit(t *testing.T) {
	p, err := policy.Parse([]byte("limits: [{name: plan, rate: 10/minute}]"))
	if err != nil {
		t.Fatal(err)
	}
	d := bucket.Decision{Allowed: true, Limits: []bucket.Outcome{{
		Rule: p.Limits[0].Rules[0], Allowed: true, Capacity: 10, Credit: 100, Window: time.Minute,
		Standing: bucket.Standing{Remaining: 109},
	}}}
	got := map[string]string{}
	render.EachHeader(&d, true, func(name, value []byte) { got[strings.ToLower(string(name))] = string(value) })
	for name, want := range map[string]string{
		"x-ratelimit-limit": "110", "x-ratelimit-limit-requests": "110", "ratelimit-policy": `"plan";q=110;w=60`,
	} {
		if got[name] != want {
			t.Errorf("%s is %q, want %q", name, got[name], want)
		}
	}
}
