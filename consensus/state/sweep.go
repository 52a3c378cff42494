package state

import (
	"math"
	"slices"

	"github.com/varco-limiter/varco/bucket"
)

// sweepStep is how many records a sweep looks at before it lets go of the lock:
// some tens of microseconds.
const sweepStep = 512

// Sweep drops the records that had refilled by the given time, and the losses that
// can no longer count. Nobody may ever decide at an earlier time. One sweep of a
// shard runs at once.
func (m *Machine) Sweep(p bucket.Partition, by bucket.Instant) {
	s := sweep{Shard: &m.shards[p], machine: m, by: by}
	s.step(s.begin)
	for s.next > 0 && !s.overtaken {
		s.step(s.dropRecords)
	}
	s.step(s.dropLosses)
	s.step(func(*View) { s.records.Trim() })
}

type sweep struct {
	*Shard
	machine *Machine
	by      bucket.Instant

	// policies is the one that the sweep began under, and began the shard's rewrites then.
	// A new policy, a rewrite or a restored snapshot overtakes it.
	policies  *Policies
	began     uint64
	overtaken bool
	next      bucket.Slot
	// spent has the limits whose losses no longer count against a bucket without
	// a record, and the epoch below which no record needs them either.
	spent map[bucket.LimitID]Epoch

	rule   bucket.Rule
	bucket bucket.Bucket
}

func (s *sweep) step(f func(*View)) {
	s.mu.Lock()
	defer s.mu.Unlock()
	// A restore changes the shards first, and holds this flag until the view fits.
	restoring, v := s.machine.restoring.Load(), s.machine.View()
	// A shard from a snapshot may be ahead of the view, and have limits that it lacks.
	ahead := s.index > s.machine.Applied()
	changed := s.policies != nil && (s.policies != v.Policies || s.began != s.rewrites)
	s.overtaken = s.overtaken || restoring || ahead || changed
	if !s.overtaken {
		s.counting(func() { f(v) })
	}
}

func (s *sweep) begin(v *View) {
	s.policies, s.began, s.next = v.Policies, s.rewrites, bucket.Slot(s.records.Len())
	if len(s.losses) > 0 {
		s.spent = map[bucket.LimitID]Epoch{}
	}
	for id, losses := range s.losses {
		if l := v.Policies.Known(id); l == nil || l.Outlived(each(losses), s.by) {
			s.spent[id] = losses[len(losses)-1].epoch + 1
		}
	}
	for id := range s.awaited {
		if v.Policies.Known(id) == nil {
			s.dropReports(map[bucket.LimitID]ReportID{id: math.MaxUint64})
		}
	}
}

func (s *sweep) dropRecords(v *View) {
	for end := max(s.next-sweepStep, 0); s.next > end; {
		s.next--
		key, written := s.records.Key(s.next), *s.records.Note(s.next)
		if l := v.Policies.Known(key.Limit); l == nil || s.refilled(v, l, v.Override(key, s.by), written) {
			s.records.Delete(s.next)
		} else if needed, ok := s.spent[key.Limit]; ok {
			s.spent[key.Limit] = min(needed, written)
		}
	}
}

func (s *sweep) refilled(v *View, l *bucket.Limit, o *bucket.Override, written Epoch) bool {
	s.records.Load(s.next, &s.bucket)
	if v.mayBeBase(&s.bucket) {
		return false
	}
	l.Resting(&s.bucket, o, &s.rule)
	if !s.fullBy(&s.bucket, written) {
		return false
	}
	// Without its record a bucket is charged for every loss, so one that was reset would be
	// charged again. Losses that count only under other rules than its own keep no record.
	_, spent := s.spent[l.ID]
	return spent || len(s.losses[l.ID]) == 0 || s.fullBy(new(bucket.Bucket), 0)
}

// fullBy reports whether a bucket that was written in an epoch has refilled, losses and all.
func (s *sweep) fullBy(b *bucket.Bucket, written Epoch) bool {
	s.chargeLosses(b, &s.rule, written)
	b.Advance(&s.rule, s.by)
	return b.At <= s.by && b.Full(&s.rule)
}

func (s *sweep) dropLosses(*View) {
	for id, needed := range s.spent {
		s.losses[id] = slices.DeleteFunc(s.losses[id], func(l loss) bool { return l.epoch < needed })
		if len(s.losses[id]) == 0 {
			delete(s.losses, id)
		}
	}
}
