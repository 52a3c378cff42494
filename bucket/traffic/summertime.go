package traffic

import "time"

// A course is how one file's local times have run so far. It tells the two passes of the
// hour that a clock repeats at the end of summer time.
type course struct {
	last time.Time
	// forwards is how many more steps went forwards than backwards.
	forwards int
}

// place returns the instant that a local time means. Of two, it is the one that the file
// comes to first, unless the file is already further past that than disorder explains.
func (c *course) place(local time.Time) time.Time {
	near, far := readings(local)
	passed := func(t time.Time) bool { return c.last.Sub(t) > disorder }
	if c.forwards < 0 { // an export with the newest first
		near, far = far, near
		passed = func(t time.Time) bool { return t.Sub(c.last) > disorder }
	}
	stamp := near
	// Where both are passed, another log was joined on, and starts afresh.
	if passed(near) && !passed(far) {
		stamp = far
	}
	if !c.last.IsZero() {
		c.forwards += stamp.Compare(c.last)
	}
	c.last = stamp
	return stamp
}

// readings returns the first and the last instant at which the clocks of t's zone show
// what they do at t.
func readings(t time.Time) (first, last time.Time) {
	_, offset := t.Zone()
	// No zone has changed twice within a day.
	reading := func(nearby time.Duration) time.Time {
		_, then := t.Add(nearby).Zone()
		other := t.Add(time.Duration(offset-then) * time.Second)
		_, actual := other.Zone()
		if actual != then {
			return t
		}
		return other
	}
	return reading(-24 * time.Hour), reading(24 * time.Hour)
}
