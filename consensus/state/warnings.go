package state

import (
	"fmt"
	"slices"
	"time"

	"github.com/varco-limiter/varco/bucket"
	"github.com/varco-limiter/varco/bucket/warning"
)

// warningsFeature is the warnings that have fired, and the queue of those that are yet to be
// delivered. A warning is marked as fired by the very entry that queues it, so it is queued once,
// and it leaves the queue only by an entry that follows its delivery.
var warningsFeature = feature{
	saved: []string{"Warnings"},
	local: []string{"Notifying", "Couriers", "Channels"},
	apply: func(_ *Machine, v *View, c *Command) (Refusal, error) {
		switch {
		case c.Warn == nil:
			return "", errNotMine
		case c.Warn.Courier != nil:
			return v.enlist(c.Warn.Courier), nil
		case c.Warn.Delivery != nil:
			return v.noteDelivery(c.Warn.Delivery), nil
		}
		return v.Warnings.fire(c.Warn.Fire, v.At), nil
	},
	needs: func(c *Command) (Level, error) {
		if c.Warn == nil {
			return Level1, nil
		}
		return Level2, nil
	},
	afterCommand: func(_ *Machine, v, before *View) {
		if v.Policies != before.Policies {
			v.followThresholds()
		}
		v.dropFormerCouriers()
		if hour := bucket.Instant(time.Hour); v.At/hour != before.At/hour {
			v.Warnings.expire(v.At)
		}
	},
	load: func(head *snapshotHead) error {
		if slices.Contains(head.View.Warnings.Queue, nil) {
			return fmt.Errorf("%w: a warning is empty", ErrDamaged)
		}
		return nil
	},
	afterRestore: func(v, before *View) { v.Warnings = before.Warnings.with(v.Warnings) },
}

const (
	// MaxWaitingWarnings bounds the queue. Past it, or past MaxWarningMarks, a warning is not
	// lost: it does not fire until there is room.
	MaxWaitingWarnings = 25_000
	// MaxWarningMarks bounds the warnings that are remembered as fired, at 16 bytes each.
	MaxWarningMarks = 1_000_000
	// warningPatience is how long a warning waits in the queue. It outlasts a receiver that is down for a weekend.
	warningPatience = 3 * bucket.Day
	// leastGrace is how long after even the shortest window its warnings may fire, as after an outage.
	leastGrace = 10 * time.Minute
)

// Warn is one of three changes to the warnings.
type Warn struct {
	// Fire queues those of its events that have not fired before. So it is safe to repeat.
	Fire     []warning.Event `json:"fire,omitempty"`
	Courier  *Enlist         `json:"courier,omitempty"`
	Delivery *Delivery       `json:"delivery,omitempty"`
}

// Warnings is the region's warnings. Like the rest of a View, nothing in it is changed in place.
type Warnings struct {
	// Queue is in the order of firing.
	Queue []*Waiting `json:"queue,omitempty"`
	Marks *Marks     `json:"marks,omitempty"`
	// Fired counts the warnings that were queued, and Expired those that outwaited warningPatience.
	Fired   uint64 `json:"fired,omitempty"`
	Expired uint64 `json:"expired,omitempty"`
}

// Waiting is a warning that some channel has yet to deliver.
type Waiting struct {
	Event warning.Event                `json:"event"`
	Tried map[warning.Channel]Attempts `json:"tried,omitempty"`
}

// Room returns how many more warnings can fire now.
func (w *Warnings) Room() int {
	return max(min(MaxWaitingWarnings-len(w.Queue), MaxWarningMarks-w.Marks.Len()), 0)
}

// WarningLapses returns when it is too late for a warning about a window. Its mark lasts until then, so
// a short window gets little grace, or the marks of thousands of them would pile up.
func WarningLapses(start, end bucket.Instant) bucket.Instant {
	return end.Add(min(max(end.Sub(start), leastGrace), warningPatience))
}

// Thresholds are a limit's, and since when it has had just those. A window that ended earlier makes
// no warning, so that a new threshold does not write to customers about last month.
type Thresholds struct {
	Percents []bucket.Percent `json:"percents"`
	Since    bucket.Instant   `json:"since"`
}

func (v *View) followThresholds() {
	before := v.Notifying
	v.Notifying = nil
	if v.Policies.Current == nil {
		return
	}
	for _, l := range v.Policies.Current.Limits {
		if len(l.Notify) == 0 {
			continue
		}
		if v.Notifying == nil {
			v.Notifying = map[bucket.LimitID]Thresholds{}
		}
		v.Notifying[l.ID] = before[l.ID]
		if !slices.Equal(before[l.ID].Percents, l.Notify) {
			v.Notifying[l.ID] = Thresholds{Percents: l.Notify, Since: v.At}
		}
	}
}

func (w *Warnings) fire(events []warning.Event, now bucket.Instant) Refusal {
	var fresh []mark
	room, queue := w.Room(), slices.Clip(w.Queue)
	for _, e := range events {
		m := markOf(e.ID, WarningLapses(bucket.At(e.WindowStart), bucket.At(e.WindowEnd)))
		if m.until <= now || w.Marks.Has(e.ID) || slices.Contains(fresh, m) {
			continue
		}
		e.Time = now.Time().UTC().Truncate(time.Millisecond)
		fresh, queue = append(fresh, m), append(queue, &Waiting{Event: e})
	}
	switch {
	case len(fresh) == 0:
		return Unchanged
	case len(fresh) > room:
		return Full
	}
	w.Queue, w.Marks = queue, w.Marks.with(fresh)
	w.Fired += uint64(len(fresh))
	return ""
}

func (w *Warnings) expire(now bucket.Instant) {
	w.Marks = w.Marks.lasting(now)
	expired := w.remove(func(waiting *Waiting) bool { return now.Sub(bucket.At(waiting.Event.Time)) >= warningPatience })
	w.Expired += uint64(expired)
}

func (w *Warnings) remove(leaves func(*Waiting) bool) (removed int) {
	var kept []*Waiting
	for _, waiting := range w.Queue {
		if !leaves(waiting) {
			kept = append(kept, waiting)
		}
	}
	removed, w.Queue = len(w.Queue)-len(kept), kept
	return removed
}

// with returns a region's warnings once it has restored a backup. A restore takes use back, but
// cannot take back a warning: what has fired on either side stays fired. So the queue may for a
// while have up to twice its bound.
func (w Warnings) with(backup Warnings) Warnings {
	w.Queue = slices.Clip(w.Queue)
	for _, waiting := range backup.Queue {
		if !w.Marks.Has(waiting.Event.ID) {
			w.Queue = append(w.Queue, waiting)
		}
	}
	w.Marks = w.Marks.merged(backup.Marks)
	w.Fired, w.Expired = max(w.Fired, backup.Fired), max(w.Expired, backup.Expired)
	return w
}
