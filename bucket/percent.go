package bucket

import (
	"math/bits"
	"strconv"
	"time"
)

// Percent is a share of a rule's capacity. With credit or debt, a subject can use more than 100.
type Percent uint16

func (p Percent) String() string { return strconv.Itoa(int(p)) + "%" }

// ReachedBy reports whether used is at least p of a capacity. Nothing is rounded.
func (p Percent) ReachedBy(used, capacity Units) bool {
	usedHi, usedLo := bits.Mul64(uint64(max(used, 0)), 100)
	markHi, markLo := bits.Mul64(uint64(capacity), uint64(p))
	return usedHi > markHi || usedHi == markHi && usedLo >= markLo
}

// MinNotifyPeriod is the shortest window in which a limit's Notify warns.
const MinNotifyPeriod = time.Minute
