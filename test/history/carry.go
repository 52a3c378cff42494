package history

import (
	"slices"
	"time"
)

// calendarsKept is how many counts a bucket keeps. Past that it errs toward denial.
const calendarsKept = 4

// carry is a time in which a bucket may have started a count in a calendar from what another
// counted, as if that had been used just then.
type carry struct {
	span
	to calendar
	// oldest is when the oldest of those units was really used.
	oldest time.Duration
}

// carries follows old use from one calendar to the next.
type carries struct {
	*timeline
	algorithm Algorithm
	all       []carry
	// overflow is when the bucket may first have met more calendars than it keeps.
	overflow time.Duration
}

func (t *timeline) carriesOf(l *Limit, course rules) *carries {
	c := &carries{timeline: t, algorithm: l.Algorithm, overflow: Forever}
	var met []calendar
	for i, s := range course {
		for _, next := range s.calendars {
			if !slices.Contains(met, next) {
				met = append(met, next)
			}
		}
		if len(met) > calendarsKept {
			c.overflow = min(c.overflow, s.from)
		}
		// A log's entries keep their times, until a count is dropped.
		stays := len(s.calendars) == 1 && (i == 0 || slices.Equal(s.calendars, course[i-1].calendars))
		if stays || l.Algorithm == SlidingLog && len(met) <= calendarsKept {
			continue
		}
		when := course.spanOf(i)
		when.from = max(when.from, min(t.begin, 0)) // the first stretch has no start
		if len(s.calendars) == 1 {
			when.until = when.from
		}
		oldest := when.from
		for _, from := range met {
			reach, _ := c.reach(from, when)
			oldest = min(oldest, reach)
		}
		for _, to := range s.calendars {
			c.all = append(c.all, carry{when, to, oldest})
		}
	}
	return c
}

// reach returns when the oldest unit that may count in a calendar during s was really used,
// and whether any was carried into it.
func (c *carries) reach(in calendar, s span) (oldest time.Duration, carried bool) {
	horizon := in.horizon(c.algorithm, c.Start, s.from-c.Skew) - c.Skew
	oldest = horizon
	for _, e := range c.all {
		if e.to == in && e.overlaps(span{horizon, s.until}) {
			oldest, carried = min(oldest, e.oldest), true
		}
	}
	return oldest, carried
}
