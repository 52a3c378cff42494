package state

import (
	"fmt"
	"time"

	"github.com/varco-limiter/varco/bucket"
	"github.com/varco-limiter/varco/bucket/usage"
	"github.com/varco-limiter/varco/bucket/wire"
)

// usageFeature is which limits have usage, or have had. The usage itself is a book in each shard,
// which owners add to in their commits, and other members in a [UsageReport].
var usageFeature = feature{
	saved: []string{"Meters"},
	afterCommand: func(m *Machine, v, before *View) {
		if p := v.Policies.Current; v.Policies != before.Policies && p != nil {
			v.Meters = v.Meters.Following(p, v.At)
		}
		m.tidyUsage(v, before)
	},
	load: func(head *snapshotHead) error {
		for _, meter := range head.View.Meters {
			if !meter.Sound() {
				return fmt.Errorf("%w: the usage of a limit cannot be read", ErrDamaged)
			}
		}
		return nil
	},
}

// tidyUsage has each second's first command tidy one partition's book. Members renew their terms
// four times a second, so a book's turn comes about every five minutes. A replica may not do it in
// its own time, as it sweeps records: what has gone decides whether a new subject finds room.
func (m *Machine) tidyUsage(v, before *View) {
	const second = bucket.Instant(time.Second)
	if len(v.Meters) == 0 || v.At/second == before.At/second {
		return
	}
	v.Meters = v.Meters.Kept(v.At)
	in := &usage.Arrival{At: v.At, Meters: v.Meters}
	m.edit(bucket.Partition(v.At/second%bucket.Partitions), func(s *Shard) { s.usage.Tidy(in) })
}

// AppendUsage encodes a batch for a [Part]. A later commit may carry it again, and it still counts
// once. It needs level 2.
func AppendUsage(to []byte, b *usage.Batch) []byte {
	return wire.Bytes(wire.Int(to, b.Number), b.Entries)
}

func readBatch(r *wire.Reader) usage.Batch {
	return usage.Batch{Number: usage.BatchNumber(r.Int()), Entries: r.Bytes()}
}

func checkUsage(encoded []byte) error {
	r := wire.Read(encoded)
	for r.More() {
		if err := readBatch(&r).Entries.Check(); err != nil {
			return err
		}
	}
	return r.End()
}

// storeUsage takes an owner's batches, under the lock.
func (s *Shard) storeUsage(in *intake, epoch Epoch, encoded []byte) error {
	if len(encoded) == 0 {
		return nil
	}
	arrival := usage.Arrival{Position: usage.Position{Index: uint64(in.index), Epoch: uint64(epoch)}, At: in.at, Meters: in.view.Meters}
	r := wire.Read(encoded)
	for r.More() {
		s.usage.Commit(readBatch(&r), &arrival)
	}
	return r.End()
}

// UsageReport carries what a member counted without the owners: denials, and what its leases admitted.
// It is numbered with the member's [Report]s, and like them counts once. It needs level 2.
type UsageReport Proposal

// NewUsageReport starts a report.
func NewUsageReport(from Process, sequence Sequence) UsageReport {
	return appendSender([]byte{kindUsage}, from, sequence)
}

// Add appends the entries of a partition. Each is added at most once.
func (r UsageReport) Add(p bucket.Partition, es usage.Entries) UsageReport {
	return wire.Bytes(wire.Int(r, p), es)
}

func (r UsageReport) needs() (Level, error) {
	body := wire.Read(r[1:])
	for readSender(&body); body.More(); {
		body.Below(bucket.Partitions)
		if err := usage.Entries(body.Bytes()).Check(); err != nil {
			return 0, err
		}
	}
	return Level2, body.End()
}

func (m *Machine) reportUsage(at bucket.Instant, body []byte) (Result, error) {
	r := wire.Read(body)
	v, refusal := m.takeReport(at, &r)
	if refusal != "" {
		return Result{Refusal: refusal}, nil
	}
	arrival := usage.Arrival{Position: usage.Position{Index: uint64(m.applying)}, At: at, Meters: v.Meters}
	for r.More() {
		s, entries := &m.shards[r.Below(bucket.Partitions)], r.Bytes()
		s.change(m.applying, func() { s.usage.Report(entries, &arrival) })
	}
	if err := r.End(); err != nil {
		return Result{}, err
	}
	m.publish(v)
	return Result{}, nil
}

// Usage returns a page of the region's usage, as this replica has it. It locks one partition at a time.
func (m *Machine) Usage(q usage.Query) usage.Page {
	v := m.View() // The shards are no older, and no later entry has an earlier time.
	reading := usage.Read(q, v.Meters, v.At)
	for p := range bucket.Partition(bucket.Partitions) {
		m.shards[p].withUsage(func(b *usage.Book) { reading.Add(p, b) })
	}
	return reading.Page()
}

// UsageCensus counts the subjects of each limit that has usage.
func (m *Machine) UsageCensus() map[bucket.LimitID]usage.Census {
	census := map[bucket.LimitID]usage.Census{}
	for p := range m.shards {
		m.shards[p].withUsage(func(b *usage.Book) { b.AddCensus(census) })
	}
	return census
}

func (s *Shard) withUsage(f func(*usage.Book)) {
	s.mu.Lock()
	defer s.mu.Unlock()
	f(&s.usage)
}

// UsageChanged returns the last entry that changed a subject's usage.
func (s *Shard) UsageChanged() (last Index) {
	s.withUsage(func(b *usage.Book) { last = Index(b.Changed()) })
	return last
}

// UsageSince returns the subjects whose usage has changed after an entry.
func (s *Shard) UsageSince(index Index) (changed []usage.Standing) {
	s.withUsage(func(b *usage.Book) { changed = b.Since(uint64(index)) })
	return changed
}

// HeldUntil returns when a hold runs out, or zero if usage has none such to settle.
func (s *Shard) HeldUntil(key bucket.Key, id bucket.HoldID) (deadline bucket.Instant) {
	s.withUsage(func(b *usage.Book) { deadline = b.Deadline(key, id) })
	return deadline
}

// usageMark stands in a snapshot's shard where a report's ID would, and no ID is that high. The book follows.
const usageMark = ^ReportID(0)
