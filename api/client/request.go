package client

import (
	"time"

	"google.golang.org/protobuf/encoding/protowire"

	"github.com/varco-limiter/varco/api/client/internal/link"
)

// Request is one request, as a limiter sees it. No call keeps any part of it.
//
// It has slices and not maps so that a literal stays on the caller's stack, and so
// that a repeated request encodes to the same bytes, by which its block is found.
type Request struct {
	// Attributes are what the policy matches on and counts by: ip, path, user.
	Attributes []Attribute
	// Cost is taken from every limit without a unit. Zero means 1, except in a Charge
	// that has Units. To take nothing, call Limits.
	Cost int64
	// Units are taken from the limits that name them.
	Units []Amount
	// Rates are for limits that have caller_rate.
	Rates []Rate
	// Wait is how long a Check or a Reserve may wait for its turn instead of being denied: five
	// minutes at most. One whose context ends first leaves the queue, and takes nothing.
	Wait time.Duration

	// incoming is the middleware's encoded Incoming.
	incoming []byte
}

// Attribute is one fact about a request, in UTF-8.
type Attribute struct{ Name, Value string }

// Amount is how much of a named unit a request uses.
type Amount struct {
	Unit  string
	Count int64
}

// Rate is the rate, such as "10/s" or "10/s burst 20", that a request carries for a limit.
type Rate struct{ Limit, Rate string }

// appendTo encodes r as a CheckRequest, whose fields ReserveRequest and ChargeRequest
// share. The nodes validate it, so that there is one set of rules.
//
// The generated message is slower (see BenchmarkEncodeRequest), and writes its maps in a random
// order, so that a repeated request would not find its block.
func (r *Request) appendTo(b []byte) []byte {
	for _, a := range r.Attributes {
		b = link.AppendPair(b, 1, a.Name, a.Value)
	}
	if r.Cost != 0 {
		b = link.AppendNumber(b, 2, r.Cost)
	}
	b = appendAmounts(b, 3, r.Units)
	for _, rate := range r.Rates {
		b = link.AppendPair(b, 4, rate.Limit, rate.Rate)
	}
	if r.incoming != nil {
		b = link.AppendField(b, 6, r.incoming)
	}
	return b
}

func appendAmounts(b []byte, field protowire.Number, amounts []Amount) []byte {
	for _, a := range amounts {
		b = link.AppendLength(b, field, 2+protowire.SizeBytes(len(a.Unit))+protowire.SizeVarint(uint64(a.Count)))
		b = link.AppendNumber(link.AppendField(b, 1, a.Unit), 2, a.Count)
	}
	return b
}

// appendTTL rounds up, and leaves zero to the node's default.
func appendTTL(b []byte, field protowire.Number, ttl time.Duration) []byte {
	if ttl == 0 {
		return b
	}
	ms := ttl.Milliseconds()
	if ttl%time.Millisecond > 0 {
		ms++
	}
	return link.AppendNumber(b, field, ms)
}
