package owner

import (
	"maps"

	"github.com/varco-limiter/varco/bucket"
	"github.com/varco-limiter/varco/bucket/adapt"
	"github.com/varco-limiter/varco/consensus/state"
	"github.com/varco-limiter/varco/node/internal/op"
	"github.com/varco-limiter/varco/node/internal/promise"
)

// observe adds an op that was judged to its subjects' conduct and its limits' demand.
func (o *Owner) observe(kind op.Kind, w *work) {
	// Scores outlast their buckets' use by days, and must not crowd out other buckets.
	room := !o.reached(o.MaxBuckets / 2)
	for i := range w.cells {
		c, at := &w.cells[i], &w.places[i]
		if c.Rule.Bucketless() {
			continue
		}
		l, before := c.Rule.Limit, c.Bucket.Conduct
		at.rescored = c.Observe(room)
		at.observed = c.Bucket.Conduct != before
		// A block is larger than its use, and is demand when it is settled.
		if l.Tuning != nil && kind != op.Block && adapt.Counts(c) {
			at.partition.meter(l.ID).Add(c)
		}
	}
}

func (p *partition) meter(id bucket.LimitID) *adapt.Meter {
	m := p.meters[id]
	if m == nil {
		m = new(adapt.Meter)
		if p.meters == nil {
			p.meters = map[bucket.LimitID]*adapt.Meter{}
		}
		p.meters[id] = m
	}
	return m
}

// Count returns the demand in a step that has ended, of the partitions that o served
// throughout it.
func (o *Owner) Count(id bucket.LimitID, step bucket.Instant) state.Count {
	count := state.Count{Limit: id, Step: step}
	for i := range o.partitions {
		p := &o.partitions[i]
		p.mu.Lock()
		if p.Phase == promise.Serving && p.since <= step {
			count.Partitions = append(count.Partitions, p.id)
			if p.meters[id] != nil {
				p.meters[id].Collect(step, &count.Census)
			}
		}
		p.mu.Unlock()
	}
	return count
}

// dropMeters forgets the limits that are no longer adaptive.
func (p *partition) dropMeters(v *state.View) {
	maps.DeleteFunc(p.meters, func(id bucket.LimitID, _ *adapt.Meter) bool { return v.Learning(id) == nil })
}
