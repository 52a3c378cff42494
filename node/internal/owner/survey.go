package owner

import (
	"context"

	"github.com/varco-limiter/varco/bucket"
	"github.com/varco-limiter/varco/node/internal/meter"
	"github.com/varco-limiter/varco/node/internal/promise"
)

// surveyStep is how many buckets a survey looks at before it lets go of the lock.
const surveyStep = 128

// Survey shows visit each bucket that this node owns and that is not full, as it stands
// now. It changes nothing. Checks go on meanwhile, so a bucket that comes or goes
// may be missed.
func (o *Owner) Survey(ctx context.Context, visit func(*meter.Gauge)) {
	s := survey{owner: o, now: o.Now().Wall}
	for i := 0; i < len(o.partitions) && ctx.Err() == nil; i++ {
		p := &o.partitions[i]
		for _, step := range [...]func(*partition, bucket.Slot) bool{s.table, s.records} {
			for from, more := bucket.Slot(0), true; more; from += surveyStep {
				s.gauges = s.gauges[:0]
				p.mu.Lock()
				more = p.Phase == promise.Serving && step(p, from)
				p.mu.Unlock()
				for k := range s.gauges {
					visit(&s.gauges[k])
				}
			}
		}
	}
}

type survey struct {
	owner  *Owner
	now    bucket.Instant
	gauges []meter.Gauge
	keys   [surveyStep]bucket.Key
	rule   bucket.Rule
}

// table gauges some of the buckets in use, and reports whether there may be more.
func (s *survey) table(p *partition, from bucket.Slot) bool {
	end := min(from+surveyStep, bucket.Slot(p.table.Len()))
	for slot := from; slot < end; slot++ {
		key := p.table.Key(slot)
		if l := s.limitOf(key); l != nil {
			p.table.Load(slot, &p.spare)
			s.gauge(l, key, &p.spare)
		}
	}
	return end == from+surveyStep
}

// records does the same for those that only the replica has.
func (s *survey) records(p *partition, from bucket.Slot) bool {
	keys := p.shard.Keys(from, s.keys[:])
	for _, key := range keys {
		l := s.limitOf(key)
		if _, listed := p.table.Find(key); listed || l == nil {
			continue
		}
		if r := l.Rules[0].Counting(nil); r != nil && p.shard.Load(key, r, nil, &p.spare) {
			s.gauge(l, key, &p.spare)
		}
	}
	return len(keys) == surveyStep
}

// limitOf returns nil for an overflow bucket, a copy of another region's, and one whose limit
// has left the policy.
func (s *survey) limitOf(key bucket.Key) *bucket.Limit {
	if v := s.owner.View(); v.Policies.Current != nil && key != key.Overflow() && v.Decides(key.Limit) {
		return v.Policies.Current.Limit(key.Limit)
	}
	return nil
}

func (s *survey) gauge(l *bucket.Limit, key bucket.Key, b *bucket.Bucket) {
	l.Likeliest(b, s.owner.View().Override(key, s.now), &s.rule)
	b.Advance(&s.rule, s.now)
	if !b.Refilled(&s.rule) {
		s.gauges = append(s.gauges, meter.Gauge{Key: key, Limit: l, Capacity: b.Capacity(&s.rule), Standing: b.Standing(&s.rule)})
	}
}
