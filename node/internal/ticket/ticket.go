// Package ticket is the opaque string that stands for a reservation. It names the
// holds, so any node can settle them, and is signed with the region's key, so
// nobody else can make or alter one. It holds no attribute, only hashes.
package ticket

import (
	"crypto/hmac"
	"crypto/sha256"
	"encoding/base64"
	"errors"

	"github.com/varco-limiter/varco/bucket"
	"github.com/varco-limiter/varco/bucket/wire"
	"github.com/varco-limiter/varco/consensus/state"
)

const (
	// A ticket's first byte is its version. The second adds a deadline, and needs feature level 2.
	plain, withDeadline = 1, 2

	macBytes = 16
)

// ErrInvalid is any string that this region did not make.
var ErrInvalid = errors.New("not a reservation of this region")

var encoding = base64.RawURLEncoding.Strict()

// Ticket is a reservation, or a block.
type Ticket struct {
	Hold bucket.HoldID
	// Issuer is the member whose lease granted the parts marked Leased.
	Issuer state.MemberID
	// Checks is how many a block is for.
	Checks int64
	Parts  []Part
	// Deadline is when a reservation runs out unless it is extended. It may be zero, for not known.
	Deadline bucket.Instant
}

// Part is one bucket that has a hold.
type Part struct {
	Key    bucket.Key
	Rule   bucket.RuleRef
	Leased bool
	// Each is what one check of a block costs.
	Each bucket.Units
	// Quote is set under a rule with prices.
	Quote *bucket.Quote
	// Home is the region that granted it, if that is another one and its limit has usage.
	Home bucket.Region
}

// Seal returns t as a string.
func (t *Ticket) Seal(key []byte) string {
	body := []byte{plain}
	if t.Deadline != 0 {
		body = wire.Int([]byte{withDeadline}, t.Deadline)
	}
	body = wire.Int(wire.Bytes(wire.Hash(body, t.Hold), t.Issuer), t.Checks)
	for _, p := range t.Parts {
		body = wire.Flags(wire.Int(wire.RuleRef(wire.Key(body, p.Key), p.Rule), p.Each), p.Leased, p.Quote != nil, p.Home != "")
		if p.Home != "" {
			body = wire.Bytes(body, p.Home)
		}
		if p.Quote != nil {
			body = appendQuote(body, p.Quote)
		}
	}
	return encoding.EncodeToString(append(body, sign(key, body)...))
}

// Open is the inverse of Seal.
func Open(key []byte, sealed string) (*Ticket, error) {
	data, err := encoding.DecodeString(sealed)
	if err != nil || len(data) <= macBytes {
		return nil, ErrInvalid
	}
	body, mac := data[:len(data)-macBytes], data[len(data)-macBytes:]
	if !hmac.Equal(mac, sign(key, body)) || body[0] != plain && body[0] != withDeadline {
		return nil, ErrInvalid
	}
	r := wire.Read(body[1:])
	var deadline bucket.Instant
	if body[0] == withDeadline {
		deadline = r.Instant()
	}
	t := &Ticket{Deadline: deadline, Hold: bucket.HoldID(r.Hash()), Issuer: state.MemberID(r.Bytes()), Checks: r.Int()}
	for r.More() {
		p := Part{Key: r.Key(), Rule: r.RuleRef(), Each: r.Units()}
		var quoted, abroad bool
		r.Flags(&p.Leased, &quoted, &abroad)
		if abroad {
			p.Home = bucket.Region(r.Bytes())
		}
		if quoted {
			p.Quote = readQuote(&r)
		}
		t.Parts = append(t.Parts, p)
	}
	if r.End() != nil {
		return nil, ErrInvalid
	}
	return t, nil
}

func sign(key, body []byte) []byte {
	mac := hmac.New(sha256.New, key)
	mac.Write(body)
	return mac.Sum(nil)[:macBytes]
}
