package clock

import (
	"time"

	"github.com/varco-limiter/varco/bucket"
)

// A region's time never runs backwards, even when all of its clocks do. Otherwise every bucket
// would stand still until they had caught up, and a window that had closed could open again.
//
// So each node carries the log's latest time forward on its monotonic clock, and uses that for
// as long as the wall clocks are behind it. It runs a hundredth slow. That lets the wall clocks
// catch up, and keeps a monotonic clock that runs fast from taking the region ahead of them.

// slowerBy is the part of each stretch of time that the carried time loses.
const slowerBy = 100

func slowed(mono time.Duration) time.Duration {
	return (mono - mono/slowerBy).Truncate(time.Microsecond)
}

// CatchUp returns how long wall clocks take to make up for being so far behind.
func CatchUp(behind time.Duration) time.Duration {
	return min(behind, time.Duration(bucket.Never)/slowerBy) * slowerBy
}

// Logged notes a time that the log has reached. The reading is from after that was seen.
func (a *Agreement) Logged(at bucket.Instant, now Reading) {
	a.carried.Store(max(a.carried.Load(), int64(at.Add(-slowed(now.Mono)))))
}

// floor returns the earliest that the region's time can be.
func (a *Agreement) floor(mono time.Duration) bucket.Instant {
	return bucket.Instant(a.carried.Load()).Add(slowed(mono))
}

// Forward returns the clocks of source, with a Wall that is never behind the region's time.
func (a *Agreement) Forward(source Source) Source {
	return func() Reading {
		now := source()
		if floor := a.floor(now.Mono); floor > now.Wall {
			now.Wall, now.Ahead = floor, floor.Sub(now.Wall)
		}
		return now
	}
}

// Lead returns how far the region's time is ahead of the voters' clocks, or zero if that is
// no more than clocks may differ anyway.
func (a *Agreement) Lead(now Reading) time.Duration {
	if lead := a.floor(now.Mono).Sub(a.wall(now)); lead > MaxSkew {
		return lead
	}
	return 0
}

// Postpone moves an expiry by some time, unless it stands for "never".
func Postpone(expires bucket.Instant, by time.Duration) bucket.Instant {
	if expires == 0 || expires == bucket.Never {
		return expires
	}
	return expires.Add(by)
}
