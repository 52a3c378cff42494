package admin

import (
	"strconv"

	"github.com/varco-limiter/varco/api/internal/call"
	"github.com/varco-limiter/varco/bucket"
	"github.com/varco-limiter/varco/bucket/policy"
)

// currencyOf returns the currency of a limit, or none if the policy has no such limit.
func (s *Service) currencyOf(limit string) bucket.Currency {
	if l := s.named(limit); l != nil {
		return l.Currency
	}
	return ""
}

// readRate reads an override's rate, which under a currency is money.
func readRate(currency bucket.Currency, text string) (bucket.Rate, error) {
	if currency == "" {
		return call.ParseRate(text)
	}
	rate, err := policy.ParseRateIn(currency, text)
	if err != nil {
		return rate, bucket.Invalid("", "%v", err)
	}
	return rate, nil
}

// readAmount returns a field's amount: from its text, if the caller passed on what a person typed.
func readAmount(field string, currency bucket.Currency, units int64, text string) (bucket.Units, error) {
	if text == "" {
		return bucket.Units(units), nil
	}
	if count, err := strconv.ParseInt(text, 10, 64); err == nil && currency == "" {
		return bucket.Units(count), nil // Its range is judged as that of the number would be.
	}
	amount, err := policy.ParseAmount(currency, text)
	if err != nil {
		return 0, bucket.Invalid(field, "%v", err)
	}
	return amount, nil
}
