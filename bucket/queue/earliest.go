package queue

import (
	"time"

	"github.com/varco-limiter/varco/bucket"
)

// hopeless reports whether a judged cell cannot pass within some time, once so many units have been
// spent ahead of it.
func hopeless(c *bucket.Cell, ahead bucket.Units, within time.Duration) bool {
	if reason := c.Verdict.Reason; reason != bucket.Fits && reason != bucket.Exhausted {
		return true
	}
	wait, ever := earliest(c, ahead)
	return !ever || wait > within
}

// earliest returns a time before which a judged cell cannot pass, once so many units have been spent
// ahead of it. It assumes that every hold is given back at once, and that nobody else takes anything.
func earliest(c *bucket.Cell, ahead bucket.Units) (wait time.Duration, ever bool) {
	r := c.Rule
	if r.Bucketless() || r.Limit.Algorithm == bucket.Concurrency {
		return 0, true
	}
	best := bucket.Cell{Draw: c.Draw, Bucket: c.Bucket}
	best.Bucket.Holds = nil
	if r.Limit.Algorithm.Refills() {
		best.Bucket = best.Bucket.Clone()
		best.Bucket.Charge(r, ahead)
	}
	best.Judge()
	wait, ever = best.Verdict.Retry, best.Verdict.Reason != bucket.TooLarge
	if ahead > 0 && !r.Limit.Algorithm.Refills() {
		wait = max(wait, afterWindows(&best, ahead))
	}
	return wait, ever
}

// afterWindows is earliest for an algorithm that has no debt to put the units ahead in. Whatever does
// not fit now must wait for more room, and from then on each period gives one capacity at most.
func afterWindows(c *bucket.Cell, ahead bucket.Units) time.Duration {
	r, room := c.Rule, c.Verdict.Before.Remaining
	short := ahead + c.Need - room
	if short <= 0 || r.Capacity == 0 || len(r.Limit.Schedule) > 0 {
		return 0
	}
	periods := (short - 1) / r.Capacity
	if r.Limit.Algorithm == bucket.SlidingWindow {
		periods = max(periods-1, 0) // Its first room may come just before the edge of a window.
	}
	// No wait outlasts a few periods of a day, so this keeps the product in range.
	periods = min(periods, bucket.Units(bucket.Day/r.Rate.Period)+1)
	return c.Verdict.Before.Next + time.Duration(periods)*r.Rate.Period
}

// Obstacle returns the index of the limit that a denied check should wait for. That is the cause of the
// denial, unless a rate that denied it too gives nothing back in the time that is left: its queue can say so
// at once, where one for slots would keep the check waiting in vain.
func Obstacle(d *bucket.Decision, left time.Duration) int {
	for i := range d.Limits {
		o := &d.Limits[i]
		if l := o.Rule.Limit; !o.Allowed && !l.Shadow && l.Algorithm != bucket.Concurrency && o.Remaining < o.Amount && o.Next > left {
			return i
		}
	}
	return d.Cause
}
