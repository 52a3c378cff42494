package lease

import (
	"context"
	"time"

	"github.com/varco-limiter/varco/consensus/state"
)

const (
	// reportEvery is how often usage goes to the log while it can.
	reportEvery = 50 * time.Millisecond
	// reportBytes is the size past which the rest waits for the next report.
	reportBytes = 256 << 10
	// maxWaiting is how many buckets' usage the log keeps for other regions.
	maxWaiting = 1 << 16
	// lookCosts delays the next report for each bucket whose usage had to be kept back. It is about
	// fifty times what looking at one takes, so a long split costs a fiftieth of a core.
	lookCosts = 5 * time.Microsecond
)

// Report sends the usage that is owed through the log, until ctx ends. A report is
// repeated unchanged until its result is known, and the log takes it once. Reports of what
// is billed take turns with those for the owners.
func (l *Leases) Report(ctx context.Context, inTouch func() bool) {
	ticker := time.NewTicker(reportEvery)
	defer ticker.Stop()
	var sequence state.Sequence
	var report state.Proposal
	for {
		select {
		case <-ctx.Done():
			return
		case <-ticker.C:
		}
		// While cut off, usage is better left where it can still be added to.
		for billed := false; inTouch() && ctx.Err() == nil; {
			if report == nil {
				if !billed {
					report = state.Proposal(l.nextUsageReport(sequence + 1))
				}
				billed = report != nil
				if !billed {
					report = state.Proposal(l.nextReport(sequence + 1))
				}
				if report == nil {
					break
				}
				sequence++
			}
			attempt, cancel := context.WithTimeout(ctx, state.Term)
			result, err := l.Propose(attempt, report)
			cancel()
			if err != nil || result.Refusal == state.NotFound {
				break
			}
			full := len(report) >= reportBytes
			report = nil
			l.mu.Lock()
			l.sending = false
			l.mu.Unlock()
			if !full && !billed {
				break
			}
		}
	}
}

// nextReport returns nil if nothing is due. Usage for another region stays here while its
// bucket, or too many others, have a report that is yet to be taken, so that a long split does
// not fill the log.
func (l *Leases) nextReport(sequence state.Sequence) state.Report {
	v, now := l.View(), l.Now()
	l.mu.Lock()
	defer l.mu.Unlock()
	if len(l.owed) == 0 || now.Mono < l.reportAt && !l.leaving.Load() {
		return nil
	}
	report, kept, room := state.NewReport(l.Self, sequence), 0, l.Machine.Reported() < maxWaiting
	for key, u := range l.owed {
		if len(report) >= reportBytes {
			break
		}
		if v.Decides(key.Limit) || l.leaving.Load() || room && !l.Machine.Shard(key.Subject.Partition()).Awaits(key) {
			report, l.sending = report.Add(u), true
			delete(l.owed, key)
			continue
		}
		kept++
		if kept%512 == 0 {
			l.mu.Unlock() // Checks need the lock.
			l.mu.Lock()
		}
	}
	l.reportAt = now.Mono + min(time.Duration(kept)*lookCosts, state.Term)
	if !l.sending {
		return nil
	}
	return report
}

// Leave makes all usage due, for a node that is about to stop.
func (l *Leases) Leave() { l.leaving.Store(true) }

// Owing reports whether any usage is not yet known to be in the log.
func (l *Leases) Owing() bool {
	l.mu.Lock()
	defer l.mu.Unlock()
	return len(l.owed) > 0 || l.sending || l.billing.pending()
}
