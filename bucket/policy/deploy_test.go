package policy_test

import (
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"github.com/varco-limiter/varco/bucket"
)

const examples = "../../deploy/examples"

func example(t *testing.T, name, now string) *limiter {
	t.Helper()
	source, err := os.ReadFile(filepath.Join(examples, name))
	if err != nil {
		t.Fatal(err)
	}
	l := newLimiter(t, string(source), now)
	if l.policy.Warnings != nil {
		t.Errorf("%s: %v", name, l.policy.Warnings)
	}
	return l
}

func TestShopExample(t *testing.T) {
	for now, tenths := range map[string]int{
		"2027-11-23T12:00:00+01:00": 10, // a Tuesday
		"2027-11-23T18:00:00+01:00": 15,
		"2027-11-23T22:00:00+01:00": 10,
		"2027-11-20T19:00:00+01:00": 10, // a Saturday
		"2027-11-25T23:59:58+01:00": 10,
		"2027-11-26T00:00:00+01:00": 25, // Black Friday
		"2027-11-29T19:00:00+01:00": 25,
		"2027-11-30T00:00:00+01:00": 10,
	} {
		for _, c := range []struct {
			who         string
			rate, burst int
		}{
			{"user=a tier=vip country=IT eu=true", 150, 300},
			{"user=a tier=standard country=IT eu=true", 120, 250},
			{"user=a tier=standard country=SE eu=true", 80, 250},
			{"user=a tier=standard country=US eu=false", 80, 250},
			{"ip=203.0.113.7 country=IT eu=true", 20, 100},
		} {
			l, request := example(t, "shop.yaml", now), check("path=/api/cart "+c.who)
			l.expect(request, 400, c.burst)
			l.wait(400 * time.Millisecond)
			l.expect(request, 400, c.rate*tenths*4/100)
			l.expect(check("path=/logo.png "+c.who), 1, 1)
		}
	}
}

func TestSignInExampleCountsOnlyFailures(t *testing.T) {
	l := example(t, "sign-in.yaml", noon)
	attempts := func(who string, n int, failing bool) (heard int) {
		for range n {
			if settle := l.reserve(using(check("action=sign-in "+who), "failures", 1)); settle != nil {
				heard++
				if failing {
					settle(1)
				} else {
					settle(0)
				}
			}
		}
		return heard
	}
	for _, step := range []struct {
		who        string
		sent, want int
		failing    bool
	}{
		{"account=ada ip=192.0.2.1", 100, 100, false},
		{"account=ada ip=192.0.2.1", 9, 5, true},
		{"account=ada ip=192.0.2.2", 1, 0, false},
		{"account=b ip=192.0.2.1", 9, 5, true},
		{"account=c ip=192.0.2.1", 9, 5, true},
		{"account=d ip=192.0.2.1", 9, 5, true},
		{"account=e ip=192.0.2.1", 1, 0, true},
		{"account=e ip=192.0.2.2", 1, 1, false},
	} {
		if got := attempts(step.who, step.sent, step.failing); got != step.want {
			t.Errorf("%+v: %d were heard", step, got)
		}
	}
	l.wait(15 * time.Minute)
	if attempts("account=ada ip=192.0.2.2", 1, false) != 1 {
		t.Error("the account is still locked after 15 minutes")
	}
	for i := range 9 {
		if heard := l.reserve(using(check("action=sign-in account=f ip=192.0.2.3"), "failures", 1)) != nil; heard != (i < 5) {
			t.Errorf("guess %d of those sent in parallel was heard: %v", i+1, heard)
		}
	}
}

func TestSignInExampleKeepsToItsSMSBudget(t *testing.T) {
	l := example(t, "sign-in.yaml", "2027-01-05T23:00:00+01:00")
	l.expect(check("action=sms phone=+390655501234"), 9, 3) // 15 cents
	for i := range 249 {                                    // 4,980 cents
		l.expect(check(fmt.Sprint("action=sms phone=+4470", i)), 1, 1)
	}
	if d := l.expect(check("action=sms phone=+4471"), 1, 0); d.RetryAfter != time.Hour {
		t.Errorf("retry in %v, want at midnight in Rome", d.RetryAfter)
	}
	l.expect(check("action=sms phone=+391"), 2, 1)
	l.wait(time.Hour)
	l.expect(check("action=sms phone=+4471"), 1, 1)
}

func TestPlansExample(t *testing.T) {
	l := example(t, "plans.yaml", "2027-01-31T12:00:00Z")
	free := check("tenant=acme")
	if d := l.expect(free, 500, 20); d.Status != bucket.StatusTooManyRequests {
		t.Errorf("too fast: status %d", d.Status)
	}
	for range 98 {
		l.wait(time.Second)
		l.expect(free, 10, 10)
	}
	l.wait(time.Minute)
	if d := l.expect(free, 1, 0); d.Status != bucket.StatusPaymentRequired || !strings.Contains(d.Detail, "top-up") {
		t.Errorf("used up: %+v", d)
	}
	if d := l.expect(check("tenant=acme plan=starter"), 1, 1); d.Limits[0].Remaining != 100_000-1001 {
		t.Errorf("after an upgrade, %d remain", d.Limits[0].Remaining)
	}
	if d := l.expect(check("tenant=big plan=enterprise"), 201, 200); !d.Limits[0].Rule.Unlimited {
		t.Errorf("enterprise: %+v", d.Limits[0].Rule)
	}
	l.setClock("2027-02-01T00:00:00Z")
	l.expect(free, 1, 1)
}

func TestPlansExampleKeepsATopUp(t *testing.T) {
	l := example(t, "plans.yaml", "2027-01-31T12:00:00Z")
	useUp := func() (passed int) {
		for ; l.reserve(check("tenant=acme")) != nil; l.wait(time.Second) {
			passed++
		}
		return passed
	}
	if got := useUp(); got != 1000 {
		t.Errorf("January: %d passed", got)
	}
	for range 2 { // the webhook retries
		l.grant("quota", check("tenant=acme"), bucket.Credit{ID: bucket.CreditNamed("payment-1"), Left: 50, Expires: bucket.Never})
	}
	if l.reserve(check("tenant=acme")) == nil {
		t.Error("denied after a top-up")
	}
	l.setClock("2027-02-01T00:00:00Z")
	if useUp() != 1049 {
		t.Error("February did not have its own 1,000 and the 49 left over")
	}
}

func TestLLMGatewayExample(t *testing.T) {
	l := example(t, "llm-gateway.yaml", noon)
	call := func(who string, tokens bucket.Units) *bucket.Check { return using(check(who), "tokens", tokens) }
	l.expect(call("api_key=a model=small", 10), 100, 60)
	l.expect(call("api_key=b model=small", 5000), 30, 18)
	l.expect(call("api_key=c model=large-2", 5000), 30, 4)
	l.expect(call("api_key=d tier=pro model=large-2", 5000), 60, 45)
	if d := l.expect(call("api_key=e model=small", 90_001), 1, 0); d.Reason != bucket.TooLarge {
		t.Errorf("more than a minute's tokens: %v", d.Reason)
	}
	l.expect(call("api_key=f tenant=f tier=pro model=mini", 900_000), 1, 1)
	l.expect(call("api_key=g tenant=g tier=pro model=mini", 900_000), 1, 1)
	if d := l.expect(call("api_key=h tenant=h tier=pro model=mini", 900_000), 1, 0); d.Limits[d.Cause].Rule.Limit.Name != "provider" {
		t.Errorf("past the provider's ceiling: %+v", d)
	}
}

func TestLLMGatewayExampleHoldsUntilSettled(t *testing.T) {
	l := example(t, "llm-gateway.yaml", noon)
	call := func(tokens bucket.Units) func(bucket.Units) {
		return l.reserve(using(check("api_key=k model=small"), "tokens", tokens))
	}
	first, second := call(40_000), call(40_000)
	if first == nil || second == nil || call(40_000) != nil {
		t.Fatal("90,000 tokens should hold two calls of 40,000, and not three")
	}
	first(1000)
	if call(40_000) == nil {
		t.Error("settling did not give back what was not used")
	}
	for stream := 3; stream <= 5; stream++ {
		if opened := call(1) != nil; opened != (stream <= 4) {
			t.Errorf("stream %d opened: %v", stream, opened)
		}
	}
	second(0)
	if call(1) == nil {
		t.Error("settling did not free a stream")
	}
}
