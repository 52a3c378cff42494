package bucket

import (
	"math"
	"math/bits"
	"time"
)

// Units counts whatever a limit limits: requests, tokens, slots.
type Units int64

// MaxUnits is the largest cost, rate or burst. It has fifteen digits, which
// both a JSON number and a structured header carry exactly.
const MaxUnits Units = 999_999_999_999_999

// maxDebt is where counts saturate, far enough below overflow to add to.
const maxDebt Units = 1 << 60

// Times returns u×n, and whether that is within ±MaxUnits.
func (u Units) Times(n Units) (Units, bool) {
	hi, lo := bits.Mul64(uint64(max(u, -u)), uint64(max(n, -n)))
	return u * n, hi == 0 && lo <= uint64(MaxUnits)
}

// plus adds without going below zero or past maxDebt.
func (u Units) plus(n Units) Units { return min(max(u+n, 0), maxDebt) }

// Instant is a wall-clock time, in nanoseconds since the Unix epoch.
type Instant int64

// Never is later than every other instant.
const Never Instant = math.MaxInt64

// At returns t as an Instant, cut to a microsecond so that scaling a stretch of
// time by thousandths is exact.
func At(t time.Time) Instant { return Instant(t.UnixMicro()) * Instant(time.Microsecond) }

// Time returns i in UTC.
func (i Instant) Time() time.Time { return time.Unix(0, int64(i)).UTC() }

// Add returns i+d, or Never where that overflows.
func (i Instant) Add(d time.Duration) Instant {
	if d > 0 && i > Never-Instant(d) {
		return Never
	}
	return i + Instant(d)
}

// Sub returns the time from j to i.
func (i Instant) Sub(j Instant) time.Duration { return time.Duration(i - j) }

// mulDiv returns (a×b + c) / d and its remainder. The quotient saturates at
// math.MaxInt64. No argument is negative.
func mulDiv(a, b, c, d int64) (quo, rem int64) {
	hi, lo := bits.Mul64(uint64(a), uint64(b))
	lo, carry := bits.Add64(lo, uint64(c), 0)
	hi += carry
	if hi >= uint64(d) {
		return math.MaxInt64, 0
	}
	q, r := bits.Div64(hi, lo, uint64(d))
	return int64(min(q, math.MaxInt64)), int64(r)
}

// mulDivUp is mulDiv's quotient, rounded up.
func mulDivUp(a, b, c, d int64) int64 {
	quo, rem := mulDiv(a, b, c, d)
	if rem > 0 && quo < math.MaxInt64 {
		quo++
	}
	return quo
}
