package policy

import (
	"errors"
	"fmt"
	"regexp"
	"strings"

	"github.com/varco-limiter/varco/bucket"
)

// signs has the currencies that are written with a sign, which many share.
var signs = map[string]string{
	"$": "USD CAD AUD NZD SGD HKD MXN", "€": "EUR", "£": "GBP", "¥": "JPY CNY", "₹": "INR", "₩": "KRW",
}

var (
	// writtenMoney is a number, with whatever comes before and after it.
	writtenMoney = regexp.MustCompile(`^([^\d.,+-]*)([\d.,_]+)([^\d.,]*)$`)
	// groupedMoney has commas that can only group thousands, since a decimal point follows.
	groupedMoney = regexp.MustCompile(`^[1-9]\d{0,2}(,\d{3})+\.\d+$`)
	// moneyRate is a rate with cents or a currency's sign.
	moneyRate = regexp.MustCompile(`\p{Sc}|\d\.\d\d\s*/`)
	// perWord is "per" in place of a slash.
	perWord = regexp.MustCompile(`(?i)\s+per\s+`)
)

// ParseAmount reads money as billionths of a currency, exactly: 50, 0.15, 1,000.00, $50 or 50.00 USD.
// Without a currency it reads a whole number.
func ParseAmount(c bucket.Currency, s string) (bucket.Units, error) {
	s = strings.TrimSpace(s)
	if c == "" {
		n, ok := parseWhole(s)
		if !ok || n > int64(bucket.MaxUnits) {
			return 0, fmt.Errorf("%s is not a whole number of up to 15 digits, and the limit has no currency", quote(s))
		}
		return bucket.Units(n), nil
	}
	amount, err := parseMoney(c, s)
	if err != nil {
		return 0, fmt.Errorf("%s is not an amount of %s: %w", quote(s), c, err)
	}
	return amount, nil
}

var errNoMoney = errors.New("expected a number such as 50 or 0.15")

func parseMoney(c bucket.Currency, s string) (bucket.Units, error) {
	m := writtenMoney.FindStringSubmatch(strings.TrimSpace(s))
	if m == nil {
		return 0, errNoMoney
	}
	for _, mark := range []string{strings.TrimSpace(m[1]), strings.TrimSpace(m[3])} {
		if mark != "" && !strings.EqualFold(mark, string(c)) && !strings.Contains(signs[mark], string(c)) {
			return 0, fmt.Errorf("%s does not stand for %s, the limit's currency", quote(mark), c)
		}
	}
	number := strings.ReplaceAll(m[2], "_", "")
	if groupedMoney.MatchString(number) {
		number = strings.ReplaceAll(number, ",", "")
	}
	if strings.Contains(number, ",") {
		return 0, errors.New("a comma could mark thousands or decimals; write 1500 or 1.50")
	}
	whole, decimals, _ := strings.Cut(number, ".")
	if whole+decimals == "" || strings.Contains(decimals, ".") {
		return 0, errNoMoney
	}
	const places = 9
	decimals = strings.TrimRight(decimals, "0")
	if len(decimals) > places {
		return 0, errors.New("it has more than nine decimals; a price that small is written for many units, as in 0.15/1000000")
	}
	n, ok := parseWhole(whole + decimals + strings.Repeat("0", places-len(decimals)))
	if !ok || n > int64(bucket.MaxUnits) {
		return 0, fmt.Errorf("the most is %s", c.Amount(bucket.MaxUnits))
	}
	return bucket.Units(n), nil
}

// cutPer splits s at its slash, or at the word "per".
func cutPer(s string) (before, after string, found bool) {
	return strings.Cut(perWord.ReplaceAllLiteralString(s, "/"), "/")
}

// ParseRateIn is [ParseRate] for a limit that may have a currency, whose rate is money: 50.00/month.
func ParseRateIn(c bucket.Currency, s string) (bucket.Rate, error) {
	if c == "" {
		return ParseRate(s)
	}
	amount, period, ok := cutPer(s)
	if !ok {
		return bucket.Rate{}, fmt.Errorf("%s is not a rate: expected an amount and a period, such as 50.00/month", quote(s))
	}
	var rate bucket.Rate
	var err error
	rate.Count, err = parseMoney(c, amount)
	if err == nil {
		rate.Period, err = parsePeriod(period)
	}
	if err == nil {
		err = checkPeriod(rate.Period)
	}
	if err != nil {
		return bucket.Rate{}, fmt.Errorf("%s is not a rate: %w", quote(s), err)
	}
	return rate, nil
}

// multiples are the words for how many units a price is for.
var multiples = map[string]bucket.Units{"": 1, "k": 1e3, "thousand": 1e3, "m": 1e6, "million": 1e6, "billion": 1e9}

// parsePrice reads the price of one unit, or of many: 0.05, 3.00/1000000, 3.00/1M.
func parsePrice(c bucket.Currency, unit, s string) (bucket.Price, error) {
	amount, many, divided := cutPer(s)
	price := bucket.Price{Unit: unit, Per: 1}
	var err error
	price.Amount, err = parseMoney(c, amount)
	if err != nil || !divided {
		return price, err
	}
	number, word := cutWhile(strings.TrimSpace(many), func(r rune) bool { return strings.ContainsRune(digits+"_", r) })
	if number == "" && word != "" {
		number = "1"
	}
	count, ok := parseWhole(number)
	per, fits := bucket.Units(count).Times(multiples[strings.ToLower(word)])
	if !ok || !fits || per == 0 {
		return price, errors.New("after the slash comes how many units it is for, such as 1000000, 1M or 1k")
	}
	price.Per = per
	return price, nil
}

// describeCost spells a rule's cost. Under prices it has none, and shows the default.
func describeCost(r *bucket.Rule) string {
	if r.Cost == 1 {
		return "1"
	}
	return r.Limit.Currency.Number(r.Cost)
}

// describePrices spells a list as a policy does, or is empty.
func describePrices(r *bucket.Rule) string {
	entries := each(r.Prices.All(), func(p bucket.Price) string {
		return strings.TrimSuffix(fmt.Sprintf("%s: %s/%d", p.Unit, r.Limit.Currency.Number(p.Amount), p.Per), "/1")
	})
	if entries == nil {
		return ""
	}
	return "{" + strings.Join(entries, ", ") + "}"
}
