package usage

import (
	"time"

	"github.com/varco-limiter/varco/bucket"
)

// Grace is a longer keep that still holds for a while after a policy has shortened it.
type Grace struct {
	Keep  time.Duration  `json:"keep_ns"`
	Until bucket.Instant `json:"until"`
}

// graceFor returns the grace of a meter that follows ms. It goes by name, since a row adds up all
// the meters of one. A policy that shortens nothing does not prolong it.
func (ms Meters) graceFor(next *Meter, now bucket.Instant) (longest Grace) {
	for _, m := range ms.Named(next.Name) {
		for _, g := range []Grace{m.Grace, {Keep: m.Keep, Until: now.Add(bucket.KeepUsageGrace)}} {
			if g.Keep > next.Keep && g.Until > now {
				longest = Grace{Keep: max(longest.Keep, g.Keep), Until: max(longest.Until, g.Until)}
			}
		}
	}
	return longest
}

// keepAt returns for how long m keeps usage at some time.
func (m *Meter) keepAt(now bucket.Instant) time.Duration {
	if now < m.Grace.Until {
		return m.Grace.Keep
	}
	return m.Keep
}
