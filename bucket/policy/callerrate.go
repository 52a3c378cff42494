package policy

import (
	"errors"
	"fmt"
	"regexp"

	"github.com/varco-limiter/varco/bucket"
)

// burstSuffix is the end of "10/s burst 20", or of "10/s, Burst: 20".
var burstSuffix = regexp.MustCompile(`(?i)[\s,;]+burst[\s:=]*(.*?)\s*$`)

// ParseCallerRate reads what a check carries for a limit with caller_rate: a rate as ParseRate
// reads it, and perhaps a burst, as in "10/s burst 20".
func ParseCallerRate(limit, s string) (bucket.CallerRate, error) {
	carried := bucket.CallerRate{Limit: limit}
	var err error
	carried.Rate, err = ParseRate(s)
	if err == nil { // Most have no burst, and are spared the pattern.
		return carried, nil
	}
	at := burstSuffix.FindStringSubmatchIndex(s)
	if at == nil {
		return carried, err
	}
	burst, ok := parseWhole(s[at[2]:at[3]])
	if !ok || burst < 1 || burst > int64(bucket.MaxUnits) {
		return carried, fmt.Errorf("%s has no valid burst: expected a whole number from 1 up, of up to 15 digits, as in 10/s burst 20", quote(s))
	}
	carried.Burst = bucket.Units(burst)
	carried.Rate, err = ParseRate(s[:at[0]])
	return carried, err
}

// checkCallerRate says why l cannot have what a check carries for it, if it cannot.
func checkCallerRate(l *bucket.Limit, carried bucket.CallerRate) error {
	switch {
	case carried.Burst == 0:
	case !l.Algorithm.Refills():
		return fmt.Errorf("the algorithm %s has no burst: only token_bucket and leaky_bucket do", l.Algorithm)
	case carried.Burst < 0 || carried.Burst > bucket.MaxUnits:
		return fmt.Errorf("the burst must be from 1 to %d", bucket.MaxUnits)
	case carried.Rate.Count == 0:
		return errors.New("a burst needs a rate above 0")
	}
	return CheckRate(l, carried.Rate)
}
