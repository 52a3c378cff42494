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
)

// Report sends the usage that is owed through the log, until ctx ends. A report is
// repeated unchanged until its result is known, and the log takes it once.
func (l *Leases) Report(ctx context.Context, inTouch func() bool) {
	ticker := time.NewTicker(reportEvery)
	defer ticker.Stop()
	var sequence state.Sequence
	var report state.Report
	for {
		select {
		case <-ctx.Done():
			return
		case <-ticker.C:
		}
		// While cut off, usage is better left where it can still be added to.
		for inTouch() && ctx.Err() == nil {
			if report == nil {
				if report = l.nextReport(sequence + 1); report == nil {
					break
				}
				sequence++
			}
			attempt, cancel := context.WithTimeout(ctx, state.Term)
			result, err := l.Propose(attempt, state.Proposal(report))
			if cancel(); err != nil || result.Refusal == state.NotFound {
				break
			}
			full := len(report) >= reportBytes
			report = nil
			l.mu.Lock()
			l.sending = false
			l.mu.Unlock()
			if !full {
				break
			}
		}
	}
}

func (l *Leases) nextReport(sequence state.Sequence) state.Report {
	l.mu.Lock()
	defer l.mu.Unlock()
	if len(l.owed) == 0 {
		return nil
	}
	report := state.NewReport(l.Self, sequence)
	for key, u := range l.owed {
		if len(report) >= reportBytes {
			break
		}
		report = report.Add(u)
		delete(l.owed, key)
	}
	l.sending = true
	return report
}

// Owing reports whether any usage is not yet known to be in the log.
func (l *Leases) Owing() bool {
	l.mu.Lock()
	defer l.mu.Unlock()
	return len(l.owed) > 0 || l.sending
}
