package cli

import (
	"errors"
	"strconv"
	"strings"

	"github.com/varco-limiter/varco/bucket"
	"github.com/varco-limiter/varco/bucket/policy"
)

// amountIn spells an amount of an answer: as money if its limit has a currency, and else as a count.
func amountIn(currency string, amount int64) string {
	return bucket.Currency(currency).Amount(bucket.Units(amount))
}

// typedAmount is a flag for a count or for money. Only the node knows which a limit has, and a token
// that may change a bucket need not be one that may read the policy, so the node reads the text.
type typedAmount string

func (a *typedAmount) String() string { return string(*a) }
func (a *typedAmount) Type() string   { return "N" }

func (a *typedAmount) Set(text string) error {
	if !strings.ContainsAny(text, "0123456789") {
		return errors.New("must be a whole number of at most 15 digits, or under a limit with a currency, an amount such as 12.50")
	}
	*a = typedAmount(text)
	return nil
}

// in spells an amount that a node has accepted.
func (a typedAmount) in(currency string) string {
	amount, err := policy.ParseAmount(bucket.Currency(currency), string(a))
	if err != nil {
		return string(a)
	}
	return amountIn(currency, int64(amount))
}

// count is for a node of the first release, which does not read the text. It refuses the zero that stands for money.
func (a typedAmount) count() int64 {
	n, _ := strconv.ParseInt(string(a), 10, 64)
	return n
}
