package notify

import (
	"context"
	"slices"
	"time"

	"github.com/varco-limiter/varco/bucket"
	"github.com/varco-limiter/varco/bucket/usage"
	"github.com/varco-limiter/varco/bucket/warning"
	"github.com/varco-limiter/varco/consensus/state"
)

// fireAtOnce bounds the warnings in one entry of the log.
const fireAtOnce = 128

// A watch is a leader's memory of how far it has looked. It only saves work: a new one looks at
// everything, and finds the same.
type watch struct {
	// revision is the policy that it looks under. A restore makes a new one too.
	revision state.RevisionNumber
	// seen has, for each partition, the entry up to which everything that is due has fired.
	seen [bucket.Partitions]state.Index
	// shared has the limits that abroad is about.
	shared []bucket.LimitID
	abroad abroad
	// askAt is when to ask the other regions next, on the monotonic clock.
	askAt time.Duration
}

// look fires what has become due since the last look.
func (s *Service) look(ctx context.Context, w *watch) {
	var due []warning.Event
	seen := w.seen
	for p := range bucket.Partition(bucket.Partitions) {
		shard, v := s.Replica.Machine.Shard(p), s.Replica.View()
		if v.Policies.Number != w.revision || v.Warnings.Room() == 0 {
			break
		}
		changed := shard.UsageChanged()
		if changed <= seen[p] {
			continue
		}
		for _, standing := range shard.UsageSince(seen[p]) {
			due = appendDue(due, v, w.abroad.addTo(standing), s.Replica.Time())
		}
		seen[p] = changed
		if len(due) >= fireAtOnce {
			if !s.fire(ctx, due) {
				return
			}
			due, w.seen = nil, seen
		}
	}
	if s.fire(ctx, due) {
		w.seen = seen
	}
}

// fire reports whether all of some warnings have fired. The rest are found again by the next look.
func (s *Service) fire(ctx context.Context, due []warning.Event) bool {
	for len(due) > 0 {
		n := min(len(due), fireAtOnce, s.Replica.View().Warnings.Room())
		if n == 0 || !s.propose(ctx, &state.Warn{Fire: due[:n]}) {
			return false
		}
		due = due[n:]
	}
	return true
}

// appendDue adds the warnings that a subject has earned and not had, in the order that it earned them.
func appendDue(due []warning.Event, v *state.View, standing usage.Standing, now bucket.Instant) []warning.Event {
	l := v.Policies.InForce(standing.Key.Limit)
	if l == nil {
		return due
	}
	counter := v.Region
	if l.Home != "" {
		counter = ""
	}
	for _, w := range slices.Backward(standing.Windows[:]) {
		if w.End <= v.Notifying[l.ID].Since || state.WarningLapses(w.Start, w.End) <= now {
			continue
		}
		use := warning.Use{Used: w.Used, Capacity: w.Capacity, Refused: w.Refused}
		for _, percent := range l.Notify {
			if !use.Reaches(percent) {
				break
			}
			if id := warning.NewID(counter, standing.Key, w.Start, w.End, percent); !v.Warnings.Marks.Has(id) {
				e := describe(l, &standing, &w)
				e.ID, e.Region, e.Percent = id, v.Region, percent
				due = append(due, e)
			}
		}
	}
	return due
}

func describe(l *bucket.Limit, standing *usage.Standing, w *usage.Window) warning.Event {
	e := warning.Event{
		Limit: l.Name, Variant: l.Rule(w.Variant).Variant, Subject: standing.Key.Subject.String(), Attributes: map[string]string{},
		Used: w.Used, Capacity: w.Capacity, Currency: string(l.Currency), WindowStart: w.Start.Time().UTC(), WindowEnd: w.End.Time().UTC(),
	}
	for _, a := range standing.Values.Attributes() {
		e.Attributes[a.Name] = a.Value
	}
	return e
}
