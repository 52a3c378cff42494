package lease

import (
	"sync"
	"sync/atomic"
	"time"

	"github.com/varco-limiter/varco/bucket"
	"github.com/varco-limiter/varco/bucket/usage"
	"github.com/varco-limiter/varco/consensus/state"
	"github.com/varco-limiter/varco/node/internal/op"
)

// What a node keeps of usage while it cannot reach the log. Past either, use is added up without its subject.
const (
	maxTabsPerPartition = 4096
	maxEntryBytes       = 64 << 20
)

// billing is the usage that this node counts without the owners: denials, and what its leases admit.
// Unlike what is owed on a bucket it never refills, and it goes to this region's log wherever the limit's home is.
type billing struct {
	partitions [bucket.Partitions]struct {
		sync.Mutex
		usage.Tabs
	}
	// counted says that some tab has changed since all were cut, and urgent that it is more than denials.
	counted, urgent atomic.Bool
	// bytes is the size of the entries that the tabs have ready.
	bytes atomic.Int64
	// reporting says that something has been cut, and is not yet known to be in the log.
	reporting atomic.Bool

	// The rest is the reporter's. cut has what is yet to go into a report, and cutAt is monotonic.
	cut   [bucket.Partitions]usage.Entries
	cutAt time.Duration
}

// Bill counts a draw under the rule that its subject has, unless its limit has no usage. An entry that
// is Counted needs only its Counts and Refused. The caller must have entered.
func (l *Leases) Bill(d *bucket.Draw, from op.Source, e usage.Entry) {
	limit := d.Rule.Limit
	if limit.KeepUsage == 0 {
		return
	}
	e.At = l.Time(l.Now())
	key, rule := d.Key(), l.View().Overridden(d.Rule, d.Subject, e.At)
	l.billing.change(key, e.Denied == 0, func(tabs *usage.Tabs, full bool) {
		if e.Kind != usage.Doubted && (full || tabs.Len() >= maxTabsPerPartition && tabs.Find(key) == nil) {
			if e.Kind == usage.Held {
				e.Counts = usage.Counts{Unconfirmed: e.Used}
			}
			tabs.Count(tabs.Of(key.Overflow()), limit.Rules[0], e.At, e.Counts)
			return
		}
		t := tabs.Of(key)
		if !t.Named() {
			t.Name(from.AppendValues(nil, limit))
		}
		if e.Kind != usage.Counted {
			tabs.Note(t, rule, e)
			return
		}
		tabs.Count(t, rule, e.At, e.Counts)
		if e.Refused > 0 {
			t.Refuse(e.Refused)
		}
	})
}

// BillAmendment passes a settlement or an extension on to usage. The owner does so too, when it gets
// the report, and whichever of the two finds the hold counts.
func (l *Leases) BillAmendment(key bucket.Key, rule *bucket.Rule, a bucket.Amendment) {
	if rule.Limit.KeepUsage == 0 {
		return
	}
	l.billing.change(key, true, func(tabs *usage.Tabs, full bool) {
		if !full {
			tabs.Amend(tabs.Of(key), l.View().Overridden(rule, key.Subject, a.At), a)
		}
	})
}

func (b *billing) change(key bucket.Key, urgent bool, f func(tabs *usage.Tabs, full bool)) {
	p := &b.partitions[key.Subject.Partition()]
	p.Lock()
	before := p.Size()
	f(&p.Tabs, b.bytes.Load() >= maxEntryBytes)
	if grown := p.Size() - before; grown > 0 {
		b.bytes.Add(int64(grown))
	}
	p.Unlock()
	// A flood of denials only reads these, so that its processors do not take turns with them.
	if !b.counted.Load() {
		b.counted.Store(true)
	}
	if urgent && !b.urgent.Load() {
		b.urgent.Store(true)
	}
}

// pending reports whether any usage is not yet known to be in the log.
func (b *billing) pending() bool { return b.counted.Load() || b.reporting.Load() }

// nextUsageReport returns nil if nothing is due. The last report must be in the log.
func (l *Leases) nextUsageReport(sequence state.Sequence) state.UsageReport {
	b, now := &l.billing, l.Now().Mono
	if report := b.drain(l.Self, sequence); report != nil {
		return report
	}
	b.reporting.Store(false)
	if !b.counted.Load() || now-b.cutAt < usage.LogEvery && !b.urgent.Load() && !l.leaving.Load() {
		return nil
	}
	b.reporting.Store(true)
	b.counted.Store(false)
	b.urgent.Store(false)
	b.cutAt = now
	for i := range b.partitions {
		p := &b.partitions[i]
		p.Lock()
		b.bytes.Add(-int64(p.Size()))
		p.MakeAllDue()
		b.cut[i] = p.Cut(0).Entries
		p.Tabs = usage.Tabs{}
		p.Unlock()
	}
	return b.drain(l.Self, sequence)
}

// drain makes a report of what has been cut, or of as much as fits.
func (b *billing) drain(self state.Process, sequence state.Sequence) (report state.UsageReport) {
	for p := bucket.Partition(0); p < bucket.Partitions && len(report) < reportBytes; p++ {
		if len(b.cut[p]) == 0 {
			continue
		}
		if report == nil {
			report = state.NewUsageReport(self, sequence)
		}
		var entries usage.Entries
		entries, b.cut[p] = b.cut[p].Split(reportBytes)
		report = report.Add(p, entries)
	}
	return report
}
