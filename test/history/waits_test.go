package history

import (
	"slices"
	"testing"
	"time"
)

// waiter tells of a check that may wait 10 s, and is answered after some time.
func (h *story) waiter(at, waited time.Duration, answer Answer) *story {
	o := h.check(at, 1, answer).last()
	o.Wait, o.Waited, o.Return = 10*s, waited, at+waited
	return h
}

func (h *story) retryAfter(retry time.Duration) *story {
	h.last().RetryAfter = retry
	return h
}

func (h *story) queued(at time.Duration) *story {
	h.check(at, 1, Exhausted).last().Queued = true
	return h
}

func TestWaits(t *testing.T) {
	empty := func() *story { return tell(TokenBucket, 1, 5*s).check(0, 1, Allowed) }
	roomy := func() *story { return tell(TokenBucket, 5, 5*s) }
	for name, c := range map[string]struct {
		story  *story
		breaks Promise
	}{
		"one that is served":           {empty().waiter(s, 4*s, Allowed), ""},
		"one that is served too soon":  {empty().waiter(s, 2*s, Allowed), WithinLimit},
		"two that are served together": {empty().waiter(s, 10*s, Allowed).waiter(s, 10*s, Allowed), WithinLimit},
		"one that is hopeless":         {empty().waiter(s, 0, Exhausted).retryAfter(14 * s), ""},
		"one that gives up too soon":   {empty().waiter(s, 0, Exhausted).retryAfter(4 * s), WaitsItsTurn},
		"one that a lease serves":      {empty().row(Lease).event(Fault, "a", s, 20*s).waiter(s, 9*s, Allowed).leased("a"), WaitsItsTurn},
		"a denial behind a waiter":     {roomy().waiter(s, 4*s, Allowed).queued(2 * s), ""},
		"a denial behind nobody":       {roomy().waiter(s, 4*s, Allowed).queued(9 * s), NothingLost},
		"a waiter that holds its unit": {tell(TokenBucket, 1, 5*s).waiter(s, 9*s, Allowed).check(2*s, 1, Exhausted), NothingLost},
	} {
		violations, err := c.story.Verify()
		found := slices.ContainsFunc(violations, func(v Violation) bool { return v.Promise == c.breaks })
		if err != nil || c.breaks == "" && len(violations) > 0 || c.breaks != "" && !found {
			t.Errorf("%s: got %v, %v, want %q", name, violations, err, c.breaks)
		}
	}
}
