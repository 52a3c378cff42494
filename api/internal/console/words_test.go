package console

import (
	"maps"
	"testing"

	"github.com/varco-limiter/varco/bucket/policy"
)

func TestARuleInPlainWords(t *testing.T) {
	for keys, want := range map[string]string{
		"per: tenant, rate: 20/s, burst: 40":                                          "Each tenant may make 20 requests a second, in bursts of up to 40.",
		"per: [tenant, user], algorithm: sliding_log, rate: 1/15m":                    "Each combination of tenant and user may make 1 request every 15m, in a sliding window.",
		"algorithm: fixed_window, unit: tokens, rate: 90000/hour":                     "All callers together may use 90,000 tokens an hour.",
		"per: user, algorithm: concurrency, max: 4":                                   "Each user may have 4 requests in progress at once.",
		"per: org, algorithm: fixed_window, currency: USD, rate: 1500/month, cost: 1": "Each org may spend 1,500.00 USD a month.",
		"per: ip, rate: 0/s": "Each ip may make no requests.",
	} {
		p, err := policy.Parse([]byte("limits: [{name: a, " + keys + "}]"))
		if err != nil {
			t.Fatal(keys, err)
		}
		per, _ := p.Per("a")
		if got := inWords(p.Limits[0], per); got != want {
			t.Errorf("%s: got %q, want %q", keys, got, want)
		}
	}
}

func TestASubjectAsPeopleTypeIt(t *testing.T) {
	both := map[string]string{"tenant": "acme", "user": "ada"}
	for text, want := range map[string]map[string]string{
		"tenant=acme user=ada":      both,
		"Tenant = acme,  USER: ada": both,
		`tenant="acme"; user=ada`:   both,
		`tenant="Acme, Inc."`:       {"tenant": "Acme, Inc."},
		"ip=2001:db8::1 path=/a=b":  {"ip": "2001:db8::1", "path": "/a=b"},
		"tenant=“acme” user=„ada“":  both,
		"tenant=“Acme, Inc.”":       {"tenant": "Acme, Inc."},
		`tenant="“acme”"`:           {"tenant": "“acme”"},
		"acme":                      nil,
		"tenant=Acme Inc":           nil,
		"tenant=a Tenant=b":         nil,
		"api_key=****9f2c":          nil,
	} {
		w, err := readWho(text, []string{"tenant", "user"})
		if !maps.Equal(w.attributes, want) || (err == nil) != (want != nil) {
			t.Errorf("%s: got %v, %v", text, w.attributes, err)
		}
		if again, _ := readWho(w.Typed(), nil); !maps.Equal(again.attributes, w.attributes) {
			t.Errorf("%s comes back from an address as %v", text, again.attributes)
		}
	}
}

func TestColouringLosesNoText(t *testing.T) {
	for text, comment := range map[string]string{
		"  - name: a # why": " # why", `message: "No. # 1"`: "", "path: /a#b": "", "# all": "# all", `odd: "open`: "", "": "",
	} {
		l := linesOf(text + "\r\n")[0]
		if l.Indent+l.Key+l.Rest+l.Comment != text || l.Comment != comment {
			t.Errorf("%q: %#v", text, l)
		}
	}
}
