package load

import (
	"cmp"
	"fmt"
)

// Answer is a server's verdict on one check.
type Answer struct {
	Allowed, Degraded bool
	Remaining         int64
}

// Tally counts checks. Each is allowed, denied or failed.
type Tally struct {
	Allowed, Denied, Failed int64
	Degraded                int64
	MostRemaining           int64
	Err                     error // the first
}

// Count adds an answer.
func (t *Tally) Count(a Answer) {
	if a.Allowed {
		t.Allowed++
	} else {
		t.Denied++
	}
	if a.Degraded {
		t.Degraded++
	}
	t.MostRemaining = max(t.MostRemaining, a.Remaining)
}

// Fail adds checks that got no verdict.
func (t *Tally) Fail(checks int64, err error) {
	t.Failed += checks
	t.Err = cmp.Or(t.Err, err)
}

// Add adds another tally.
func (t *Tally) Add(other Tally) {
	t.Allowed += other.Allowed
	t.Denied += other.Denied
	t.Degraded += other.Degraded
	t.MostRemaining = max(t.MostRemaining, other.MostRemaining)
	t.Fail(other.Failed, other.Err)
}

// Checks returns how many were counted.
func (t *Tally) Checks() int64 { return t.Allowed + t.Denied + t.Failed }

// AllAllowed returns an error unless every check was allowed by its bucket's owner,
// and left less than full.
func (t *Tally) AllAllowed(full int64) error {
	switch {
	case t.Err != nil:
		return fmt.Errorf("%d of %d checks failed: %w", t.Failed, t.Checks(), t.Err)
	case t.Denied > 0 || t.Degraded > 0 || t.Allowed == 0:
		return fmt.Errorf("of %d checks, %d were denied and %d degraded", t.Checks(), t.Denied, t.Degraded)
	case t.MostRemaining >= full:
		return fmt.Errorf("a check was not counted: it left %d, and should have left under %d", t.MostRemaining, full)
	}
	return nil
}
