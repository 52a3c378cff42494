package notify

import (
	"time"

	"github.com/varco-limiter/varco/bucket"
	"github.com/varco-limiter/varco/bucket/warning"
	"github.com/varco-limiter/varco/consensus/state"
	"github.com/varco-limiter/varco/node/internal/problem"
)

// overdue is how long a warning waits before that is a problem. A receiver's restart is none.
const overdue = time.Minute

// Status is how a region's warnings stand. Every member has the same.
type Status struct {
	// Waiting is the length of the queue, and Most its bound.
	Waiting, Most int
	// Room is how many more can fire now.
	Room int
	// Oldest is how long the first in the queue has waited.
	Oldest time.Duration
	// Fired counts the warnings that were queued, and Expired those that were given up.
	Fired, Expired uint64
	Channels       []ChannelStatus
}

// ChannelStatus is how one channel stands.
type ChannelStatus struct {
	Name warning.Channel
	// Courier names the member whose turn it is, or is empty if none that has the channel is live.
	Courier string
	Waiting int
	Oldest  time.Duration
	// Delivered and Failed count attempts.
	Delivered, Failed uint64
	// Cause is that of the last failure, while a warning that has failed still waits.
	Cause string
}

// StatusOf returns how the warnings of a view stand.
func StatusOf(v *state.View, now bucket.Instant) Status {
	w := &v.Warnings
	s := Status{Waiting: len(w.Queue), Most: state.MaxWaitingWarnings, Room: w.Room(), Fired: w.Fired, Expired: w.Expired}
	if s.Waiting > 0 {
		s.Oldest = waited(w.Queue[0], now)
	}
	for _, name := range v.WarningChannels() {
		s.Channels = append(s.Channels, channelStatus(v, name, now))
	}
	return s
}

func waited(w *state.Waiting, now bucket.Instant) time.Duration {
	return max(now.Sub(bucket.At(w.Event.Time)), 0)
}

func channelStatus(v *state.View, name warning.Channel, now bucket.Instant) ChannelStatus {
	counted := v.Channels[name]
	c := ChannelStatus{Name: name, Delivered: counted.Delivered, Failed: counted.Failed}
	if courier := v.Courier(name); courier != nil {
		c.Courier = courier.Name
	}
	for _, w := range v.Warnings.Queue {
		tried := w.Tried[name]
		if tried.Delivered {
			continue
		}
		c.Waiting++
		c.Oldest = max(c.Oldest, waited(w, now))
		if tried.Failures > 0 {
			c.Cause = counted.Cause
		}
	}
	return c
}

// Problems has one for each thing that keeps warnings from their receivers.
func (s Status) Problems() (all problem.List) {
	if s.Oldest >= overdue && len(s.Channels) == 0 {
		all.Add("warnings unsent", "no node has --webhook-url or --kafka-events-topic, so the warnings of notify go nowhere: %d waiting, each for 3 days", s.Waiting)
	}
	for _, c := range s.Channels {
		if c.Oldest >= overdue {
			all.Add("warnings for "+string(c.Name), "warnings have waited up to %s for the %s channel, and are given up after 3 days: %d waiting; %s",
				c.Oldest.Round(time.Second), c.Name, c.Waiting, c.obstacle())
		}
	}
	switch {
	case s.Waiting >= s.Most:
		all.Add("warnings full", "the queue of warnings is full at %d, so new ones are held back until there is room", s.Most)
	case s.Room == 0:
		all.Add("warnings full", "%d warnings have fired in the current windows, which is the most, so new ones are held back until some of those end", state.MaxWarningMarks)
	}
	return all
}

func (c ChannelStatus) obstacle() string {
	switch {
	case c.Courier == "":
		return "every node that delivers to it is down"
	case c.Cause != "":
		return "the last failure was " + c.Cause
	}
	return "its receiver is slower than they come"
}
