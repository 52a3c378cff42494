package node

import (
	"fmt"
	"slices"
	"time"

	"github.com/varco-limiter/varco/bucket"
	"github.com/varco-limiter/varco/node/internal/clock"
)

// lead is how far the region's time is ahead of its clocks, after they have stepped back.
// Operators give and read times by the clocks, so an expiry moves by it on its way in and out.
func (n *Node) lead() time.Duration { return n.agreement.Lead(n.now()) }

// moved returns an expiry that is so much later, unless it is none.
func moved(expires bucket.Instant, by time.Duration) bucket.Instant {
	if expires == 0 || expires == bucket.Never {
		return expires
	}
	return expires.Add(by)
}

// steppedBack has a problem for as long as the region's time is ahead of its clocks.
func (n *Node) steppedBack(now clock.Reading) []problem {
	lead := n.agreement.Lead(now)
	if lead == 0 {
		return nil
	}
	return []problem{{"clocks stepped back", fmt.Sprintf(
		"the region's clocks have stepped back, and are %s behind its time: limits go on from where they were, so windows and schedules turn that much early; "+
			"set the clocks right if they are wrong, or else its time runs 1%% slow until they catch up, in %s",
		lead.Round(100*time.Millisecond), clock.CatchUp(lead).Round(time.Second))}}
}

// showExpiries moves the times in info, without changing what it shares with the replica.
func (info *BucketInfo) showExpiries(by time.Duration) {
	info.Credits = slices.Clone(info.Credits)
	for i := range info.Credits {
		info.Credits[i].Expires = moved(info.Credits[i].Expires, by)
	}
	if info.Override != nil {
		info.Override = new(*info.Override)
		info.Override.Expires = moved(info.Override.Expires, by)
	}
}
