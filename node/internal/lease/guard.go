package lease

import (
	"context"
	"strconv"
	"strings"
	"time"

	"github.com/varco-limiter/varco/bucket"
)

const (
	// guardNote is a file in the data directory. It has guardUp, or else the time at
	// which the leases were last emptied, in nanoseconds since the Unix epoch.
	guardNote = "leases"
	guardUp   = "in use"
	// guardWait is how long checks wait for the disk to take the note. It runs from the
	// first that asks, or a batch would wait that long for each of its checks.
	guardWait = 50 * time.Millisecond
)

// guard is a note on disk that is up while this node has admitted from a lease and
// not reported it. A start that finds it up has forgotten that use, so its leases
// begin empty: or else each crash would hand out a fresh share.
//
// Its fields are under the leases' lock. Only Guard writes the note.
type guard struct {
	up      bool
	emptied bucket.Instant
	// asked wakes Guard. Until that has tried to raise the guard, wait is what checks wait
	// on, and endWait is set.
	asked   chan struct{}
	wait    <-chan struct{}
	endWait context.CancelFunc
	// stale says that the note is up, and need not be.
	stale bool
}

func (g *guard) load(disk Disk, now bucket.Instant) {
	g.asked = make(chan struct{}, 1)
	text, ok := disk.Note(guardNote)
	if !ok {
		return
	}
	at, err := strconv.ParseInt(strings.TrimSpace(text), 10, 64)
	g.emptied = bucket.Instant(at)
	if err != nil {
		g.emptied, g.stale = now, true
	}
}

// ask has Guard raise the guard, and returns a channel that is closed once it has tried, or
// is taking too long.
func (g *guard) ask() <-chan struct{} {
	if g.endWait == nil {
		ctx, cancel := context.WithTimeout(context.Background(), guardWait)
		g.wait, g.endWait = ctx.Done(), cancel
		g.asked <- struct{}{}
	}
	return g.wait
}

func (l *Leases) raiseGuard() {
	err := l.Disk.WriteNote(guardNote, guardUp)
	l.mu.Lock()
	defer l.mu.Unlock()
	g := &l.guard
	g.up, g.stale = g.up || err == nil, false
	g.endWait()
	g.endWait = nil
}

// lowerGuard lowers the guard if everything has been reported. A report that another region has
// yet to take does not count: that region goes on admitting the whole limit meanwhile.
func (l *Leases) lowerGuard() {
	if l.Machine.HasReportsForOthers() {
		return
	}
	l.mu.Lock()
	g := &l.guard
	lower := (g.up || g.stale) && len(l.owed) == 0 && !l.sending
	if lower {
		g.up, g.stale = false, true
	}
	emptied := g.emptied
	l.mu.Unlock()
	if lower && l.Disk.WriteNote(guardNote, strconv.FormatInt(int64(emptied), 10)) == nil {
		l.mu.Lock()
		g.stale = false
		l.mu.Unlock()
	}
}

// Guard keeps the note on disk until ctx ends.
func (l *Leases) Guard(ctx context.Context) {
	ticker := time.NewTicker(time.Second)
	defer ticker.Stop()
	for {
		select {
		case <-ctx.Done():
			return
		case <-l.guard.asked:
			l.raiseGuard()
		case <-ticker.C:
			l.lowerGuard()
		}
	}
}

// Close lowers the guard if it can. Guard must have returned.
func (l *Leases) Close() { l.lowerGuard() }
