// Package lease answers for buckets whose owner is out of reach, and tells the log
// afterwards what it admitted.
//
// It is the shell around promise.Lease, which has the rules. It adds the table of leases, the
// usage that is owed, and a note on disk by which a node knows that it crashed with some.
package lease

import (
	"context"
	"sync"
	"sync/atomic"
	"time"

	"github.com/varco-limiter/varco/bucket"
	"github.com/varco-limiter/varco/consensus/state"
	"github.com/varco-limiter/varco/node/internal/clock"
)

// Disk is the node's data directory.
type Disk interface {
	Note(name string) (string, bool)
	WriteNote(name, text string) error
	// Fault returns why the log's last write failed, or nil.
	Fault() error
}

// Config is what the leases need of their node.
type Config struct {
	Self    state.Process
	Machine *state.Machine
	View    func() *state.View
	// Now reads the clocks, and Time gives the agreed time of a reading: a lease must
	// not refill because a cut-off node's clock jumps.
	Now     clock.Source
	Time    func(clock.Reading) bucket.Instant
	Propose func(context.Context, state.Proposal) (state.Result, error)
	Disk    Disk
	// MaxBuckets bounds the leases, and apart from them the usage to report.
	MaxBuckets int
}

// Leases is all of a node's leases.
type Leases struct {
	Config
	started bucket.Instant
	// contact says that this process has been in touch with the region.
	contact atomic.Bool
	// Outages are those of this region's owners, and Homes those of the others'.
	Outages Outages
	Homes   Homes
	// leaving says that the node is about to stop.
	leaving atomic.Bool
	gate    gate
	billing billing

	mu sync.Mutex

	// table notes the share that each lease was last used under.
	table bucket.Table[bucket.Share]
	owed  map[bucket.Key]*state.Usage
	// sending says that a report is not yet known to be in the log.
	sending bool
	// reportAt is the monotonic time before which no report is made.
	reportAt time.Duration
	// now is the latest agreed time that a lease was used at, and mono when that was.
	now   bucket.Instant
	mono  time.Duration
	guard guard
}

// New returns a node's leases.
func New(cfg Config) *Leases {
	l := &Leases{Config: cfg, started: cfg.Time(cfg.Now()), owed: map[bucket.Key]*state.Usage{}}
	l.guard.load(cfg.Disk, l.started)
	return l
}

// InContact notes that the node has reached its region. Until then leases are empty.
func (l *Leases) InContact() { l.contact.Store(true) }

// advance moves the leases' time on. If the region's time has leapt ahead of the monotonic clock,
// this node had the time wrong: say it woke from an hour's suspend while cut off, served from its
// leases, and only then heard the others. That use is not an hour old, so every lease is shifted
// by the leap, and refills nothing for it.
func (l *Leases) advance(v *state.View, now clock.Reading, wall bucket.Instant) {
	leap := (wall.Sub(l.now) - (now.Mono - l.mono)).Truncate(time.Microsecond)
	l.now, l.mono = max(l.now, wall), max(l.mono, now.Mono)
	if leap <= clock.MaxSkew {
		return
	}
	var b bucket.Bucket
	for slot := range bucket.Slot(l.table.Len()) {
		if limit := v.Policies.Known(l.table.Key(slot).Limit); limit != nil {
			l.table.Load(slot, &b)
			b.Shift(limit, leap)
			l.table.Store(slot, &b)
		}
	}
}

// Sweep drops the leases that have refilled, and the usage that no longer counts.
func (l *Leases) Sweep() {
	reading := l.Now()
	now, v := l.Time(reading), l.View()
	var b bucket.Bucket
	var rule bucket.Rule
	refilled := func(key bucket.Key) bool {
		limit := v.Policies.Known(key.Limit)
		if limit == nil || b.At == 0 {
			return true
		}
		limit.Resting(&b, v.Override(key, now), &rule)
		b.Advance(&rule, now)
		return b.Full(&rule)
	}
	const step = 512
	for next := bucket.Slot(1<<31 - 1); next > 0; {
		l.mu.Lock()
		l.advance(v, reading, now)
		next = min(next, bucket.Slot(l.table.Len()))
		for end := max(next-step, 0); next > end; {
			next--
			l.table.Load(next, &b)
			if refilled(l.table.Key(next)) {
				l.table.Delete(next)
			}
		}
		l.mu.Unlock()
	}
	l.mu.Lock()
	defer l.mu.Unlock()
	seen := 0
	for key, u := range l.owed {
		b = u.Used
		if len(u.Amendments) == 0 && refilled(key) {
			delete(l.owed, key)
		}
		// A map may change between the steps of a range, and checks need the lock.
		seen++
		if seen%step == 0 {
			l.mu.Unlock()
			l.mu.Lock()
		}
	}
}
