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
	maxUnits = int64(plenty/unit) / 4
)

func units(n int64) amount { return amount(n) * unit }

// times returns a×part/whole, rounded down.
func (a amount) times(part, whole time.Duration) amount {
	hi, lo := bits.Mul64(uint64(a), uint64(max(part, 0)))
	if hi >= uint64(whole) {
		return plenty
	}
	quotient, _ := bits.Div64(hi, lo, uint64(whole))
	return amount(min(quotient, uint64(plenty)))
}

func (a amount) floor() amount { return a / unit * unit }

func (a amount) ceil() amount { return (a + unit - 1).floor() }

// share returns one nth of a, rounded up to whole units.
func (a amount) share(n int) amount { return ((a + amount(n) - 1) / amount(n)).ceil() }

func (a amount) String() string {
	return strconv.FormatFloat(float64(a)/float64(unit), 'f', -1, 64)
}
