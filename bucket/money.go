package bucket

import (
	"fmt"
	"math"
	"strconv"
	"strings"
)

// Currency is a code of three capital letters, such as USD. The units of a limit that has one are
// billionths of it. The empty Currency is that of every other limit, and spells plain counts.
type Currency string

// WholeCurrency is one dollar, euro or yen.
const WholeCurrency Units = 1_000_000_000

const cent = WholeCurrency / 100

// Valid reports whether c has the form of a currency's code.
func (c Currency) Valid() bool {
	return len(c) == 3 && !strings.ContainsFunc(string(c), func(r rune) bool { return r < 'A' || r > 'Z' })
}

// Number spells an amount exactly, with two to nine decimals: 12.50, 0.00000015.
func (c Currency) Number(amount Units) string {
	if c == "" {
		return strconv.FormatInt(int64(amount), 10)
	}
	sign, size := "", uint64(amount)
	if amount < 0 {
		sign, size = "-", -size
	}
	decimals := fmt.Sprintf("%09d", size%uint64(WholeCurrency))
	return fmt.Sprintf("%s%d.%s%s", sign, size/uint64(WholeCurrency), decimals[:2], strings.TrimRight(decimals[2:], "0"))
}

// Amount spells an amount with its currency: 12.50 USD.
func (c Currency) Amount(amount Units) string {
	if c == "" {
		return c.Number(amount)
	}
	return c.Number(amount) + " " + string(c)
}

// Estimate spells a forecast or an average, to the nearest unit. No amount that is spent is a float.
func (c Currency) Estimate(units float64) string {
	return c.Amount(Units(math.RoundToEven(min(units, float64(maxDebt)))))
}

// Rate spells a rate as a policy does: 50.00/month.
func (c Currency) Rate(r Rate) string {
	_, period, _ := strings.Cut(r.String(), "/")
	return c.Number(r.Count) + "/" + period
}

// RateUnder is [Rate.Under] for a rate that may be money.
func (c Currency) RateUnder(r Rate, s Scale) string {
	if c == "" {
		return r.Under(s)
	}
	scaled, _ := mulDiv(int64(r.Count), int64(s), 0, int64(Unscaled))
	return c.Rate(Rate{Count: Units(scaled), Period: r.Period})
}

// CountsUnits reports whether l draws on a check's units, by its `unit` or its prices, in place of the check's cost.
func (l *Limit) CountsUnits() bool { return l.Unit != "" || l.Priced }

// UnitNames returns the units that r draws on.
func (r *Rule) UnitNames() (names []string) {
	if r.Limit.Unit != "" {
		return []string{r.Limit.Unit}
	}
	for _, p := range r.Prices.All() {
		names = append(names, p.Unit)
	}
	return names
}

// UnitNames returns the units that any of l's rules draws on, each once.
func (l *Limit) UnitNames() (names []string) {
	seen := map[string]bool{}
	for _, r := range l.Rules {
		for _, name := range r.UnitNames() {
			if !seen[name] {
				seen[name], names = true, append(names, name)
			}
		}
	}
	return names
}

// leastAllowance is the default allowance of a limit whose second of refill is less, from a capacity
// of a hundred times as much. For money, one unit would be a billionth, and every check would wait for a commit.
func (l *Limit) leastAllowance() Units {
	if l.Currency != "" {
		return cent
	}
	return 1
}

// budgetDetail tells the person who was refused how a budget stands.
func budgetDetail(d *Draw, v *Verdict) string {
	money := d.Rule.Limit.Currency
	switch {
	case v.Reason == TooLarge:
		return fmt.Sprintf("The request costs %s, which is more than the budget of %s ever allows.", money.Amount(d.Need), money.Amount(v.Capacity))
	case v.Before.Remaining == 0:
		return fmt.Sprintf("The budget of %s is used up.", money.Amount(v.Capacity))
	}
	return fmt.Sprintf("The request costs %s, and the budget has %s left.", money.Amount(d.Need), money.Amount(v.Before.Remaining))
}

// tellsOfBudget reports whether a denial's text may give amounts. A lease has only a share of the
// budget, and its figures would mislead.
func tellsOfBudget(r *Rule, v *Verdict) bool {
	return r.Limit.Currency != "" && !r.Limit.Hidden && r.Message == "" && !v.Degraded && v.Subreason == 0 && v.Reason != Partitioned
}
