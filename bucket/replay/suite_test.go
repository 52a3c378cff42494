package replay_test

import (
	"os"
	"path/filepath"
	"reflect"
	"strings"
	"testing"

	"github.com/varco-limiter/varco/bucket"
	"github.com/varco-limiter/varco/bucket/policy"
	"github.com/varco-limiter/varco/bucket/replay"
)

func runTests(t *testing.T, p *policy.Policy, source []byte) []replay.TestResult {
	t.Helper()
	suite, err := policy.ParseSuite(p, source)
	if err != nil {
		t.Fatal(err)
	}
	return replay.RunTests(p, suite, func(*bucket.Check) {})
}

func TestEveryExamplePolicyPassesItsTests(t *testing.T) {
	paths, _ := filepath.Glob("../../deploy/examples/*.yaml")
	if len(paths) == 0 {
		t.Fatal("no examples")
	}
	for _, path := range paths {
		source, err := os.ReadFile(path)
		if err != nil {
			t.Fatal(err)
		}
		tests, err := os.ReadFile(filepath.Join(filepath.Dir(path), "tests", filepath.Base(path)))
		if err != nil {
			t.Fatal(err)
		}
		p, err := policy.Parse(source)
		if err != nil {
			t.Fatal(err)
		}
		for _, r := range runTests(t, p, tests) {
			if r.Failure != nil {
				t.Errorf("%s: %s: %+v", path, r.Name, *r.Failure)
			}
		}
	}
}

const tested = `{name: api, per: user, rate: 2/minute, variants: [{name: pro, match: {tier: pro}}]}, {name: other, per: ip, rate: 1/s}`

func oneTest(checks string) []byte {
	return []byte("tests: [{name: t, attributes: {user: ada}, checks: [" + checks + "]}]")
}

func TestEachExpectationCanFail(t *testing.T) {
	for check, want := range map[string]replay.Difference{
		"times: 3, expect: allowed":                          {"expect", "allowed", "denied"},
		"expect: allowed, denied_by: api":                    {"denied_by", "api", "none"},
		"expect: allowed, status: 429":                       {"status", "429", "200"},
		"cost: 3, expect: denied, reason: exhausted":         {"reason", "exhausted", "too_large"},
		"expect: allowed, message: Wait.":                    {"message", "Wait.", "none"},
		"expect: allowed, meets: [other, api]":               {"meets", "api, other", "api"},
		"expect: allowed, variant: {api: pro}":               {"variant.api", "pro", "none"},
		"expect: allowed, retry_after: 30s":                  {"retry_after", "30s", "0s"},
		"expect: allowed, delay: 1500ms":                     {"delay", "1.5s", "0s"},
		"times: 2, expect: allowed, remaining: {api: 1}":     {"remaining.api", "1", "0"},
		"expect: allowed, remaining: {other: 1}":             {"remaining.other", "1", "a check that does not meet this limit"},
		"attributes: {user: ~}, expect: allowed, meets: api": {"meets", "api", "none"},
	} {
		f := runTests(t, limits(t, tested), oneTest("{"+check+"}"))[0].Failure
		if f == nil || !reflect.DeepEqual(f.Differences, []replay.Difference{want}) {
			t.Errorf("%s: got %+v, want %+v", check, f, want)
		}
	}
}

func TestATestEndsAtItsFirstDifference(t *testing.T) {
	r := runTests(t, limits(t, tested), oneTest("{at: 1h, times: 9, every: 1s, expect: allowed}, {expect: allowed}"))[0]
	const decided = "denied by api (exhausted), retry after 28s; remaining: api 0"
	if f := r.Failure; r.Calls != 3 || f.Call != 3 || f.At.Format("15:04:05") != "01:00:02" || f.Decided != decided {
		t.Errorf("after %d calls: %+v", r.Calls, f)
	}
}

func TestACheckThatANodeWouldRefuseFailsItsTest(t *testing.T) {
	f := runTests(t, limits(t, tested), oneTest("{rates: {api: 5/s}, expect: allowed}"))[0].Failure
	if f == nil || !strings.Contains(f.Decided, "refused: rates.api") {
		t.Errorf("got %+v", f)
	}
}

func TestMistakesInAFileOfTests(t *testing.T) {
	for source, want := range map[string]string{
		"":                                   "line 1:",
		"tests: []":                          "there are no tests",
		"tests: [{name: t}]":                 "needs a name, and a list of checks",
		string(oneTest("{times: 2}")):        "needs expect",
		string(oneTest("{expect: yes}")):     "expected allowed or denied",
		string(oneTest("{expcet: allowed}")): `did you mean "expect"`,
		string(oneTest("{expect: denied, denied_by: apii}")):                                    `did you mean "api"`,
		string(oneTest("{expect: allowed, cost: -1}")):                                          "a whole number from 0",
		string(oneTest("{expect: allowed, at: 01/03/2027}")):                                    "such as 2027-03-01 09:00",
		string(oneTest("{expect: allowed, at: 2027-02-01}")):                                    "does not run backwards",
		string(oneTest("{expect: allowed, at: 1s, after: 1s}")):                                 "not both",
		string(oneTest("{expect: allowed, ttl: 1s}")):                                           "only a check with reserve",
		string(oneTest("{settle: a}")):                                                          "no check before it",
		string(oneTest("{reserve: a, expect: allowed}, {settle: a, expect: allowed}")):          "a settle has no decision",
		string(oneTest("{expect: allowed, times: 1000000, every: 30d}")):                        "past the year 2200",
		string(oneTest("{expect: allowed, times: 6000000}, {expect: allowed, times: 6000000}")): "more than 10000000 calls",
	} {
		_, err := policy.ParseSuite(limits(t, tested), []byte(source))
		if err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("%s: got %v, want %q in it", source, err, want)
		}
	}
}

func TestATimeMayBeSpeltInTheUsualWays(t *testing.T) {
	for _, at := range []string{"2027-03-01 09:00", "2027-03-01T09:00:00Z", "2027-03-01t09:00:00z", "2027-03-01 10:00:00 +01:00", "2027-03-01T10:00+01:00", "9h"} {
		f := runTests(t, limits(t, tested), oneTest("{expect: denied, at: '"+at+"'}"))[0].Failure
		if got := f.At.UTC().Format("2006-01-02 15:04"); got != "2027-03-01 09:00" {
			t.Errorf("%s is read as %s", at, got)
		}
	}
}

func TestACheckThatMeetsNoLimitMustSaySo(t *testing.T) {
	const check = "attributes: {user: ~, customer: a}, times: 200, expect: allowed"
	f := runTests(t, limits(t, tested), oneTest("{"+check+"}"))[0].Failure
	if f == nil || f.Differences[0].Key != "meets" || !strings.Contains(f.Decided, `no attribute named "customer"`) {
		t.Errorf("got %+v", f)
	}
	for _, check := range []string{check + ", meets: []", "attributes: {users: 2}, expect: allowed", "attributes: {id: 2}, expect: allowed, meets: api"} {
		if f := runTests(t, limits(t, tested), oneTest("{"+check+"}"))[0].Failure; f != nil {
			t.Errorf("%s: %+v", check, f)
		}
	}
}

func TestAMisspeltNameIsAMistakeAlthoughAnotherLimitIsMet(t *testing.T) {
	p := limits(t, tested+", {name: llm, per: tenant, rate: 9/s, unit: tokens}")
	for checks, want := range map[string]string{
		"{attributes: {tenat: a}, expect: allowed}":                    `no attribute named "tenat"; did you mean "tenant"?`,
		"{units: {token: 5}, expect: allowed}":                         `no unit named "token"; did you mean "tokens"?`,
		"{reserve: a, expect: allowed}, {settle: a, units: {gpus: 1}}": `no unit named "gpus"`,
	} {
		if _, err := policy.ParseSuite(p, oneTest(checks)); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("%s: got %v, want %q in it", checks, err, want)
		}
	}
}
