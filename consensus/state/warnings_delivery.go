package state

import (
	"cmp"
	"maps"
	"slices"
	"time"

	"github.com/varco-limiter/varco/bucket"
	"github.com/varco-limiter/varco/bucket/warning"
)

// The pause after a failure starts at the first of these, and doubles up to the second.
const (
	firstRetry = time.Second
	lastRetry  = 5 * time.Minute
)

// Attempts is how the delivery of one warning, or a whole channel's, has gone.
type Attempts struct {
	Delivered bool `json:"delivered,omitempty"`
	// Failures counts those in a row, and FailedAt is when the last was.
	Failures int            `json:"failures,omitempty"`
	FailedAt bucket.Instant `json:"failed_at,omitempty"`
}

func (a Attempts) failed(now bucket.Instant) Attempts {
	return Attempts{Failures: a.Failures + 1, FailedAt: now}
}

func (a Attempts) pausing(now bucket.Instant) bool {
	const doublings = 16 // enough to pass lastRetry, and too few to overflow
	return a.Failures > 0 && now.Sub(a.FailedAt) < min(firstRetry<<min(a.Failures-1, doublings), lastRetry)
}

// ChannelState is how a channel stands.
type ChannelState struct {
	// Rounds has the rounds in which nothing was delivered.
	Rounds Attempts `json:"rounds,omitzero"`
	// Turn rises with each of those, and passes the work to the next courier. The fault may be
	// one node's, such as its firewall or its secret.
	Turn uint64 `json:"turn,omitempty"`
	// Cause is that of the last failure.
	Cause string `json:"cause,omitempty"`
	// Delivered and Failed count attempts.
	Delivered uint64 `json:"delivered,omitempty"`
	Failed    uint64 `json:"failed,omitempty"`
}

// Enlist says which channels a member can deliver to, which makes it their courier. One from an
// earlier process is refused.
type Enlist struct {
	Process
	Channels []warning.Channel `json:"channels,omitempty"`
}

// Delivery is the outcome of one round of a courier's. If its courier is lost first, the round is sent again.
// Repeated or late, it delivers nothing twice, and at worst lengthens a pause.
type Delivery struct {
	Channel   warning.Channel `json:"channel"`
	Delivered []warning.ID    `json:"delivered,omitempty"`
	Failed    []warning.ID    `json:"failed,omitempty"`
	Cause     string          `json:"cause,omitempty"`
}

func (v *View) enlist(e *Enlist) Refusal {
	if v.Running(e.Process) == nil {
		return Stale
	}
	v.Couriers = editable(v.Couriers)
	v.Couriers[e.ID] = e.Channels
	if len(e.Channels) == 0 {
		delete(v.Couriers, e.ID)
	}
	v.dropDelivered()
	return ""
}

func (v *View) dropFormerCouriers() {
	for id := range v.Couriers {
		if v.Member(id) == nil {
			v.Couriers = editable(v.Couriers)
			delete(v.Couriers, id)
			v.dropDelivered()
		}
	}
}

// WarningChannels returns, in order, the channels that some member delivers to, even one that is down.
func (v *View) WarningChannels() []warning.Channel {
	all := slices.Concat(slices.Collect(maps.Values(v.Couriers))...)
	slices.Sort(all)
	return slices.Compact(all)
}

// Courier returns the one member whose turn it is to deliver to a channel, or nil if none is live.
func (v *View) Courier(channel warning.Channel) *Member {
	var able []*Member
	for i := range v.Members {
		if m := &v.Members[i]; m.Live && slices.Contains(v.Couriers[m.ID], channel) {
			able = append(able, m)
		}
	}
	if able == nil {
		return nil
	}
	return able[v.Channels[channel].Turn%uint64(len(able))]
}

// DueWarnings returns at most so many warnings to send to a channel now, the least tried first.
//
// While the channel is failing, retries wait for its pause as well as their own. So a receiver that
// is down gets one round in each pause, however long the queue. A first attempt never waits, so
// a warning that the receiver keeps refusing holds up no other.
func (v *View) DueWarnings(channel warning.Channel, now bucket.Instant, most int) []*Waiting {
	var fresh, again []*Waiting
	retrying := !v.Channels[channel].Rounds.pausing(now)
	for _, w := range v.Warnings.Queue {
		switch tried := w.Tried[channel]; {
		case len(fresh) == most:
			return fresh
		case tried.Delivered:
		case tried.Failures == 0:
			fresh = append(fresh, w)
		case retrying && !tried.pausing(now):
			again = append(again, w)
		}
	}
	slices.SortStableFunc(again, func(a, b *Waiting) int { return cmp.Compare(a.Tried[channel].Failures, b.Tried[channel].Failures) })
	return append(fresh, again[:min(len(again), most-len(fresh))]...)
}

func (v *View) noteDelivery(d *Delivery) Refusal {
	delivered := make(map[warning.ID]bool, len(d.Delivered)+len(d.Failed))
	for _, id := range d.Failed {
		delivered[id] = false
	}
	for _, id := range d.Delivered {
		delivered[id] = true
	}
	v.Warnings.Queue = slices.Clone(v.Warnings.Queue)
	for i, w := range v.Warnings.Queue {
		ok, sent := delivered[w.Event.ID]
		if !sent || w.Tried[d.Channel].Delivered {
			continue
		}
		tried := editable(w.Tried)
		tried[d.Channel] = Attempts{Delivered: true}
		if !ok {
			tried[d.Channel] = w.Tried[d.Channel].failed(v.At)
		}
		v.Warnings.Queue[i] = &Waiting{Event: w.Event, Tried: tried}
	}
	v.dropDelivered()
	v.Channels = editable(v.Channels)
	v.Channels[d.Channel] = v.Channels[d.Channel].after(d, v.At)
	return ""
}

func (c ChannelState) after(d *Delivery, now bucket.Instant) ChannelState {
	c.Delivered += uint64(len(d.Delivered))
	c.Failed += uint64(len(d.Failed))
	c.Cause = cmp.Or(d.Cause, c.Cause)
	if len(d.Delivered) > 0 {
		c.Rounds = Attempts{}
	} else {
		c.Rounds = c.Rounds.failed(now)
		c.Turn++
	}
	return c
}

// dropDelivered removes what every channel has delivered. Without any channel, warnings wait for one.
func (v *View) dropDelivered() {
	channels := v.WarningChannels()
	if len(channels) == 0 {
		return
	}
	v.Warnings.remove(func(w *Waiting) bool {
		return !slices.ContainsFunc(channels, func(c warning.Channel) bool { return !w.Tried[c].Delivered })
	})
}
