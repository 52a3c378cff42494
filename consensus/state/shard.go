package state

import (
	"iter"
	"maps"
	"sync"
	"sync/atomic"

	"github.com/varco-limiter/varco/bucket"
	"github.com/varco-limiter/varco/bucket/usage"
)

// Shard is one partition's part of a replica. It is safe for concurrent use.
type Shard struct {
	mu sync.Mutex
	contents
	// count is the machine's count of records in all shards.
	count *atomic.Int64
	// reports is len(reported), to look at without the lock.
	reports atomic.Int32
	// rewrites counts the changes that a sweep cannot go on across: those that delete records,
	// or add a loss of an epoch that has passed.
	rewrites uint64
}

type contents struct {
	// index is the last entry that changed the shard. A snapshot takes each shard
	// at its own moment, so a restored one may be ahead of the log's replay.
	index Index
	// Each record's note is the epoch that wrote it. A delta writes within a record's lists, so
	// whatever keeps a record past the lock clones it.
	records  bucket.Table[Epoch]
	losses   map[bucket.LimitID][]loss
	reported map[bucket.Key]Reports
	// awaited counts the keys of reported by limit.
	awaited map[bucket.LimitID]int
	journal journal
	usage   usage.Book
}

type loss struct {
	epoch Epoch
	bucket.Loss
}

func each(losses []loss) iter.Seq[bucket.Loss] {
	return func(yield func(bucket.Loss) bool) {
		for i := range losses {
			if !yield(losses[i].Loss) {
				return
			}
		}
	}
}

// Has reports whether a bucket has a record.
func (s *Shard) Has(key bucket.Key) bool {
	s.mu.Lock()
	defer s.mu.Unlock()
	_, ok := s.records.Find(key)
	return ok
}

// Load makes b a private copy of a bucket's record, charged for every loss since,
// and reports whether there was a record. The amendments of reports come before the
// losses, whose time may be past the deadlines of the holds that they settle.
func (s *Shard) Load(key bucket.Key, r *bucket.Rule, reports Reports, b *bucket.Bucket) bool {
	s.mu.Lock()
	defer s.mu.Unlock()
	var written Epoch
	slot, ok := s.records.Find(key)
	if ok {
		s.records.Load(slot, b)
		ok = !s.superseded(key, r, b)
	}
	if ok {
		written = *s.records.Note(slot)
	} else {
		*b = bucket.Bucket{}
	}
	if ok && !s.records.Plain(slot) {
		*b = b.Clone()
	}
	reports.Amend(b, r)
	s.chargeLosses(b, r, written)
	return ok
}

// superseded reports whether a record must be ignored in favour of the overflow bucket. Replicas sweep at
// different moments. An owner whose replica had dropped this record, once it had refilled, may have sent
// its subject to the overflow bucket. A new owner that still has the record would miss that use.
func (s *Shard) superseded(key bucket.Key, r *bucket.Rule, record *bucket.Bucket) bool {
	slot, ok := s.records.Find(key.Overflow())
	if !ok {
		return false
	}
	var overflow bucket.Bucket
	s.records.Load(slot, &overflow)
	if overflow.At <= record.At {
		return false
	}
	then := *record
	then.Advance(r, overflow.At)
	return then.Full(r)
}

func (s *Shard) chargeLosses(b *bucket.Bucket, r *bucket.Rule, written Epoch) {
	if len(s.losses) == 0 {
		return
	}
	for _, l := range s.losses[r.Limit.ID] {
		if l.epoch >= written {
			b.Lose(r, l.At, l.Allowance)
		}
	}
}

// Advance is b.Advance for a bucket of this shard. If that starts a count for another period,
// the count includes the losses that fall in it.
func (s *Shard) Advance(b *bucket.Bucket, r *bucket.Rule, now bucket.Instant) {
	b.Advance(r, now)
	if !b.Started() {
		return
	}
	s.mu.Lock()
	defer s.mu.Unlock()
	b.CoverLosses(r, each(s.losses[r.Limit.ID]))
}

// Estimate makes b the best that a replica knows of a bucket at the given time:
// its record, or else the overflow bucket's, with losses and reported usage.
func (s *Shard) Estimate(key bucket.Key, r *bucket.Rule, now bucket.Instant, b *bucket.Bucket) {
	var reports Reports
	if s.HasReports() {
		s.mu.Lock()
		reports = s.reported[key]
		s.mu.Unlock()
	}
	if !s.Load(key, r, reports, b) && s.Has(key.Overflow()) {
		s.Load(key.Overflow(), r.Crowded(bucket.Rate{}), reports, b)
		b.Advance(r.Crowded(b.Rate), now)
	}
	s.Advance(b, r, now)
	reports.Merge(b, r)
}

// HasReports reports whether any usage waits for the owner.
func (s *Shard) HasReports() bool { return s.reports.Load() > 0 }

// Awaits reports whether usage of one bucket does.
func (s *Shard) Awaits(key bucket.Key) bool {
	s.mu.Lock()
	defer s.mu.Unlock()
	return s.reported[key] != nil
}

// Reports returns the usage that waits under some limits. No list changes once it is
// given out.
func (s *Shard) Reports(of func(bucket.LimitID) bool) map[bucket.Key]Reports {
	if !s.hasReportsOf(of) {
		return nil
	}
	s.mu.Lock()
	defer s.mu.Unlock()
	all := maps.Clone(s.reported)
	maps.DeleteFunc(all, func(key bucket.Key, _ Reports) bool { return !of(key.Limit) })
	return all
}

func (s *Shard) hasReportsOf(fits func(bucket.LimitID) bool) bool {
	s.mu.Lock()
	defer s.mu.Unlock()
	for id := range s.awaited {
		if fits(id) {
			return true
		}
	}
	return false
}

// change runs f under the lock, unless the shard has that entry already.
func (s *Shard) change(index Index, f func()) {
	s.mu.Lock()
	defer s.mu.Unlock()
	if index > s.index {
		s.index = index
		s.counting(f)
	}
}

// counting keeps the counts that are read without the lock true across f.
func (s *Shard) counting(f func()) {
	before := s.records.Len()
	f()
	s.count.Add(int64(s.records.Len() - before))
	s.reports.Store(int32(len(s.reported)))
}

func (c *contents) putRecord(key bucket.Key, b *bucket.Bucket, written Epoch) {
	*c.records.Note(c.records.Put(key, b)) = written
}

func (c *contents) deleteRecords(fits func(bucket.Key) bool) {
	for slot := bucket.Slot(c.records.Len()) - 1; slot >= 0; slot-- {
		if fits(c.records.Key(slot)) {
			c.records.Delete(slot)
		}
	}
}

// lastWritten returns the latest epoch that wrote a record.
func (c *contents) lastWritten() (last Epoch) {
	for slot := range bucket.Slot(c.records.Len()) {
		last = max(last, *c.records.Note(slot))
	}
	return last
}

// rewrite changes every record of a limit. Each comes with its resting rule.
func (c *contents) rewrite(v *View, l *bucket.Limit, change func(*bucket.Bucket, *bucket.Rule)) {
	var rule bucket.Rule
	for slot := range bucket.Slot(c.records.Len()) {
		if key := c.records.Key(slot); key.Limit == l.ID {
			var b bucket.Bucket
			c.records.Load(slot, &b)
			b = b.Clone()
			l.Resting(&b, v.Override(key, v.At), &rule)
			change(&b, &rule)
			c.records.Store(slot, &b)
		}
	}
}

func (c *contents) clearReports(key bucket.Key, last ReportID) {
	reports := c.reported[key]
	if waiting := reports.After(last); len(waiting) > 0 {
		c.reported[key] = waiting
	} else if reports != nil {
		delete(c.reported, key)
		c.awaited[key.Limit]--
		if c.awaited[key.Limit] == 0 {
			delete(c.awaited, key.Limit)
		}
	}
}

func (s *Shard) lose(index Index, epoch Epoch, at bucket.Instant, allowances map[bucket.LimitID]bucket.Units) {
	s.change(index, func() {
		s.journal = journal{from: index}
		for id, allowance := range allowances {
			s.addLoss(id, loss{epoch, bucket.Loss{At: at, Allowance: allowance}})
		}
	})
}

func (c *contents) addLoss(id bucket.LimitID, l loss) {
	if c.losses == nil {
		c.losses = map[bucket.LimitID][]loss{}
	}
	c.losses[id] = append(c.losses[id], l)
}

func (s *Shard) report(index Index, reports []Usage) {
	s.change(index, func() {
		for _, u := range reports {
			s.addReport(Reported{ID: firstReport(index), Usage: u})
		}
	})
}

func (c *contents) addReport(r Reported) {
	if c.reported == nil {
		c.reported, c.awaited = map[bucket.Key]Reports{}, map[bucket.LimitID]int{}
	}
	if c.reported[r.Key] == nil {
		c.awaited[r.Key.Limit]++
	}
	c.reported[r.Key] = append(c.reported[r.Key], r)
}
