package ticket

import (
	"github.com/varco-limiter/varco/bucket"
	"github.com/varco-limiter/varco/bucket/wire"
)

// A ticket carries its prices, and not the revision that had them: a reservation can be extended
// past the policy's history, and be settled through a node whose policy is a revision behind.

func appendQuote(to []byte, q *bucket.Quote) []byte {
	to = wire.Int(to, len(q.Reserved))
	for i, p := range q.Prices.All() {
		to = wire.Int(wire.Int(wire.Int(wire.Bytes(to, p.Unit), p.Amount), p.Per), q.Reserved[i])
	}
	return to
}

func readQuote(r *wire.Reader) *bucket.Quote {
	prices := make([]bucket.Price, r.Len())
	reserved := make([]bucket.Units, len(prices))
	for i := range prices {
		prices[i] = bucket.Price{Unit: string(r.Bytes()), Amount: r.Units(), Per: r.Units()}
		reserved[i] = r.Units()
	}
	list, err := bucket.NewPriceList(prices)
	if err != nil {
		r.Fail()
	}
	return &bucket.Quote{Prices: list, Reserved: reserved}
}
