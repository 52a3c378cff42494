package faults

import (
	"fmt"
	"maps"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/varco-limiter/varco/bucket"
	"github.com/varco-limiter/varco/test/history"
)

// tariffs are what a budget's revisions choose from. None of their totals is often whole, and each is
// twice the one before, so that a reservation's amount tells which it was made at.
var tariffs = []*history.Prices{
	{"input": {Amount: 7, Per: 6}, "output": {Amount: 9, Per: 4}},
	{"input": {Amount: 7, Per: 3}, "output": {Amount: 9, Per: 2}},
	{"input": {Amount: 14, Per: 3}, "output": {Amount: 9, Per: 1}},
}

// addBudget adds a limit of money, whose prices change while its reservations are open.
func (w *workload) addBudget(d dice) {
	l := &limit{per: "user", subjects: 3, variants: []string{""}, priced: true, Limit: history.Limit{
		Name: "budget", Algorithm: pick(d, algorithms...), Period: pick(d, 5*time.Second, time.Hour), HasUnit: true,
		OnPartition: pick(d, history.Lease, history.Lease, history.Deny),
	}}
	rule := history.Rule{Count: 600, Allowance: pick[int64](d, 0, 40), Prices: pick(d, tariffs...)}
	w.limits, w.first = append(w.limits, l), append(w.first, rule)
	w.clients = append(w.clients,
		client{limits: []*limit{l}, every: 600 * ms, most: 8},
		client{limits: []*limit{l}, every: 300 * ms, most: 8, reserve: true})
}

// pricedCounts is what a call of some size names.
func pricedCounts(size int64) *history.Counts {
	return &history.Counts{"input": size, "output": size / 2}
}

// settledCounts often leaves a unit out, which then counts as it was reserved.
func settledCounts(d dice, most int64) *history.Counts {
	counts := history.Counts{"input": d.Int64N(most), "output": d.Int64N(most)}
	delete(counts, pick(d, "input", "output", ""))
	return &counts
}

func amountsOf(counts *history.Counts) (amounts []bucket.Amount) {
	for _, unit := range slices.Sorted(maps.Keys(*counts)) {
		amounts = append(amounts, bucket.Amount{Unit: unit, Units: bucket.Units((*counts)[unit])})
	}
	return amounts
}

// moneyKeys spells the rule of a limit with prices. Each key begins with its comma.
func (l *limit) moneyKeys(r history.Rule) string {
	money := func(billionths int64) string { return fmt.Sprintf("0.%09d", billionths) }
	var prices []string
	for _, unit := range slices.Sorted(maps.Keys(*r.Prices)) {
		price := (*r.Prices)[unit]
		prices = append(prices, fmt.Sprintf("%s: %s/%d", unit, money(price.Amount), price.Per))
	}
	return fmt.Sprintf(", currency: EUR, rate: %s/%dms, allowance: %s, prices: {%s}",
		money(r.Count), l.Period.Milliseconds(), money(r.Allowance), strings.Join(prices, ", "))
}

func budgetOf(currency, prices string) string {
	return oneLimit("algorithm: fixed_window, rate: 50.00/month, allowance: 0, currency: " + currency + ", prices: " + prices)
}

func TestASettleThroughTheLogUsesItsReservesPrices(t *testing.T) {
	scenario(t, func(c *cluster) {
		c.found(3, budgetOf("USD", "{input: 3.00/1000, tokens: 15.00/1000}"))
		nodes := c.roles()
		name := c.ownedBy(nodes[2], 1)[0]
		var d bucket.Decision
		check := bucket.Check{Attributes: user(name), Cost: 1, Units: amountsOf(&history.Counts{"input": 1000, "tokens": 1000})}
		c.must(nodes[0].Reserve(c.t.Context(), &check, time.Minute, &d))
		want(c, "left while it is held", c.remaining(nodes[0], name), 32*bucket.WholeCurrency)

		c.applyOn(nodes[0], budgetOf("USD", "{words: 1.00}"))
		c.crash(nodes[2], false)
		amended, err := nodes[1].Settle(c.t.Context(), d.Reservation, used(200))
		c.must(err)
		want(c, "it went through the log", amended.Degraded, true)
		time.Sleep(recovery)
		want(c, "left after 3.00 of input, as reserved, and 3.00 of tokens", c.remaining(nodes[0], name), 44*bucket.WholeCurrency)

		c.applyOn(nodes[0], budgetOf("EUR", "{words: 1.00}"))
		want(c, "left in another currency", c.remaining(nodes[0], name), 50*bucket.WholeCurrency)
	})
}
