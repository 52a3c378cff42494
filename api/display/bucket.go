package display

import (
	"errors"
	"fmt"
	"strings"
	"time"

	"google.golang.org/protobuf/types/known/timestamppb"

	"github.com/varco-limiter/varco/api/varcov1"
	"github.com/varco-limiter/varco/bucket/policy"
)

// Effect says what an override does: "500/minute, burst 1000".
func Effect(o *varcov1.Override) string {
	var parts []string
	if o.Block {
		parts = append(parts, "blocked")
	}
	if o.Rate != "" {
		parts = append(parts, o.Rate)
	}
	if o.Rate != "" && o.Currency != "" {
		parts[len(parts)-1] += " in " + o.Currency
	}
	if o.Burst != 0 {
		parts = append(parts, "burst "+amountIn(o.Currency, o.Burst))
	}
	if o.Max != 0 {
		parts = append(parts, fmt.Sprint("max ", o.Max))
	}
	if o.StartsOn != 0 {
		parts = append(parts, fmt.Sprint("starts on day ", o.StartsOn))
	}
	return strings.Join(parts, ", ")
}

// Beneath returns the numbers that a block lies over, or nil.
func Beneath(o *varcov1.Override) *varcov1.Override {
	b := o.Beneath
	if b == nil {
		return nil
	}
	return &varcov1.Override{Currency: o.Currency, Rate: b.Rate, Burst: b.Burst, Max: b.Max, StartsOn: b.StartsOn, ExpiresAt: b.ExpiresAt, Note: b.Note}
}

// Revocation says what became of the grant with an ID.
func Revocation(id string, done *varcov1.RevokeGrantResponse) string {
	amount := func(n int64) string { return amountIn(done.Bucket.GetCurrency(), n) }
	switch c := done.Credit; {
	case done.Applied && c.Granted > 0:
		return fmt.Sprintf("Took back %s of %s; %s had been spent.", amount(c.Revoked), amount(c.Granted), amount(c.Spent))
	case done.Applied:
		return fmt.Sprintf("Took back %s. The grant is too old to say how much had been spent.", amount(c.Revoked))
	case c.Revoked > 0:
		return fmt.Sprintf("Nothing changed: %s was revoked already.", id)
	default:
		return fmt.Sprintf("Nothing changed: all of %s had been spent.", id)
	}
}

// ParseExpiry reads when a grant or an override is to end. It returns nil for never.
func ParseExpiry(text string, now time.Time) (*timestamppb.Timestamp, error) {
	for _, layout := range []string{time.RFC3339, time.DateOnly} {
		if t, err := time.Parse(layout, text); err == nil {
			return timestamppb.New(t), nil
		}
	}
	if strings.EqualFold(text, "never") {
		return nil, nil
	}
	after, err := policy.ParseDuration(text)
	if err != nil {
		return nil, errors.New("must be a length of time (30d), a date (2030-01-31) or a time with its zone (2030-01-31T18:00:00+01:00)")
	}
	return timestamppb.New(now.Add(after)), nil
}
