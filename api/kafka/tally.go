package kafka

import (
	"slices"
	"sync"
	"time"

	"github.com/varco-limiter/varco/bucket"
)

const (
	// shards keeps denials of different subjects off each other's lock.
	shards = 16
	// maxTallied is how many buckets a tally tells apart.
	maxTallied = 1024
	// maxShownBytes is the longest value that an event carries.
	maxShownBytes = 256
)

func shardOf(s bucket.Subject) uint64 { return s.Lo % shards }

// A tally counts denials by bucket, in bounded memory that it reuses. Past maxTallied, it
// counts them by limit alone.
type tally struct {
	shards [shards]struct {
		mu    sync.Mutex
		index map[rowKey]int
		rows  []row
	}
}

type rowKey struct {
	bucket.Key
	reason bucket.Reason
	status bucket.Status
	// rest marks the row of the subjects for which there was no room. It has none itself.
	rest bool
}

// A row is denials that are alike. All but its counts are as of the first.
type row struct {
	rowKey
	limit, variant  string
	capacity        bucket.Units
	currency        bucket.Currency
	retry, reset    time.Duration
	count, degraded uint64
	// values has one for each attribute that is shown, empty if the subject is not made of it.
	values [][]byte
}

// add counts a denial. Describe is called if it starts a subject's row.
func (t *tally) add(d *bucket.Decision, describe func(*row)) {
	o := &d.Limits[d.Cause]
	key := rowKey{Key: bucket.Key{Limit: o.Rule.Limit.ID, Subject: o.Subject}, reason: d.Reason, status: d.Status}
	s := &t.shards[shardOf(o.Subject)]
	s.mu.Lock()
	defer s.mu.Unlock()
	i, known := s.index[key]
	if !known && len(s.rows) >= maxTallied/shards {
		key.Subject, key.rest = bucket.Subject{}, true
		i, known = s.index[key]
	}
	if !known {
		if s.index == nil {
			s.index = map[rowKey]int{}
		}
		i = len(s.rows)
		s.index[key], s.rows = i, slices.Grow(s.rows, 1)[:i+1]
		r := &s.rows[i]
		*r = row{rowKey: key, limit: o.Rule.Limit.Name, values: r.values[:0]}
		if !key.rest {
			r.variant, r.capacity, r.retry, r.reset = o.Rule.Variant, o.Capacity, d.RetryAfter, o.Reset
			r.currency = o.Rule.Limit.Currency
			describe(r)
		}
	}
	s.rows[i].count++
	if d.Degraded {
		s.rows[i].degraded++
	}
}

// take empties t, and returns its rows.
func (t *tally) take() (all []row) {
	rests := map[rowKey]int{}
	for i := range t.shards {
		s := &t.shards[i]
		s.mu.Lock()
		for _, r := range s.rows {
			if at, ok := rests[r.rowKey]; ok {
				all[at].count += r.count
				all[at].degraded += r.degraded
				continue
			}
			if r.rest {
				rests[r.rowKey] = len(all)
			}
			r.values = slices.Clone(r.values)
			for k := range r.values {
				r.values[k] = slices.Clone(r.values[k])
			}
			all = append(all, r)
		}
		clear(s.index)
		s.rows = s.rows[:0]
		s.mu.Unlock()
	}
	return all
}
