package bucket

import (
	"fmt"
	"math/big"
	"math/rand/v2"
	"testing"
)

func TestATotalIsTheExactSumRoundedOnce(t *testing.T) {
	random := rand.New(rand.NewPCG(17, 0))
	// upTo gives small numbers as often as large ones.
	upTo := func(most Units) Units { return Units(random.Int64N(int64(most)>>random.IntN(50) + 1)) }
	pers := []Units{1, 3, 7, 1000, 1_000_000, 1_000_000_000}
	within := 0
	for range 20_000 {
		var prices []Price
		var used []Amount
		exact, termsFit := new(big.Rat), true
		for i := range 1 + random.IntN(4) {
			price := Price{Unit: fmt.Sprint(i), Amount: upTo(MaxUnits), Per: pers[random.IntN(len(pers))]}
			count := upTo(MaxUnits) * []Units{1, 1, -1}[random.IntN(3)]
			prices, used = append(prices, price), append(used, Amount{price.Unit, count})
			term := new(big.Rat).Mul(big.NewRat(int64(count), 1), big.NewRat(int64(price.Amount), int64(price.Per)))
			termsFit = termsFit && new(big.Rat).Abs(term).Cmp(big.NewRat(int64(MaxUnits), 1)) <= 0
			exact.Add(exact, term)
		}
		want, rest := new(big.Int).QuoRem(exact.Num(), exact.Denom(), new(big.Int))
		want.Add(want, big.NewInt(int64(rest.Sign())))
		wantFits := termsFit && want.CmpAbs(big.NewInt(int64(MaxUnits))) <= 0
		list, err := NewPriceList(prices)
		if err != nil {
			t.Fatal(err)
		}
		got, fits := list.Total(used)
		if fits != wantFits || fits && int64(got) != want.Int64() {
			t.Fatalf("%v at %v: got %d, %v; want %v, %v", used, prices, got, fits, want, wantFits)
		}
		if fits {
			within++
		}
	}
	if within < 2000 {
		t.Errorf("only %d totals were in range", within)
	}
}

func TestMoneyIsSpeltExactly(t *testing.T) {
	for amount, want := range map[Units]string{
		0: "0.00 USD", 150: "0.00000015 USD", 12_500_000_000: "12.50 USD", -1: "-0.000000001 USD", MaxUnits: "999999.999999999 USD",
	} {
		if got := Currency("USD").Amount(amount); got != want {
			t.Errorf("%d is spelt %q, want %q", amount, got, want)
		}
	}
}
