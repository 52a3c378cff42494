package owner

import (
	"sync"
	"sync/atomic"
	"time"

	"golang.org/x/sys/cpu"

	"github.com/varco-limiter/varco/bucket"
	"github.com/varco-limiter/varco/bucket/adapt"
	"github.com/varco-limiter/varco/bucket/usage"
	"github.com/varco-limiter/varco/consensus/state"
	"github.com/varco-limiter/varco/node/internal/promise"
)

// partition is the working set of one partition: the buckets in use, laid over
// the replica's records.
type partition struct {
	id    bucket.Partition
	shard *state.Shard
	// busy tells the committer, without the lock, that there is work here.
	busy atomic.Bool

	// Every check writes these two, and only reads the rest, which each processor can then keep.
	_  cpu.CacheLinePad
	mu sync.Mutex
	// now is the latest time decided at in this tenure. Callers read the clock before the lock.
	now bucket.Instant
	_   cpu.CacheLinePad

	tenure
	// unwanted says that the partition should go to successor.
	successor state.MemberID
	unwanted  bool
	// spare is the scratch for one bucket.
	spare bucket.Bucket
}

// tenure is all that ends with an epoch.
type tenure struct {
	promise.Tenure
	// since is when it began, and meters has the demand from then.
	since  bucket.Instant
	meters map[bucket.LimitID]*adapt.Meter
	table  bucket.Table[promise.Ledger]
	// shares has what the tenants of its fair buckets owe. The next owner starts without.
	shares bucket.Shares
	// lines has the queues of the buckets that checks wait for. It is nil if there are none.
	lines map[bucket.Key]*line
	// duplicates is about how many of those the replica has just the same, or soon will.
	duplicates int
	// dirty lists the buckets whose records are due.
	dirty []bucket.Key
	// bases has the last record that was sent of each large bucket.
	bases state.Bases
	// folded has the last report that was added to each bucket. The replica keeps a report until
	// the bucket's next record is committed, and it must not be added again meanwhile.
	folded     map[bucket.Key]state.ReportID
	audit      unloggedAudit
	unrecorded int64
	stoppedAt  time.Duration
	// tabs has the usage that is in no batch yet.
	tabs    usage.Tabs
	billing unloggedUsage
	// followed is the last view that it served under, and retunings has the changes of rule that
	// the syncs up to then have left to make.
	followed  state.Index
	retunings map[bucket.Key]retuning
	// pending counts the changes here whose ops wait for a commit.
	pending int
	// disowned says that the log refused its records.
	disowned bool
}

func (o *Owner) reset(p *partition, to promise.Tenure) {
	o.unrecorded.Add(-p.unrecorded)
	p.shares.Clear()
	o.dismissIn(p, everyone)
	p.now, p.tenure = 0, tenure{Tenure: to, since: o.Now().Wall}
}

// place is where a cell's bucket came from, and goes back to.
type place struct {
	partition *partition
	// key is the cell's own, or its overflow bucket's.
	key    bucket.Key
	slot   bucket.Slot
	listed bool
	ledger promise.Ledger
	// moved says that the bucket was last under another rule than the draw's, and retuned that the
	// two differ in rate, burst or billing day.
	moved, retuned bool
	// observed says that the check was added to its subject's conduct, and rescored that the
	// subject's reputation changed, so that a record must follow.
	observed, rescored bool
	// changes says that the check changes the bucket, and due that a record must follow.
	changes, due bool
	// tab is the subject's, once it has been needed.
	tab *usage.Tab
}

// find loads the bucket of a key from the table or else the replica, and reports
// whether either has it. If not, it is a full one, charged for any losses.
func (p *partition) find(key bucket.Key, r *bucket.Rule, reports state.Reports, b *bucket.Bucket, at *place) bool {
	*at = place{partition: p, key: key}
	at.slot, at.listed = p.table.Find(key)
	if at.listed {
		p.table.Load(at.slot, b)
		at.ledger = *p.table.Note(at.slot)
		reports.Amend(b, r)
		return true
	}
	at.ledger.Recorded = p.shard.Load(key, r, reports, b)
	return at.ledger.Recorded
}

// load gives c its bucket, advanced to the partition's time. A new subject starts
// as a copy of the overflow bucket; if crowded, it draws on that bucket itself.
func (o *Owner) load(p *partition, c *bucket.Cell, at *place, reports state.Reports, crowded bool) {
	key := c.Key()
	if !p.find(key, c.Rule, reports, &c.Bucket, at) {
		_, listed := p.table.Find(key.Overflow())
		if crowded || listed || p.shard.Has(key.Overflow()) {
			o.loadOverflow(p, c, at, crowded)
		}
	}
	rate, under := c.Bucket.Rate, c.Bucket.Under
	p.shard.Advance(&c.Bucket, c.Rule, p.now)
	if !c.Bucket.Refilled(c.Rule) {
		is := &c.Bucket.Level
		at.moved = (is.Rate != rate || is.Under != under) && (at.listed || at.ledger.Recorded)
		at.retuned = at.moved && (is.Rate != rate || is.Under.Capacity != under.Capacity || is.Under.StartsOn != under.StartsOn)
	} else {
		at.ledger = at.ledger.Refilled()
	}
}

// reload undoes load, for an op that turns out to be a repeat. That must change nothing, and load has
// put the bucket under the op's rule.
func (at *place) reload(c *bucket.Cell) {
	advanced := c.Bucket
	if found := at.partition.find(at.key, c.Rule, nil, &c.Bucket, at); !found {
		c.Bucket = advanced
	}
}

func (o *Owner) loadOverflow(p *partition, c *bucket.Cell, at *place, crowded bool) {
	own := *at
	p.find(own.key.Overflow(), c.Rule.Crowded(bucket.Rate{}), nil, &c.Bucket, at)
	rule := c.Rule.Crowded(c.Bucket.Rate)
	if crowded {
		c.Rule = rule
		o.overflows.Add(1)
		return
	}
	c.Bucket.Advance(rule, p.now)
	recorded := c.Bucket.Recorded()
	own.ledger = own.ledger.CopiedFrom(at.ledger)
	c.Bucket, *at = recorded.Clone(), own
}

// store puts a changed bucket in the table, and with due set asks for its record.
func (o *Owner) store(at *place, b *bucket.Bucket, due bool) {
	p := at.partition
	if !at.listed {
		at.slot, at.listed = p.table.Insert(at.key), true
		if !at.ledger.Recorded {
			p.unrecorded++
			o.unrecorded.Add(1)
		}
	}
	p.table.Store(at.slot, b)
	at.ledger = at.ledger.Touched()
	*p.table.Note(at.slot) = at.ledger
	if due {
		o.markDirty(p, at.slot)
	}
}

func (o *Owner) markDirty(p *partition, s bucket.Slot) {
	ledger := p.table.Note(s)
	listed := ledger.Due()
	*ledger = ledger.MadeDue()
	if listed {
		return
	}
	p.dirty = append(p.dirty, p.table.Key(s))
	o.markBusy(p)
}

// markBusy has the committer look at a partition.
func (o *Owner) markBusy(p *partition) {
	if !p.busy.Swap(true) {
		signal(o.committer.work)
	}
}

func (o *Owner) markRecorded(p *partition, ledger *promise.Ledger) {
	if !ledger.Recorded {
		ledger.Recorded = true
		p.unrecorded--
		o.unrecorded.Add(-1)
	}
}
