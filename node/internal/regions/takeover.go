package regions

import (
	"fmt"
	"slices"
	"time"

	"github.com/varco-limiter/varco/bucket"
	"github.com/varco-limiter/varco/consensus/state"
	"github.com/varco-limiter/varco/node/internal/fail"
)

// Takeover is a limit that moved without its last holder.
type Takeover struct {
	Limit, From, To string
	// Copied is the time up to which the new home has the records, or zero if it has none.
	// What was used since is forgotten.
	Copied time.Time
}

// Takeovers returns the moves that a policy's limits would make out of regions that are not heard
// from. Such a move forgets what was not copied, so unless it is forced, the first is an error.
// A move that the policy in force already waits for counts only if forced.
func Takeovers(v *state.View, now bucket.Instant, limits []*bucket.Limit, forced bool) (all []Takeover, _ error) {
	lost := func(region bucket.Region) bool { return region != "" && ContactWith(v, region, now).lost() }
	for _, l := range limits {
		custody := v.Homed[l.ID]
		if custody == nil || l.Home == "" || !forced && l.Home == v.Policies.Known(l.ID).Home {
			continue
		}
		gone := custody.From
		if lost(custody.Holder) {
			gone = custody.Holder
		}
		if !lost(gone) || gone == l.Home {
			continue
		}
		if lost(l.Home) {
			return nil, fail.Unchanged(fail.Unavailable("limit %s cannot move from %s to %s, because neither is heard from", l.Name, gone, l.Home))
		}
		t := Takeover{Limit: l.Name, From: string(gone), To: string(l.Home)}
		if copied := copiedUntil(v, custody.Source(), l.Home, now); copied != 0 {
			t.Copied = copied.Time()
		}
		if !forced {
			return nil, fail.Unchanged(fail.Unavailable("limit %s cannot be handed over to %s, because %s is not heard from; if it is gone for good, policy apply --force starts from %s",
				l.Name, l.Home, gone, t.copies(now.Time())))
		}
		all = append(all, t)
	}
	return all, nil
}

// copiedUntil returns the time up to which one region has another's records, or zero.
func copiedUntil(v *state.View, from, to bucket.Region, now bucket.Instant) bucket.Instant {
	switch {
	case to != v.Region:
		return v.Abroad[to].Follows[from]
	case from != v.Region:
		return v.Abroad[from].Current
	}
	return now
}

func (t Takeover) copies(now time.Time) string {
	if t.Copied.IsZero() {
		return "nothing, as there are no copies of its records"
	}
	return fmt.Sprintf("copies that are %s old", now.Sub(t.Copied).Round(time.Second))
}

// Gone returns the regions that some takeovers give up for lost.
func Gone(takeovers []Takeover) (gone []bucket.Region) {
	for _, t := range takeovers {
		if from := bucket.Region(t.From); !slices.Contains(gone, from) {
			gone = append(gone, from)
		}
	}
	return gone
}
