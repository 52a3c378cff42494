package policy_test

import (
	"fmt"
	"strings"
	"testing"
	"time"

	"github.com/varco-limiter/varco/bucket"
	"github.com/varco-limiter/varco/bucket/policy"
)

const budget = `name: budget
    per: tenant
    algorithm: fixed_window
    currency: USD
    rate: 50.00/month
    prices: {input_tokens: 3.00/1000000, output_tokens: 15.00/1000000}
    variants:
      - {name: small, match: {model: small}, prices: {input_tokens: 0.15/1000000, output_tokens: 0.60/1000000}}
      - {name: cached, match: {model: cached}, prices: {input_tokens: 0}}`

func tokens(words string, input, output bucket.Units) *bucket.Check {
	return using(using(check(words), "input_tokens", input), "output_tokens", output)
}

func TestPricesTurnUnitsIntoAnAmount(t *testing.T) {
	p := parse(t, limits(budget))
	if len(p.Warnings) > 0 {
		t.Errorf("warnings: %v", p.Warnings)
	}
	for model, want := range map[string]bucket.Units{"large": 10_500_000, "small": 450_000, "cached": 7_500_000} {
		if got := match(t, p, tokens("tenant=a model="+model, 1000, 500))[0].Cost; got != want {
			t.Errorf("%s costs %d, want %d", model, got, want)
		}
	}
	c, draws := tokens("tenant=a", 1, 1), make([]bucket.Draw, 0, 1)
	least := 1.0
	for range 50 { // The race detector empties a pool at random.
		least = min(least, testing.AllocsPerRun(1, func() { _, _ = p.Match(c, draws) }))
	}
	if least > 0 {
		t.Error("pricing a check allocates")
	}
	if _, err := p.Match(tokens("tenant=a", bucket.MaxUnits, 0), nil); err == nil || !strings.Contains(err.Error(), "999999.999999999 USD") {
		t.Errorf("a total beyond the largest: %v", err)
	}
}

func TestAMillionCallsOfOneTokenCostItsPriceForAMillion(t *testing.T) {
	draws := match(t, parse(t, limits(budget)), tokens("tenant=a model=small", 1, 0))
	if got := draws[0].Rule.Limit.Currency.Amount(1_000_000 * draws[0].Cost); got != "0.15 USD" {
		t.Errorf("they cost %s", got)
	}
}

func TestADenialSaysHowTheBudgetStands(t *testing.T) {
	book, now := bucket.NewBook(), bucket.At(time.Date(2027, 1, 4, 0, 0, 0, 0, time.UTC))
	open, hidden := parse(t, limits(budget)), parse(t, limits(budget+"\n    hidden: true"))
	for _, step := range []struct {
		policy *policy.Policy
		input  bucket.Units
		want   string
	}{
		{open, 20_000_000, "The request costs 60.00 USD, which is more than the budget of 50.00 USD ever allows."},
		{open, 16_000_000, ""},
		{open, 1_000_000, "The request costs 3.00 USD, and the budget has 2.00 USD left."},
		{hidden, 1_000_000, "Too many requests."},
	} {
		var d bucket.Decision
		book.Decide(match(t, step.policy, tokens("tenant=a", step.input, 0)), now, &d)
		if d.Detail != step.want {
			t.Errorf("got %q, want %q", d.Detail, step.want)
		}
	}
}

func TestMoneyAsPeopleWriteIt(t *testing.T) {
	spell := func(currency, rate, price string) string {
		return limits(fmt.Sprintf("{name: b, currency: %s, rate: %q, prices: {t: %q}}", currency, rate, price))
	}
	clean := parse(t, spell("USD", "1500.00/day", "3.00/1000000"))
	for _, c := range [][3]string{
		{"usd", "1500/day", "3/1M"}, {"USD", "$1,500.00 per day", "$3 per million"}, {"USD", "1_500 usd / Day", "USD 3.0 / 1_000_000"},
	} {
		if !parse(t, spell(c[0], c[1], c[2])).SameMeaning(clean) {
			t.Errorf("%q means something else", c)
		}
	}
}

func TestMistakesWithMoney(t *testing.T) {
	for keys, want := range map[string]string{
		"currency: dollars, rate: 5.00/day, cost: 0.01":                      "three letters",
		"rate: 5/day, prices: {t: 1}":                                        "need a currency",
		`currency: USD, rate: "1,500/day", cost: 1`:                          "thousands or decimals",
		"currency: USD, rate: 5 EUR/day, cost: 1":                            "does not stand for USD",
		"currency: USD, rate: 1000000/day, cost: 1":                          "the most is 999999.999999999 USD",
		"currency: USD, rate: 5/day, cost: 6":                                "a cost of 6.00 USD is more than the 5.00 USD",
		"currency: USD, rate: 5/month, cost: 1":                              "such as 5.00/30d",
		"currency: USD, rate: 5/day, prices: {t: 0.0000000001}":              "more than nine decimals",
		"currency: USD, rate: 5/day, prices: {t: -1}":                        "expected a number",
		"currency: USD, rate: 5/day, prices: {t: 1e-6}":                      "expected a number",
		"currency: USD, rate: 5/day, prices: {t: 1/0}":                       "how many units",
		"currency: USD, rate: 5/day, prices: {t: 3/1,000}":                   "a comma ends a price",
		"currency: USD, rate: 5/day, prices: {t: 1/99999989, u: 1/99999971}": "common multiple",
		"currency: USD, rate: 5/day, prices: {t: 1}, unit: t":                "leave unit out",
		"currency: USD, rate: 5/day, prices: {t: 1}, cost: 2":                "not both",
		"currency: USD, rate: 5/day, cost: 1, caller_rate: true":             "cannot carry a budget",
		"currency: USD, algorithm: concurrency, max: 2":                      "slots, not money",
	} {
		if _, err := policy.Parse([]byte(limits("{name: b, " + keys + "}"))); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("%s: got %v, want %q", keys, err, want)
		}
	}
}

func TestABudgetsDefaultAllowance(t *testing.T) {
	for rate, want := range map[string]string{"50.00/day": "0.01", "60.00/minute": "1.00", "0.864/day": "0.00001"} {
		l := parse(t, limits("{name: b, currency: USD, cost: 0.001, rate: "+rate+"}")).Limits[0]
		if got := l.Currency.Number(l.Allowance); got != want {
			t.Errorf("%s has an allowance of %s, want %s", rate, got, want)
		}
	}
}

func TestOnlyAChangeOfCurrencyStartsABudgetAfresh(t *testing.T) {
	before := parse(t, limits(budget))
	for _, c := range []struct {
		old, new, text string
		afresh         bool
	}{
		{"USD", "EUR", "currency: USD -> EUR", true},
		{"50.00/", "60.5/", "rate: 50.00/month -> 60.50/month", false},
		{"0.15/", "0.20/", "-> {input_tokens: 0.20/1000000, output_tokens: 0.60/1000000}", false},
	} {
		after := parse(t, limits(strings.Replace(budget, c.old, c.new, 1)))
		change := policy.Diff(before, after)[0]
		if !strings.Contains(change.Text, c.text) || strings.Contains(change.Warning, "afresh") != c.afresh {
			t.Errorf("%s to %s: %+v", c.old, c.new, change)
		}
		if afresh := before.Limits[0].ID != after.Limits[0].ID; afresh != c.afresh {
			t.Errorf("%s to %s: afresh is %v", c.old, c.new, afresh)
		}
	}
}
