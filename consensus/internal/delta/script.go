package delta

import (
	"math"
	"slices"

	"github.com/varco-limiter/varco/bucket"
	"github.com/varco-limiter/varco/bucket/wire"
)

// A script turns one list into another. Its steps cover all of the first, in order.
type script []step

// A step keeps some items, drops the next few, and then adds some new ones.
type step struct{ keep, drop, add int }

// maxRun bounds the numbers of a step, so that no malformed script can overflow their sum.
const maxRun = math.MaxInt32

// takes returns the length of the list that s is for.
func (s script) takes() (n int) {
	for _, step := range s {
		n += step.keep + step.drop
	}
	return n
}

func (s script) append(to []byte) []byte {
	to = wire.Int(to, len(s))
	for _, step := range s {
		to = wire.Int(wire.Int(wire.Int(to, step.keep), step.drop), step.add)
	}
	return to
}

// readScript reads one that must add so many items.
func readScript(r *wire.Reader, added int) script {
	s := make(script, r.Len())
	for i := range s {
		s[i] = step{keep: r.Below(maxRun), drop: r.Below(maxRun), add: r.Below(maxRun)}
		added -= s[i].add
	}
	if added != 0 {
		r.Fail()
	}
	return s
}

// A match says what to make of the first items that are left of two lists. Only same must be true.
// The other two are guesses, and a wrong one makes the script longer.
type match uint8

const (
	same    match = iota
	dropped       // the old item is in the new list no more
	added         // the new item was not in the old list
)

// byTime matches two items of a list that is ordered by time, where a new item goes behind those
// of the same time. renewed says that they are two states of one thing.
func byTime(old, next bucket.Instant, equal, renewed bool) match {
	switch {
	case equal:
		return same
	case old > next, old == next && renewed:
		return added
	}
	return dropped
}

// matchHolds compares what a record has of a hold. The rest of it never leaves its owner.
func matchHolds(old, next *bucket.Hold) match {
	equal := old.ID == next.ID && old.Units == next.Units && old.Deadline == next.Deadline
	return byTime(old.Deadline, next.Deadline, equal, old.ID == next.ID)
}

func matchCredits(old, next *bucket.Credit) match {
	return byTime(old.Expires, next.Expires, *old == *next, old.ID == next.ID)
}

func matchReceipts(old, next *bucket.Receipt) match {
	return byTime(old.Expires, next.Expires, *old == *next, false)
}

func matchEntries(old, next *bucket.Entry) match {
	return byTime(old.At, next.At, *old == *next, false)
}

// matchIDs is for a list that only ever loses items.
func matchIDs(old, next *bucket.HoldID) match {
	if *old == *next {
		return same
	}
	return dropped
}

// compare returns the script from old to next, and the items that it adds.
func compare[T any](old, next []T, matchOf func(old, next *T) match) (s script, fresh []T) {
	var current step
	for len(old) > 0 && len(next) > 0 {
		switch matchOf(&old[0], &next[0]) {
		case same:
			if current.drop+current.add > 0 {
				s, current = append(s, current), step{}
			}
			current.keep++
			old, next = old[1:], next[1:]
		case dropped:
			current.drop++
			old = old[1:]
		case added:
			current.add++
			fresh, next = append(fresh, next[0]), next[1:]
		}
	}
	current.drop += len(old)
	current.add += len(next)
	if current != (step{}) {
		s = append(s, current)
	}
	return s, append(fresh, next...)
}

// patch runs a script on a list, in place. An item moves at most twice, however many steps there
// are, and not at all in a list that only loses its first items and gains last ones.
func patch[T any](list []T, s script, fresh []T) []T {
	list = withoutDropped(list, s)
	if len(list) == 0 {
		return fresh
	}
	// Working from the end, nothing is overwritten before it has moved.
	from, to := len(list), len(list)+len(fresh)
	list = slices.Grow(list, len(fresh))[:to]
	for i := len(s) - 1; from < to; i-- {
		step := s[i]
		to -= copy(list[to-step.add:], fresh[len(fresh)-step.add:])
		fresh = fresh[:len(fresh)-step.add]
		from, to = from-step.keep, to-step.keep
		if from < to {
			copy(list[to:], list[from:from+step.keep])
		}
	}
	return list
}

func withoutDropped[T any](list []T, s script) []T {
	from, to := 0, 0
	for _, step := range s {
		if to == 0 {
			list, from = list[from:], 0
		}
		if to < from {
			copy(list[to:], list[from:from+step.keep])
		}
		from, to = from+step.keep+step.drop, to+step.keep
	}
	return list[:to]
}
