// Package journal keeps the denials that one node answered, on its own disk, and searches those of
// all nodes.
//
// It is an aid to support, and promises less than the log does. A crash loses the last few seconds,
// nothing is replicated or synced, and a flood is kept as a sample. In return no check ever waits
// for it, and it gives up its disk space before the log would run out.
//
// A denial is counted in a [table], without a lock. Each second that table is folded into the
// current [minute], which is written as one [block] at the end of its hour's file in the [store].
package journal

import (
	"context"
	"log/slog"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"github.com/varco-limiter/varco/bucket"
	"github.com/varco-limiter/varco/consensus/state"
	"github.com/varco-limiter/varco/node/internal/clock"
)

const (
	// Keep is how long a denial is kept.
	Keep = 7 * bucket.Day
	// saveEvery is how much a crash loses.
	saveEvery = 5 * time.Second
	// maxUnsaved is how many minutes wait in memory for a disk that takes no writes.
	maxUnsaved = 30
)

// Config is what a journal needs of its node.
type Config struct {
	// Dir is made at the first denial.
	Dir string
	// Free returns how many more bytes fit on the disk.
	Free func() (uint64, error)
	// BeforeWrite, if set, is called under no lock before each write, and may delay or fail it.
	BeforeWrite func() error
	View        func() *state.View
	// ClockTime returns the time that the region's clocks show, which people go by.
	ClockTime func() time.Time
	Logger    *slog.Logger
}

// Journal is one node's denials. It is safe for concurrent use.
type Journal struct {
	cfg   Config
	live  atomic.Pointer[table]
	store *store
	// failing says that the last attempt to save failed.
	failing atomic.Bool
	// searching has room for one, so that questions cannot take the processors from checks.
	searching chan struct{}

	// mu guards what follows. It is never held while the disk is used.
	mu sync.Mutex
	// retired is the table before live. A check that was under way may have counted in it since.
	retired *table
	current *minute
	// unsaved has the minutes that have ended and are not on the disk yet, oldest first.
	unsaved []block
	// unwritten spans the minutes that the disk never took.
	unwritten Tally
}

// New returns a journal. It does not touch the disk, so nothing there can keep a node from starting.
func New(cfg Config) *Journal {
	j := &Journal{cfg: cfg, store: &store{dir: cfg.Dir, free: cfg.Free}, searching: make(chan struct{}, 1)}
	j.current = newMinute(MinuteOf(cfg.ClockTime()))
	j.live.Store(newTable(cfg.View))
	return j
}

// Note counts a decision if it is a denial. It takes no lock and reads no clock. A nil journal counts nothing.
//
// The denial goes to the subject of the limit that denied, and under a fair limit to its tenant. It also goes,
// as an indirect one, to the check's other subjects: a user may be denied for the address that they came from.
func (j *Journal) Note(c *bucket.Check, d *bucket.Decision) {
	if d.Allowed || d.Cause < 0 || j == nil {
		return
	}
	t, cause := j.live.Load(), &d.Limits[d.Cause]
	k := key{
		limit: cause.Rule.Limit, subject: FingerprintOf(cause.Subject), capacity: cause.Capacity, variant: cause.Rule.VariantID,
		reason: d.Reason, subreason: d.Subreason, degraded: d.Degraded, waiting: c.Wait > 0,
	}
	t.count(&k, cause)
	if cause.Tenant != 0 && cause.Tenant != cause.Subject.Tenant() {
		k.subject = Fingerprint(cause.Tenant)
		t.count(&k, cause)
	}
	for i := range d.Limits {
		subject := d.Limits[i].Subject
		if subject != cause.Subject && subject != everyone && subject.Tenant() != cause.Tenant && isFirstOfSubject(d.Limits, i) {
			k.subject, k.indirect = FingerprintOf(subject), true
			t.count(&k, cause)
		}
	}
}

func isFirstOfSubject(limits []bucket.Outcome, i int) bool {
	for k := range i {
		if limits[k].Subject == limits[i].Subject {
			return false
		}
	}
	return true
}

// Failing reports whether the disk does not take the journal's writes.
func (j *Journal) Failing() bool { return j.failing.Load() }

// Run folds and saves denials until ctx ends. A slow disk holds up only the saving.
func (j *Journal) Run(ctx context.Context) {
	var saving sync.WaitGroup
	defer saving.Wait()
	saving.Go(func() {
		for clock.Sleep(ctx, saveEvery) {
			j.save()
		}
	})
	for clock.Sleep(ctx, untilNextSecond(j.cfg.ClockTime())) {
		j.turn()
	}
}

// untilNextSecond makes turns fall just after the start of a second, and so of a minute.
func untilNextSecond(now time.Time) time.Duration {
	const margin = 5 * time.Millisecond
	return now.Truncate(time.Second).Add(time.Second + margin).Sub(now)
}

// Close saves what is left, after Run and the last check.
func (j *Journal) Close() {
	j.turn()
	j.save()
}

// turn folds the last second into the current minute, and ends that minute if it is over.
func (j *Journal) turn() {
	next := j.live.Load()
	if !next.isEmpty() {
		next = newTable(j.cfg.View)
	}
	start := MinuteOf(j.cfg.ClockTime())

	j.mu.Lock()
	defer j.mu.Unlock()
	ended := j.live.Swap(next)
	j.current.take(j.retired)
	j.current.take(ended)
	j.retired = ended
	if start == j.current.start {
		return
	}
	if len(j.current.entries) > 0 {
		j.unsaved = append(j.unsaved, j.current.block(j.store.roomForMinute()))
	}
	if len(j.unsaved) > maxUnsaved {
		j.unwritten.add(Tally{First: j.unsaved[0].minute, Last: j.unsaved[0].minute})
		j.unsaved = slices.Delete(j.unsaved, 0, 1)
	}
	j.current = newMinute(start)
}

// save writes what has changed, and removes what is too old. It says when that starts and stops failing.
func (j *Journal) save() {
	err := j.write()
	switch failed := j.failing.Swap(err != nil); {
	case err != nil && !failed:
		j.cfg.Logger.Warn("the journal of denials cannot be written; checks go on, but 'varco why' will lack them", "error", err)
	case err == nil && failed:
		j.cfg.Logger.Info("the journal of denials is written again")
	}
}

func (j *Journal) write() error {
	tidying := j.store.tidy(MinuteOf(j.cfg.ClockTime()))

	j.mu.Lock()
	due, current, version := slices.Clone(j.unsaved), j.current, j.current.version
	ended := len(due)
	if version != current.saved {
		due = append(due, current.block(j.store.roomForMinute()))
	}
	j.mu.Unlock()

	for i, b := range due {
		if err := j.put(b); err != nil {
			return err
		}
		j.mu.Lock()
		if i < ended {
			j.unsaved = slices.DeleteFunc(j.unsaved, func(waiting block) bool { return waiting.id == b.id })
		} else {
			current.saved = version
		}
		j.mu.Unlock()
	}
	return tidying
}

func (j *Journal) put(b block) error {
	if j.cfg.BeforeWrite != nil {
		if err := j.cfg.BeforeWrite(); err != nil {
			return err
		}
	}
	return j.store.put(b)
}

// recent returns the minutes that are in memory, up to the last denial. The disk may have older
// versions of the same blocks.
func (j *Journal) recent() (_ []block, unwritten Tally) {
	j.mu.Lock()
	defer j.mu.Unlock()
	j.current.take(j.retired)
	j.current.take(j.live.Load())
	return append(slices.Clone(j.unsaved), j.current.block(j.store.roomForMinute())), j.unwritten
}
