package clock

import (
	"slices"
	"sync/atomic"
	"time"

	"github.com/varco-limiter/varco/consensus/state"

	"github.com/varco-limiter/varco/bucket"
)

// Agreement follows the time that the voters agree on. It keeps that as an origin
// on the local monotonic clock, so a step of the local wall clock shows at once.
// One goroutine updates it; any may read it.
type Agreement struct {
	origin atomic.Int64
	// confirmed says that a majority has been heard at some time.
	confirmed atomic.Bool
	// carried is the log's latest time, as an origin on the slowed monotonic clock.
	carried atomic.Int64
}

// Survey is the voters' wall clocks, each as an origin on the local monotonic one.
type Survey struct {
	// Origins has the voters heard from lately, and this member if it votes.
	Origins []bucket.Instant
	Voters  int
	// Leader is the leader's origin, or zero.
	Leader bucket.Instant
}

// NewAgreement trusts the local clock until it hears of others.
func NewAgreement(now Reading) *Agreement {
	a := &Agreement{}
	a.origin.Store(int64(now.Origin()))
	return a
}

// Update takes the median. Between two middle clocks it keeps to the one nearer
// the time so far, or at first the leader's. Without a majority the time runs on.
func (a *Agreement) Update(s Survey) {
	origin := bucket.Instant(a.origin.Load())
	if !a.confirmed.Load() && s.Leader != 0 {
		origin = s.Leader
	}
	if n := len(s.Origins); 2*n > s.Voters {
		slices.Sort(s.Origins)
		low, high := s.Origins[(n-1)/2], s.Origins[n/2]
		if origin.Sub(low).Abs() <= origin.Sub(high).Abs() {
			origin = low
		} else {
			origin = high
		}
	}
	a.origin.Store(int64(origin))
	if 2*len(s.Origins) > s.Voters {
		a.confirmed.Store(true)
	}
}

// Confirmed reports whether a majority of the voters' clocks has ever been heard.
func (a *Agreement) Confirmed() bool { return a.confirmed.Load() }

// Settled reports whether a node that started at one reading may, as the leader, stamp entries with
// the region's time. It waits to hear the voters' clocks, though not for ever.
//
// If those are behind the log, it also waits out a term. Its time then runs on from the log's last
// entry, and an owner that crashed may have decided for a term after that. The loss must not be dated
// earlier, where it could fall into the window before.
func (a *Agreement) Settled(started, now Reading) bool {
	running := now.Mono - started.Mono
	return running > 2*state.Term || a.Confirmed() && (a.Lead(now) == 0 || running > state.EndAfter)
}

// Skew returns how far the local wall clock is ahead of the agreed time.
func (a *Agreement) Skew(now Reading) time.Duration {
	return now.Origin().Sub(bucket.Instant(a.origin.Load()))
}

// Off reports whether the local wall clock is too far out to decide with.
func (a *Agreement) Off(now Reading) bool { return a.Skew(now).Abs() > MaxSkew }

// Time returns the region's time, even if the local clock is off.
func (a *Agreement) Time(now Reading) bucket.Instant { return max(a.wall(now), a.floor(now.Mono)) }

// wall returns the local wall clock, or the voters' if that one is off.
func (a *Agreement) wall(now Reading) bucket.Instant {
	if a.Off(now) {
		return now.Own().Add(-a.Skew(now).Truncate(time.Microsecond))
	}
	return now.Own()
}
