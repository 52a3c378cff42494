package history

import (
	"math/bits"
	"strconv"
	"time"
)

// amount is a number of units, in billionths.
type amount int64

const (
	unit amount = 1e9
	// plenty is where products saturate, with room left to add.
	plenty amount = 1 << 61
	// maxUnits is the most that all the draws on one bucket may add up to.
	maxUnits = int64(plenty/unit) / (2 * maxCost)
)

func units(n int64) amount { return amount(n) * unit }

// times returns a×part/whole, rounded down.
func (a amount) times(part, whole time.Duration) amount {
	product, _ := mulDiv(int64(a), int64(part), int64(whole))
	return amount(product)
}

// mulDiv returns a×b/c, or plenty if that is less, and whether it was rounded down.
func mulDiv(a, b, c int64) (_ int64, rounded bool) {
	hi, lo := bits.Mul64(uint64(a), uint64(max(b, 0)))
	if hi >= uint64(c) {
		return int64(plenty), false
	}
	quotient, rest := bits.Div64(hi, lo, uint64(c))
	return int64(min(quotient, uint64(plenty))), rest > 0
}

func (a amount) floor() amount { return a / unit * unit }

func (a amount) ceil() amount { return (a + unit - 1).floor() }

// share returns one nth of a, rounded up to whole units.
func (a amount) share(n int) amount { return ((a + amount(n) - 1) / amount(n)).ceil() }

func (a amount) String() string {
	return strconv.FormatFloat(float64(a)/float64(unit), 'f', -1, 64)
}

// rate is how fast a token or leaky bucket refills.
type rate struct {
	count  amount
	period time.Duration
}

// over returns the least and the most that comes back in a time. They differ by rounding.
func (r rate) over(d time.Duration) (least, most amount) {
	back, rounded := mulDiv(int64(r.count), int64(d), int64(r.period))
	if rounded {
		return amount(back), amount(back) + 1
	}
	return amount(back), amount(back)
}

// timeFor returns how long it takes for a to come back, rounded down.
func (r rate) timeFor(a amount) time.Duration {
	d, _ := mulDiv(int64(a), int64(r.period), int64(r.count))
	return time.Duration(d)
}

func (r rate) exceeds(o rate) bool {
	hi, lo := bits.Mul64(uint64(r.count), uint64(o.period))
	otherHi, otherLo := bits.Mul64(uint64(o.count), uint64(r.period))
	return hi > otherHi || hi == otherHi && lo > otherLo
}

func faster(a, b rate) rate {
	if b.exceeds(a) {
		return b
	}
	return a
}

func slower(a, b rate) rate {
	if a.exceeds(b) {
		return b
	}
	return a
}
