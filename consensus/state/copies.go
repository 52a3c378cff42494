package state

import (
	"cmp"
	"maps"
	"slices"

	"github.com/varco-limiter/varco/bucket"
	"github.com/varco-limiter/varco/bucket/wire"
)

// A copy is another region's record, kept in the shards like any other. So a lease starts
// from it, a sweep drops it, and it is in place should the limit's home move here.
//
// Epochs mean nothing across regions. So a copy leaves home charged for its losses, and is
// noted as written in the local epoch; the losses themselves are kept at epoch zero, where
// they count only against buckets without a record.

// journalLength is how many changes a shard remembers. A region that has missed more gets
// the whole partition again.
const journalLength = 1024

// journal has the latest changes to the records that other regions copy.
type journal struct {
	// from is the entry after which it has them all.
	from    Index
	changes []change
}

type change struct {
	index Index
	key   bucket.Key
}

func (j *journal) add(index Index, key bucket.Key) {
	if len(j.changes) == journalLength {
		j.from, j.changes = j.changes[journalLength/2-1].index, slices.Delete(j.changes, 0, journalLength/2)
	}
	j.changes = append(j.changes, change{index, key})
}

// position is a key's place in the order of pages.
type position [3]uint64

func positionOf(k bucket.Key) position { return position{uint64(k.Limit), k.Subject.Hi, k.Subject.Lo} }

func (p position) key() bucket.Key {
	return bucket.Key{Limit: bucket.LimitID(p[0]), Subject: bucket.Subject{Hi: p[1], Lo: p[2]}}
}

func (p position) compare(other position) int { return slices.Compare(p[:], other[:]) }

// Page is one partition's records from past After up to Last. Nil is no bound.
type Page struct {
	Partition bucket.Partition `json:"partition"`
	After     *position        `json:"after,omitempty"`
	Last      *position        `json:"last,omitempty"`
	Records   []byte           `json:"records,omitempty"`
	// Whole says that there are no other records between the bounds, and no other losses.
	Whole  bool                             `json:"whole,omitempty"`
	Losses map[bucket.LimitID][]bucket.Loss `json:"losses,omitempty"`
	// Overrides, unless nil, are all that the partition has.
	Overrides []*SetOverride `json:"overrides,omitzero"`
}

func (p *Page) covers(at position) bool {
	return (p.After == nil || at.compare(*p.After) > 0) && (p.Last == nil || at.compare(*p.Last) <= 0)
}

// size is about what p takes in a digest.
func (p *Page) size() int { return len(p.Records) + 64*len(p.Losses) + 256*len(p.Overrides) }

func has(sorted []bucket.LimitID, id bucket.LimitID) bool {
	_, found := slices.BinarySearch(sorted, id)
	return found
}

// page returns the next page of a round, with records until they fill the room.
func (s *Shard) page(v *View, r *Round, room int, reader Level) Page {
	p := Page{Partition: r.Partition, After: r.After}
	if r.After == nil && (r.Since == 0 || v.overrides.changed[r.Partition] > r.Since) {
		p.Overrides = []*SetOverride{}
		for key, o := range v.overrides.of[r.Partition] {
			if has(r.Limits, key.Limit) {
				p.Overrides = append(p.Overrides, OverrideOf(key, overrideAt(reader, o)))
			}
		}
	}
	due := s.due(r, &p)
	if len(due) == 0 {
		return p
	}
	slices.SortFunc(due, position.compare)
	due = slices.Compact(due)

	s.mu.Lock()
	defer s.mu.Unlock()
	for i, at := range due {
		if len(p.Records) >= room {
			p.Last = &due[i-1]
			break
		}
		if slot, ok := s.records.Find(at.key()); ok {
			leaving := Record{Key: at.key(), Bucket: s.charged(v, slot)}
			v.Policies.Known(leaving.Key.Limit).EnterEra(&leaving.Bucket, v.Override(leaving.Key, v.At))
			leaving.Bucket = readableAt(reader, leaving.Bucket)
			p.Records = AppendRecord(p.Records, &leaving)
		}
	}
	return p
}

// due returns the keys that a round has yet to send, and gives a whole page its losses.
func (s *Shard) due(r *Round, p *Page) (due []position) {
	s.mu.Lock()
	defer s.mu.Unlock()
	consider := func(key bucket.Key) {
		if at := positionOf(key); has(r.Limits, key.Limit) && p.covers(at) {
			due = append(due, at)
		}
	}
	p.Whole = r.Since == 0 || r.Since < s.journal.from
	if !p.Whole {
		for i := len(s.journal.changes) - 1; i >= 0 && s.journal.changes[i].index > r.Since; i-- {
			consider(s.journal.changes[i].key)
		}
		return due
	}
	for slot := range bucket.Slot(s.records.Len()) {
		consider(s.records.Key(slot))
	}
	p.Losses = map[bucket.LimitID][]bucket.Loss{}
	for _, id := range r.Limits {
		for _, l := range s.losses[id] {
			p.Losses[id] = append(p.Losses[id], l.Loss)
		}
	}
	return due
}

// charged returns a private copy of a record, with the losses since it was written.
func (s *Shard) charged(v *View, slot bucket.Slot) (b bucket.Bucket) {
	s.records.Load(slot, &b)
	b = b.Clone()
	key := s.records.Key(slot)
	if l := v.Policies.Known(key.Limit); l != nil && len(s.losses[l.ID]) > 0 {
		var rule bucket.Rule
		l.Resting(&b, v.Override(key, v.At), &rule)
		s.chargeLosses(&b, &rule, *s.records.Note(slot))
	}
	return b
}

// copyIn stores what a page has of some limits.
func (s *Shard) copyIn(p *Page, records []Record, limits []bucket.LimitID, epoch Epoch) {
	if p.Whole {
		s.rewrites++
		s.deleteRecords(func(key bucket.Key) bool { return has(limits, key.Limit) && p.covers(positionOf(key)) })
		for _, id := range limits {
			delete(s.losses, id)
			for _, l := range p.Losses[id] {
				s.addLoss(id, loss{Loss: l})
			}
		}
	}
	for i := range records {
		if r := &records[i]; has(limits, r.Key.Limit) {
			s.putRecord(r.Key, &r.Bucket, max(epoch, 1))
		}
	}
}

// chargeCopies charges every bucket of a limit one allowance, seen before or not.
func (s *Shard) chargeCopies(v *View, l *bucket.Limit) {
	s.rewrites++
	s.rewrite(v, l, func(b *bucket.Bucket, r *bucket.Rule) { b.Lose(r, v.At, l.BucketAllowance()) })
	s.addLoss(l.ID, loss{Loss: bucket.Loss{At: v.At, Allowance: l.BucketAllowance()}})
	slices.SortStableFunc(s.losses[l.ID], func(a, b loss) int { return cmp.Compare(a.epoch, b.epoch) })
}

// convertToReports turns the records of some limits into reports for their holder. Those that have
// refilled make none, since another replica may have swept them.
func (s *Shard) convertToReports(v *View, limits []bucket.LimitID) {
	s.rewrites++
	for slot := bucket.Slot(s.records.Len()) - 1; slot >= 0; slot-- {
		key := s.records.Key(slot)
		if !has(limits, key.Limit) {
			continue
		}
		l, u := v.Policies.Known(key.Limit), Usage{Key: key, Used: s.charged(v, slot)}
		s.records.Delete(slot)
		var rule bucket.Rule
		rested := u.Used.Clone()
		l.Resting(&rested, v.Override(key, v.At), &rule)
		rested.Advance(&rule, v.At)
		if rested.Full(&rule) {
			continue
		}
		u.Rule = l.Rule(rule.VariantID).Ref()
		v.withoutOverlap(&u.Used, &rule)
		s.addReport(Reported{ID: firstReport(v.Index) + ReportID(key.Subject.Lo%reportsPerEntry), Usage: u})
	}
	maps.DeleteFunc(s.losses, func(id bucket.LimitID, _ []loss) bool { return has(limits, id) })
}

// dropReports drops each limit's reports up to the last that its holder has taken.
func (c *contents) dropReports(taken map[bucket.LimitID]ReportID) {
	for key := range c.reported {
		if last, ok := taken[key.Limit]; ok {
			c.clearReports(key, last)
		}
	}
}

func readRecords(encoded []byte) (records []Record, _ error) {
	r := wire.Read(encoded)
	for r.More() {
		records = append(records, readRecord(&r))
	}
	return records, r.End()
}
